/* Proposes what a sandbox is given: the system, private folders, defaults, and named paths. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/files/environment.h"
#include "policy/files/propose.h"
#include "policy/text/spelling.h"

static void add_private(struct plan *plan, enum entry_kind kind, const char *path)
{
    AUTO_ROUTE struct route route = {0};

    if (!path_resolve("/", path, &route) || strcmp(route.real, "/") == 0)
        return;
    if (route.type == S_IFDIR || kind == ENTRY_HOME || kind == ENTRY_RUN)
        layout_grant(plan, (struct entry){.kind = kind, .reason = REASON_PRIVATE}, &route);
}

/* Grants a child of a real folder as it is: a link is made again, and not followed. */
static void grant_child(struct plan *plan, struct entry model, const char *path)
{
    struct stat status;

    if (lstat(path, &status) != 0)
        return;
    model.type = status.st_mode & S_IFMT;
    if (model.type == S_IFLNK)
        model.kind = ENTRY_LINK;
    layout_add(plan, model, path, NULL);
}

/* /run is the sandbox's own in every mode, since postern needs a folder in it. */
static void add_open_system(struct plan *plan)
{
    const struct entry open = {.kind = ENTRY_WRITE, .reason = REASON_SYSTEM, .type = S_IFDIR};
    AUTO_LIST struct list children = {0};

    layout_add(plan, open, "/", NULL);
    /* Through a delegated cgroup the command could lift its own limits. */
    layout_guard(plan, (struct entry){.kind = ENTRY_PROTECT, .reason = REASON_SYSTEM}, "/", "/sys");
    path_list_children("/run", &children);
    for (size_t i = 0; i < children.count; i++) {
        if (strcmp(children.at[i], "/run/postern") != 0)
            grant_child(plan, open, children.at[i]);
    }
}

static void add_closed_system(struct plan *plan)
{
    const struct entry shown = {.kind = ENTRY_READ, .reason = REASON_SYSTEM, .type = S_IFDIR};

    layout_add(plan, shown, "/", NULL);
    add_private(plan, ENTRY_TEMPORARY, "/tmp");
    add_private(plan, ENTRY_TEMPORARY, "/var/tmp");
    add_private(plan, ENTRY_DEVICES, "/dev");
    add_private(plan, ENTRY_HOME, plan->policy->places.home);
    /* ssh and Java look there, whatever HOME says. */
    if (plan->second_home[0] != '\0')
        add_private(plan, ENTRY_HOME, plan->second_home);
}

/* A default: skipped in silence if it is missing, or if a sandbox could have laid the way. */
static void show_default(struct plan *plan, enum entry_reason reason, const char *path)
{
    AUTO_ROUTE struct route route = {0};
    const bool strict = plan->policy->sandbox.mode == MODE_STRICT;

    if (!path_resolve(plan->reach.home, path, &route) ||
        (route.type != S_IFDIR && route.type != S_IFREG) ||
        path_within(plan->reach.home, route.real) ||
        (strict && path_within(route.real, plan->reach.home)) ||
        reach_doubtful_link(&plan->reach, &route) != NULL)
        return;
    layout_grant(plan, (struct entry){.kind = ENTRY_READ, .reason = reason}, &route);
}

/* Programs in PREFIX/bin are often links into PREFIX/lib, or load their code from there. */
static void show_path_folder(struct plan *plan, const char *folder)
{
    static const char *const beside[] = {"../lib", "../lib64", "../libexec", "../pyvenv.cfg"};
    char path[PATH_MAX];

    if (path_within(folder, "/usr") || strcmp(folder, "/bin") == 0 || strcmp(folder, "/sbin") == 0)
        return;
    show_default(plan, REASON_TOOLCHAIN, folder);
    /* The lib beside the bin of a project, or of home, is the user's own work. */
    if (strcmp(path_name(folder), "bin") != 0 ||
        (path_join(path, folder, "../.git") && access(path, F_OK) == 0) ||
        (path_join(path, plan->policy->places.home, "bin") && strcmp(path, folder) == 0))
        return;
    for (size_t i = 0; i < COUNT_OF(beside); i++) {
        if (path_join(path, folder, beside[i]))
            show_default(plan, REASON_TOOLCHAIN, path);
    }
}

static void copy_dotfile(struct plan *plan, enum entry_reason reason, const char *folder,
                         const char *name)
{
    const struct entry model = {.kind = ENTRY_COPY, .reason = reason, .type = S_IFREG};
    AUTO_ROUTE struct route route = {0};
    char path[PATH_MAX];

    if (path_resolve(folder, name, &route) && route.type == S_IFREG &&
        reach_doubtful_link(&plan->reach, &route) == NULL &&
        path_join(path, plan->reach.home, name))
        layout_add(plan, model, path, route.real);
}

static void copy_mirror_files(struct plan *plan)
{
    char folder[PATH_MAX];

    if (!path_join(folder, plan->reach.config, KNOWN_MIRROR_FOLDER) || access(folder, F_OK) != 0)
        return;
    for (const char *const *name = known_mirror_files; *name != NULL; name++)
        copy_dotfile(plan, REASON_MIRROR, folder, *name);
}

static void add_defaults(struct plan *plan)
{
    AUTO_LIST struct list folders = {0};

    /* NixOS keeps its programs behind these. */
    show_default(plan, REASON_SYSTEM, "/run/current-system");
    show_default(plan, REASON_SYSTEM, "/run/opengl-driver");
    environment_list_path(&folders);
    for (size_t i = 0; i < folders.count; i++)
        show_path_folder(plan, folders.at[i]);
    for (const char *const *name = known_location_variables; *name != NULL; name++) {
        const char *value = getenv(*name);
        if (value != NULL && value[0] == '/')
            show_default(plan, REASON_TOOLCHAIN, value);
    }
    if (plan->policy->sandbox.mode == MODE_STRICT)
        return;
    for (const char *const *path = known_toolchains; *path != NULL; path++) {
        if (!layout_home_lacks(plan, *path))
            show_default(plan, REASON_TOOLCHAIN, *path);
    }
    for (const char *const *name = known_dotfiles; *name != NULL; name++) {
        if (!layout_home_lacks(plan, *name))
            copy_dotfile(plan, REASON_DOTFILE, plan->reach.home, *name);
    }
}

/* Whether a credential or a cache belongs at a path in home, or with `beneath`, under it. */
static bool keeps_apart(const struct plan *plan, const char *path, bool beneath)
{
    if (!path_within(path, plan->reach.home))
        return false;

    const char *name = path_after(path, plan->reach.home);
    if (name[0] == '\0')
        return beneath;
    for (const char *const *known = known_credentials; *known != NULL; known++) {
        if (beneath ? path_beneath(*known, name) : strcmp(*known, name) == 0)
            return true;
    }
    for (const struct known_cache *cache = known_caches; cache->names != NULL; cache++) {
        if (beneath ? path_beneath(cache->path, name) : strcmp(cache->path, name) == 0)
            return true;
    }
    return false;
}

/*
 * Shows a folder child by child. A mask over a credential in it would slip for a moment whenever
 * the host made or replaced that file; what was never brought in cannot show.
 */
static void show_piecemeal(struct plan *plan, struct entry model, const char *folder)
{
    AUTO_LIST struct list paths = {0};
    struct stat status;

    model.named_length = strlen(folder);
    path_list_children(folder, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.at[i];
        if (keeps_apart(plan, path, false) || path_within(path, plan->reach.config) ||
            path_within(path, plan->reach.state))
            continue;
        if (keeps_apart(plan, path, true) && lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
            path_list_children(path, &paths);
        else
            grant_child(plan, model, path);
    }
    plan->failed |= paths.failed;
}

static void warn_of_missing(struct plan *plan, struct origin origin, const char *path)
{
    AUTO_BUFFER struct buffer text = {0};

    layout_show_origin(plan, origin, &text);
    buffer_add_text(&text, ": ");
    path_show(&text, path, plan->reach.home);
    buffer_add_text(&text, " does not exist, so the sandbox goes without it");
    list_add(&plan->warnings, buffer_slice(&text));
}

static bool grant_named(struct plan *plan, struct entry model, const char *base, const char *path,
                        struct fault *fault)
{
    AUTO_ROUTE struct route route = {0};

    if (!path_resolve(base, path, &route))
        return layout_refuse(plan, model.origin, fault, "cannot follow %s: %s", path,
                             strerror(errno));

    const char *link = reach_doubtful_link(&plan->reach, &route);
    if (link != NULL)
        return layout_refuse(plan, model.origin, fault,
                             "%s is a link that a sandbox could have made, and it leads to %s: if "
                             "you mean that path, name it instead",
                             link, route.real);
    if (path_within(route.real, "/proc") || path_within(route.real, "/run/postern") ||
        strcmp(route.real, "/run") == 0 || strcmp(route.real, "/dev") == 0)
        return layout_refuse(plan, model.origin, fault,
                             "the sandbox has a %s of its own: name what you need from it instead",
                             route.real);
    if (model.kind == ENTRY_SOCKET && route.type != 0 && route.type != S_IFSOCK)
        return layout_refuse(plan, model.origin, fault,
                             "%s is not a socket: name the socket's own file", path);

    if (route.type == 0 && model.reason == REASON_CACHE)
        route.type = S_IFDIR; /* made at launch */
    if (route.type == 0)
        warn_of_missing(plan, model.origin, path);
    else if (model.kind == ENTRY_READ && route.links.count == 0 &&
             keeps_apart(plan, route.real, true))
        show_piecemeal(plan, model, route.real);
    else
        layout_grant(plan, model, &route);
    return true;
}

static bool grant_items(struct plan *plan, enum entry_kind kind, const struct items *items,
                        struct fault *fault)
{
    const char *workspace = plan->policy->places.workspace;
    const char *base = workspace != NULL ? workspace : plan->reach.home;

    for (size_t i = 0; i < items->count; i++) {
        const struct item *item = &items->at[i];
        const struct entry model = {.kind = kind, .reason = REASON_LINE, .origin = item->origin};
        AUTO_LIST struct list paths = {0};

        if (item->text[0] == '/' && path_has_wildcards(item->text) && access(item->text, F_OK) != 0)
            path_list_matches(item->text, 0, &paths);
        if (paths.count == 0)
            list_add(&paths, slice_of(item->text));
        plan->failed |= paths.failed;
        for (size_t each = 0; each < paths.count; each++) {
            if (!grant_named(plan, model, base, paths.at[each], fault))
                return false;
        }
    }
    return true;
}

static bool grant_cache(struct plan *plan, const struct item *item, struct fault *fault)
{
    const struct entry model = {
        .kind = ENTRY_WRITE, .reason = REASON_CACHE, .origin = item->origin};
    struct spelling spelling = {.typed = slice_of(item->text)};
    bool known = false;

    for (const struct known_cache *cache = known_caches; cache->names != NULL; cache++) {
        if (strchr(cache->names, ' ') == NULL)
            spelling_offer(&spelling, cache->names);
        if (!reach_names_cache(item->text, cache))
            continue;
        known = true;
        if (!grant_named(plan, model, plan->reach.home, cache->path, fault))
            return false;
    }
    return known || layout_refuse(plan, item->origin, fault,
                                  "trust_caches knows no tool \"%s\"; the nearest is \"%s\". Share "
                                  "another tool's cache with a write line",
                                  item->text, spelling.nearest);
}

static bool grant_state(struct plan *plan, const struct state_folder *state, struct fault *fault)
{
    const struct entry model = {.kind = ENTRY_WRITE, .reason = REASON_STATE, .type = S_IFDIR};
    AUTO_BUFFER struct buffer path = {0};

    if (state->name[0] == '\0' || state->name[0] == '.' || strchr(state->name, '/') != NULL)
        return layout_refuse(
            plan, state->origin, fault,
            "the state name \"%s\" must be one word that does not start with a dot", state->name);
    buffer_printf(&path, "%s/" REACH_STATES "/%s", plan->reach.state, state->name);
    if (path.failed)
        return fault_memory(fault);
    layout_add(plan, model, path.at, NULL);
    return true;
}

/* A sandbox in a folder above could have swapped the workspace for a link, say to home. */
static bool check_workspace_links(const struct plan *plan, struct fault *fault)
{
    const struct places *places = &plan->policy->places;
    AUTO_ROUTE struct route route = {0};

    if (places->workspace_given == NULL)
        return true;
    if (!path_resolve("/", places->workspace_given, &route) ||
        strcmp(route.real, places->workspace) != 0)
        return fault_set(fault, "--workspace %s changed while it was being read",
                         places->workspace_given);

    const char *link = reach_doubtful_link(&plan->reach, &route);
    return link == NULL ||
           fault_set(
               fault,
               "--workspace: %s is a link that a sandbox could have made, and it leads to %s: "
               "if you mean that path, name it instead",
               link, route.real);
}

bool propose_grants(struct plan *plan, struct fault *fault)
{
    const struct policy *policy = plan->policy;
    const struct entry workspace = {
        .kind = ENTRY_WRITE, .reason = REASON_WORKSPACE, .type = S_IFDIR};
    const struct entry program = {.kind = ENTRY_READ, .reason = REASON_PROGRAM, .type = S_IFREG};

    if (!check_workspace_links(plan, fault))
        return false;
    if (policy->sandbox.mode == MODE_NETWORK) {
        add_open_system(plan);
    } else {
        add_closed_system(plan);
        add_defaults(plan);
        copy_mirror_files(plan);
    }
    add_private(plan, ENTRY_RUN, "/run");
    add_private(plan, ENTRY_PROCESSES, "/proc");
    if (plan->program[0] != '\0')
        layout_add(plan, program, plan->program, NULL);
    if (policy->places.workspace != NULL)
        layout_add(plan, workspace, policy->places.workspace, NULL);
    for (size_t i = 0; i < policy->filesystem.trust_caches.count; i++) {
        if (!grant_cache(plan, &policy->filesystem.trust_caches.at[i], fault))
            return false;
    }
    for (size_t i = 0; i < policy->filesystem.state_count; i++) {
        if (!grant_state(plan, &policy->filesystem.states[i], fault))
            return false;
    }
    return grant_items(plan, ENTRY_READ, &policy->filesystem.read, fault) &&
           grant_items(plan, ENTRY_WRITE, &policy->filesystem.write, fault) &&
           grant_items(plan, ENTRY_SOCKET, &policy->filesystem.sockets, fault);
}
