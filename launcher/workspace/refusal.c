#include "launcher/workspace/refusal.h"

#include <stdio.h>
#include <unistd.h>

#include "policy/base/path.h"
#include "policy/files/explain.h"
#include "policy/files/known.h"
#include "policy/files/origin.h"

/* clang-format off */
const char *const refusal_manifests[] = {
    "Cargo.toml", "package.json", "pnpm-workspace.yaml", "go.mod", "go.work", "pyproject.toml",
    "setup.py", "requirements.txt", "Gemfile", "composer.json", "mix.exs", "pubspec.yaml",
    "settings.gradle", "settings.gradle.kts", NULL};

/* People export their keys in these. A relative path starts at home. */
static const char *const shell_startup_files[] = {
    ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases",
    ".bashrc.d", ".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout", ".config/zsh", ".kshrc",
    ".cshrc", ".tcshrc", ".login", ".config/fish", ".config/nushell", ".xprofile", ".xinitrc",
    ".xsession", ".pam_environment", ".config/environment.d", NULL};
/* clang-format on */

static const char *const access_names[ATTEMPT_KINDS] = {
    [ATTEMPT_LOOK] = "read",     [ATTEMPT_READ] = "read",       [ATTEMPT_WRITE] = "write",
    [ATTEMPT_CREATE] = "write",  [ATTEMPT_MAKE] = "write",      [ATTEMPT_REMOVE] = "write",
    [ATTEMPT_REPLACE] = "write", [ATTEMPT_CONNECT] = "connect",
};

struct refusal {
    const struct view *view;
    const struct attempt *attempt;
    bool writes;
    struct route route;
    const struct entry *entry;
    char granted[PATH_MAX]; /* what the hint names: the path, or the folder that holds it */
};

/* Here /proc/self would be the supervisor. */
static bool is_outside_proc(const void *context, const char *link)
{
    (void)context;
    return !path_within(link, "/proc");
}

/* Where a private home cannot take the real one's place, it is used where it is. */
static bool name_on_host(const struct view *view, const char *path, char out[PATH_MAX])
{
    VIEW_EACH (entry, view)
        if (entry->source != NULL && entry->access == ACCESS_HOME &&
            path_within(path, entry->source))
            return path_join(out, entry->path, path_after(path, entry->source));
    return slice_copy(slice_of(path), out, PATH_MAX);
}

static bool changes_folder(enum attempt_kind kind)
{
    return kind == ATTEMPT_MAKE || kind == ATTEMPT_REMOVE || kind == ATTEMPT_REPLACE;
}

/* A name that is removed or made is not followed, and nor is one that the sandbox has a copy of. */
static bool resolve(struct refusal *refusal)
{
    const enum attempt_kind kind = refusal->attempt->kind;
    struct route *route = &refusal->route;
    char path[PATH_MAX], folder[PATH_MAX];
    struct stat status;

    route->may_follow = is_outside_proc;
    if (!name_on_host(refusal->view, refusal->attempt->path, path))
        return false;
    (void)slice_copy(slice_of(path), folder, sizeof(folder));
    if (!changes_folder(kind) && view_find(refusal->view, path)->access != ACCESS_COPY)
        return path_resolve("/", path, route);
    if (path_name(path)[strspn(path_name(path), ".")] == '\0' || !path_up(folder) ||
        !path_resolve("/", folder, route))
        return false;
    (void)slice_copy(slice_of(route->real), folder, sizeof(folder));
    if (!path_join(route->real, folder, path_name(path)))
        return false;
    route->type = lstat(route->real, &status) == 0 ? status.st_mode & S_IFMT : 0;
    return true;
}

/* Whether the attempt would have found something to work on outside. Chooses what to grant. */
static bool would_reach(struct refusal *refusal)
{
    const enum attempt_kind kind = refusal->attempt->kind;
    const struct route *route = &refusal->route;
    const bool exists = route->type != 0;
    const bool makes = kind == ATTEMPT_CREATE || kind == ATTEMPT_MAKE || kind == ATTEMPT_REPLACE;
    struct stat status;

    (void)slice_copy(slice_of(route->real), refusal->granted, sizeof(refusal->granted));
    if (kind == ATTEMPT_CONNECT)
        return route->type == S_IFSOCK;
    if (exists ? kind == ATTEMPT_MAKE : !makes)
        return false;
    /* Whoever reads another project's manifest will want its other files next. */
    if (!exists || changes_folder(kind) ||
        (!refusal->writes && access_is_private(refusal->entry->access) &&
         known_has(refusal_manifests, path_name(route->real))))
        return path_up(refusal->granted) && stat(refusal->granted, &status) == 0 &&
               S_ISDIR(status.st_mode);
    return true;
}

/* Tools fill the private home's caches afresh. But ~/.cache also holds data that they only read. */
static bool is_cache(const char *relative, bool writes)
{
    for (const struct known_cache *cache = known_caches; cache->names != NULL; cache++)
        if (path_within(relative, cache->path))
            return true;
    for (const char *const *path = known_disposable; *path != NULL; path++)
        if (path_within(relative, *path))
            return writes || !path_beneath(relative, ".cache");
    return false;
}

/* Whether the sandbox's private folder served as well as the host's would have. */
static bool was_served(const struct refusal *refusal)
{
    const struct entry *entry = refusal->entry;
    const enum attempt_found found = refusal->attempt->found;
    const char *relative = path_after(refusal->route.real, entry->path);

    if (entry->access == ACCESS_PROCESSES || found == FOUND_FILE || relative[0] == '\0' ||
        (entry->access == ACCESS_HOME && is_cache(relative, refusal->writes)) ||
        (entry->access == ACCESS_DEVICES && slice_starts(slice_of(relative), "pt")))
        return true;
    /* New dotfiles and caches belong in the private home. Other folders there are the user's. */
    return refusal->route.type == 0 && found == FOUND_FOLDER &&
           (entry->access != ACCESS_HOME || relative[0] == '.' || strchr(relative, '/') == NULL);
}

static bool was_kept(const struct refusal *refusal)
{
    const struct entry *entry = refusal->entry;
    const char *real = refusal->route.real;

    if (refusal->attempt->kind == ATTEMPT_CONNECT
            ? list_has(&refusal->view->sockets, real)
            : view_allows(refusal->view, real, refusal->writes))
        return false;
    if (entry->access == ACCESS_BLOCK)
        return refusal->attempt->kind != ATTEMPT_LOOK;
    return !access_is_private(entry->access) || !was_served(refusal);
}

/* What the user may not do outside either was not kept by the policy. */
static bool is_permitted_outside(const struct refusal *refusal)
{
    const enum attempt_kind kind = refusal->attempt->kind;

    if (refusal->writes || kind == ATTEMPT_CONNECT)
        return access(refusal->granted, W_OK) == 0;
    return kind == ATTEMPT_LOOK || access(refusal->granted, R_OK) == 0;
}

static bool overlaps(const char *one, const char *other)
{
    return path_within(one, other) || path_within(other, one);
}

/* Whether a rule for `granted` would show one of these, under its name or where its links lead. */
static bool touches_any(const char *home, const char *const *table, const char *granted)
{
    char path[PATH_MAX];

    for (; *table != NULL; table++) {
        AUTO_ROUTE struct route route = {0};
        if (!path_join(path, home, *table) || !path_resolve(home, *table, &route) ||
            overlaps(path, granted) || overlaps(route.real, granted))
            return true;
    }
    return false;
}

static bool has_credential_name(const char *path)
{
    AUTO_LIST struct list paths = {0};

    list_add(&paths, slice_of(path));
    path_list_children(path, &paths);
    for (size_t i = 0; i < paths.count; i++)
        if (known_is_credential_name(path_name(paths.at[i])) ||
            known_is_key_name(path_name(paths.at[i])))
            return true;
    return paths.failed;
}

/* Why the hint needs a person's judgment, as the end of a sentence. NULL if it needs none. */
static const char *find_caution(const struct refusal *refusal)
{
    const struct view *view = refusal->view;
    const enum file_reason reason = refusal->entry->reason;
    const char *home = view->manifest->home, *granted = refusal->granted;

    if (refusal->attempt->kind == ATTEMPT_CONNECT)
        return "the server behind a socket acts outside the sandbox";
    if (path_within(home, granted))
        return "it would open all of your home";
    if (reason == REASON_CREDENTIAL || reason == REASON_WORKSPACE_CREDENTIAL ||
        touches_any(home, known_credentials, granted))
        return "it is or holds a credential";
    if (touches_any(home, shell_startup_files, granted))
        return "it is or holds a shell's start-up file, where people keep keys";
    if (access_is_guard(refusal->entry->access) && reason != REASON_UNNEEDED)
        return refusal->writes ? "the file is guarded, and what is written there may run outside"
                               : "the file is guarded";
    if (refusal->writes)
        return "the command could change files outside its workspace";
    VIEW_EACH (entry, view)
        if (entry->access == ACCESS_HIDE && entry->type != 0 && path_beneath(entry->path, granted))
            return "it holds a hidden file, and may hold more like it";
    return has_credential_name(granted) ? "it is or holds what looks like a credential" : NULL;
}

/* A line is read back as a pattern, so a name with a wildcard in it would grant other files too. */
static bool write_rule(const struct refusal *refusal, const char *key, struct record *record)
{
    AUTO_BUFFER struct buffer shown = {0};

    path_show(&shown, refusal->granted, refusal->view->manifest->home);

    const char *path = buffer_text(&shown), *quote = strpbrk(path, " ,;#") != NULL ? "\"" : "";
    const int length =
        snprintf(record->hint, sizeof(record->hint), "%s = %s%s%s", key, quote, path, quote);
    return !shown.failed && strpbrk(path, "*?[\\\"$") == NULL && length > 0 &&
           (size_t)length < sizeof(record->hint);
}

/* No line lifts postern's own guards or another line, and none opens a folder that is locked. */
static bool can_be_granted(const struct refusal *refusal)
{
    const struct entry *entry = refusal->entry;
    const struct policy *policy = refusal->view->policy;

    if (refusal->writes && policy->filesystem.read_only && policy->places.workspace != NULL &&
        path_within(refusal->route.real, policy->places.workspace))
        return false;
    return !access_is_guard(entry->access) ||
           (access_rank(entry->reason) == RANK_DEFAULT && entry->access != ACCESS_FORBID &&
            entry->access != ACCESS_BLOCK && entry->reason != REASON_LOCKED &&
            entry->reason != REASON_TOO_DEEP);
}

static void add_advice(struct refusal *refusal, struct record *record)
{
    const struct entry *entry = refusal->entry;
    const char *key = refusal->attempt->kind == ATTEMPT_CONNECT ? "sockets" : record->access;

    if (!can_be_granted(refusal))
        return;
    /* A rule for the folder above a guarded name would leave the guard in place. */
    if (access_is_guard(entry->access) && !path_within(refusal->granted, entry->path))
        (void)slice_copy(slice_of(entry->path), refusal->granted, sizeof(refusal->granted));
    if (refusal->writes && entry->reason == REASON_GIT &&
        !explain_is_git_control(path_after(refusal->route.real, entry->path))) {
        (void)slice_copy(slice_of("git = writable"), record->hint, sizeof(record->hint));
        (void)slice_copy(slice_of("the command could rewrite the repository's history"),
                         record->caution, sizeof(record->caution));
    } else if (write_rule(refusal, key, record)) {
        const char *caution = find_caution(refusal);
        (void)slice_copy(slice_of(caution != NULL ? caution : ""), record->caution,
                         sizeof(record->caution));
    } else {
        record->hint[0] = '\0';
        (void)slice_copy(slice_of("its name cannot be written in a rule: grant a folder above it"),
                         record->detail, sizeof(record->detail));
    }
}

static void describe(struct refusal *refusal, struct record *record)
{
    const struct entry *entry = refusal->entry;
    AUTO_BUFFER struct buffer cause = {0}, origin = {0};

    record_begin(record, EVENT_FILE, VIA_NONE, NULL);
    (void)slice_copy(slice_of(refusal->route.real), record->path, sizeof(record->path));
    (void)slice_copy(slice_of(access_names[refusal->attempt->kind]), record->access,
                     sizeof(record->access));
    if (refusal->attempt->kind == ATTEMPT_CONNECT && !access_is_guard(entry->access))
        buffer_add_text(&cause, "a socket outside the sandbox");
    else
        explain_cause(refusal->view, entry, refusal->route.real, &cause);
    (void)slice_copy(buffer_slice(&cause), record->detail, sizeof(record->detail));
    if (entry->origin.layer != LAYER_DEFAULT)
        origin_show(refusal->view->policy, entry->origin, &origin);
    (void)slice_copy(buffer_slice(&origin), record->rule, sizeof(record->rule));
    add_advice(refusal, record);
}

bool refusal_find(const struct view *view, const struct attempt *attempt, struct record *record)
{
    struct refusal refusal = {.view = view,
                              .attempt = attempt,
                              .writes = strcmp(access_names[attempt->kind], "write") == 0};
    bool found = path_is_absolute(attempt->path) && resolve(&refusal);

    if (found) {
        refusal.entry = view_find(view, refusal.route.real);
        found = was_kept(&refusal) && would_reach(&refusal) && is_permitted_outside(&refusal);
    }
    if (found)
        describe(&refusal, record);
    path_route_free(&refusal.route);
    return found;
}

bool refusal_is_lifted(const struct view *view, const struct record *record)
{
    if (!path_is_absolute(record->path))
        return false;
    return strcmp(record->access, "connect") == 0
               ? list_has(&view->sockets, record->path)
               : view_allows(view, record->path, strcmp(record->access, "write") == 0);
}
