/* Proposes the guards that go by path: postern's own files, credentials, and named paths. */
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/files/propose.h"

static void guard(struct plan *plan, enum entry_kind kind, enum entry_reason reason,
                  const char *path)
{
    if (path != NULL && path[0] == '/')
        layout_guard(plan, (struct entry){.kind = kind, .reason = reason}, "/", path);
}

static void guard_matches(struct plan *plan, struct entry model, const char *pattern)
{
    AUTO_LIST struct list matches = {0};

    path_list_matches(pattern, GLOB_PERIOD, &matches);
    for (size_t i = 0; i < matches.count; i++) {
        const char *name = path_name(matches.at[i]);
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            layout_guard(plan, model, "/", matches.at[i]);
    }
    plan->failed |= matches.failed;
}

/* The folders that a pattern passes through, in which a lock would hide matches from glob. */
static void hide_locked_on_way(struct plan *plan, struct entry model, const char *pattern)
{
    AUTO_LIST struct list folders = {0};
    char start[PATH_MAX];

    (void)slice_copy(slice_of(pattern), start, sizeof(start));
    while (path_has_wildcards(start) && path_up(start))
        path_list_matches(start, GLOB_PERIOD | GLOB_NOCHECK, &folders);
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_ROUTE struct route route = {0};
        if (path_resolve("/", folders.at[i], &route))
            (void)layout_hide_if_locked(plan, model, route.real);
    }
    plan->failed |= folders.failed;
}

static void hide_log(struct plan *plan, const char *file)
{
    AUTO_ROUTE struct route route = {0};
    AUTO_BUFFER struct buffer name = {0};

    if (file == NULL || file[0] != '/' || !path_resolve("/", file, &route) ||
        (route.type != 0 && route.type != S_IFREG))
        return;
    guard(plan, ENTRY_HIDE, REASON_LOG, file);
    if (path_within(route.real, plan->reach.state) && route.links.count == 0)
        return;
    if (plan->policy->log.keep > 0 && reach_holds(&plan->reach, route.real))
        list_printf(&plan->warnings,
                    "the log %s is hidden, but lies in a writable folder, where the command could "
                    "add a false rotated file: keep it elsewhere",
                    file);
    for (uint32_t i = 1; i <= plan->policy->log.keep && !plan->failed; i++) {
        buffer_truncate(&name, 0);
        buffer_printf(&name, "%s.%" PRIu32, file, i);
        plan->failed |= name.failed;
        guard(plan, ENTRY_HIDE, REASON_LOG, buffer_text(&name));
    }
}

/* An argument that names a file may well be the script that the program runs. */
static void guard_secret(struct plan *plan, const struct secret *secret)
{
    struct stat status;

    for (size_t i = 0; i < secret->words.count; i++) {
        const char *word = secret->words.at[i];
        if (secret->source == SECRET_FROM_FILE)
            guard(plan, ENTRY_HIDE, REASON_SECRET, word);
        else if (word[0] == '/' && stat(word, &status) == 0 && S_ISREG(status.st_mode))
            guard(plan, ENTRY_PROTECT, REASON_PROGRAM, word);
    }
}

static void guard_own_files(struct plan *plan)
{
    const struct policy *policy = plan->policy;
    const struct entry folder = {.kind = ENTRY_HIDE, .reason = REASON_OWN_FOLDER};
    const char *const folders[] = {policy->places.config_folder, policy->places.state_folder};

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        AUTO_ROUTE struct route route = {0};
        plan->failed |= !path_resolve("/", folders[i], &route);
        route.type = S_IFDIR; /* made at launch */
        layout_guard_route(plan, folder, &route);
    }
    guard(plan, ENTRY_PROTECT, REASON_POLICY, policy->places.system_folder);
    for (size_t i = 0; i < policy->source_count; i++) {
        /* The workspace's file is pinned by its hash instead, and the scan protects it. */
        if (policy->sources[i].layer != LAYER_WORKSPACE)
            guard(plan, ENTRY_PROTECT, REASON_POLICY, policy->sources[i].path);
    }
    for (size_t i = 0; i < policy->tls.ca.count; i++)
        guard(plan, ENTRY_PROTECT, REASON_POLICY, policy->tls.ca.at[i].text);
    hide_log(plan, policy->log.file);
    guard(plan, ENTRY_PROTECT, REASON_PROGRAM, plan->program);
    guard(plan, ENTRY_PROTECT, REASON_PROGRAM, policy->approval.hook);
    for (size_t i = 0; i < policy->secret_count; i++)
        guard_secret(plan, &policy->secrets[i]);
    guard(plan, ENTRY_HIDE, REASON_SECRET, policy->proxy.key);
    for (size_t i = 0; i < policy->client_count; i++)
        guard(plan, ENTRY_HIDE, REASON_SECRET, policy->clients[i].password_file);
}

static const struct entry credential = {.kind = ENTRY_HIDE, .reason = REASON_CREDENTIAL};

static void hide_link_targets(struct plan *plan, const char *home, const char *name)
{
    AUTO_LIST struct list links = {0};
    char path[PATH_MAX];

    if (path_join(path, home, name))
        path_list_links(path, &links);
    for (size_t i = 0; i < links.count; i++) {
        AUTO_ROUTE struct route route = {0};
        if (strcmp(path_name(links.at[i]), "known_hosts") != 0 &&
            path_resolve("/", links.at[i], &route) && route.type == S_IFREG)
            layout_guard_route(plan, credential, &route);
    }
    plan->failed |= links.failed;
}

static bool lacks(const struct plan *plan, const char *home, const char *name)
{
    return strcmp(home, plan->reach.home) == 0 && layout_home_lacks(plan, name);
}

/* Many credentials share a folder. Unless the way there has a link or a lock, it is walked once. */
static void hide_credentials_in(struct plan *plan, const char *home, const char *folder)
{
    AUTO_ROUTE struct route route = {0};
    char path[PATH_MAX];
    const bool absent = lacks(plan, home, folder);
    const bool plain =
        !absent && path_resolve(home, folder, &route) && route.links.count == 0 && !route.refused;

    for (const char *const *name = known_credentials; *name != NULL; name++) {
        if (!path_beneath(*name, folder))
            continue;
        if ((absent || (plain && route.type == 0)) && path_join(path, home, *name))
            layout_add(plan, credential, path, NULL);
        else if (plain)
            layout_guard(plan, credential, route.real, path_after(*name, folder));
        else
            layout_guard(plan, credential, home, *name);
    }
}

static void hide_home_credentials(struct plan *plan, const char *home)
{
    static const char config[] = ".config";
    static const char data[] = ".local/share";
    char path[PATH_MAX];

    hide_credentials_in(plan, home, config);
    hide_credentials_in(plan, home, data);
    for (const char *const *name = known_credentials; *name != NULL; name++) {
        if (path_beneath(*name, config) || path_beneath(*name, data))
            continue;
        if (lacks(plan, home, *name) && path_join(path, home, *name))
            layout_add(plan, credential, path, NULL);
        else
            layout_guard(plan, credential, home, *name);
    }
    for (const char *const *name = known_linked_credentials; *name != NULL; name++)
        hide_link_targets(plan, home, *name);
}

/* The table's places under `usual`, where a variable has moved that folder out of home. */
static void hide_moved_credentials(struct plan *plan, const char *variable, const char *usual)
{
    const char *value = getenv(variable);
    char moved[PATH_MAX];

    if (value == NULL || value[0] != '/' || realpath(value, moved) == NULL ||
        (path_within(moved, plan->reach.home) &&
         strcmp(path_after(moved, plan->reach.home), usual) == 0))
        return;
    for (const char *const *name = known_credentials; *name != NULL; name++) {
        if (path_beneath(*name, usual))
            layout_guard(plan, credential, moved, path_after(*name, usual));
    }
}

static void hide_named_credentials(struct plan *plan, const char *variable)
{
    const char *value = getenv(variable);
    struct slice rest = slice_of(value != NULL ? value : "");
    char path[PATH_MAX];

    while (rest.length > 0) {
        struct slice word;
        (void)slice_cut(&rest, ':', &word);
        if (slice_copy(word, path, sizeof(path)) && !path_within(path, "/dev") &&
            !path_within(plan->reach.home, path))
            guard(plan, ENTRY_HIDE, REASON_CREDENTIAL, path);
    }
}

static void hide_credentials(struct plan *plan)
{
    hide_home_credentials(plan, plan->reach.home);
    if (plan->second_home[0] != '\0')
        hide_home_credentials(plan, plan->second_home);
    hide_moved_credentials(plan, "XDG_CONFIG_HOME", ".config");
    hide_moved_credentials(plan, "XDG_DATA_HOME", ".local/share");
    hide_moved_credentials(plan, "CARGO_HOME", ".cargo");
    for (const char *const *name = known_credential_variables; *name != NULL; name++)
        hide_named_credentials(plan, *name);
    for (const char *const *path = known_root_credentials; geteuid() == 0 && *path != NULL; path++)
        guard_matches(plan, credential, *path);
    /* Under WSL, the Windows homes hold keys and browser profiles too. */
    if (access("/mnt/c/Users", F_OK) == 0)
        guard(plan, ENTRY_HIDE, REASON_CREDENTIAL, "/mnt/c/Users");
}

static void guard_items(struct plan *plan, enum entry_kind kind, const struct items *items)
{
    for (size_t i = 0; i < items->count; i++) {
        const char *path = items->at[i].text;
        const struct entry model = {
            .kind = kind, .reason = REASON_LINE, .origin = items->at[i].origin};
        if (path[0] != '/')
            continue;
        /* A file that is called like the pattern must not stand in for its matches. */
        const bool pattern = path_has_wildcards(path);
        if (pattern) {
            guard_matches(plan, model, path);
            hide_locked_on_way(plan, model, path);
        }
        if (!pattern || access(path, F_OK) == 0)
            layout_guard(plan, model, "/", path);
    }
}

bool propose_guards(struct plan *plan, struct fault *fault)
{
    if (path_within(plan->reach.home, plan->reach.config) ||
        path_within(plan->reach.home, plan->reach.state))
        return fault_set(fault, "postern's config and state folders must not hold the home folder: "
                                "check XDG_CONFIG_HOME and XDG_STATE_HOME");
    guard_own_files(plan);
    if (plan->policy->sandbox.mode != MODE_NETWORK)
        hide_credentials(plan);
    guard_items(plan, ENTRY_HIDE, &plan->policy->filesystem.hide);
    guard_items(plan, ENTRY_PROTECT, &plan->policy->filesystem.protect);
    return true;
}
