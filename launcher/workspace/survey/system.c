/* Surveys the system's folders, those that a sandbox has of its own, and the blocked programs. */
#include <stdlib.h>
#include <string.h>

#include "launcher/workspace/store.h"
#include "launcher/workspace/survey/steps.h"
#include "policy/files/blocked.h"
#include "policy/files/environment.h"

static void add_private(struct survey *survey, struct fact model, const char *path)
{
    AUTO_ROUTE struct route route = {0};

    if (path_resolve("/", path, &route) && strcmp(route.real, "/") != 0 &&
        (route.type == S_IFDIR || model.reason == REASON_HOME || model.reason == REASON_RUN))
        facts_add_route(survey, model, &route);
}

static void add_homes(struct survey *survey)
{
    char private_home[PATH_MAX];
    const struct fact home = {.reason = REASON_HOME, .source = private_home};

    survey->manifest.failed |=
        !path_join(private_home, survey->folder, store_home_name(survey->policy));
    add_private(survey, home, survey->policy->places.home);
    /* ssh and Java look there, whatever HOME says. */
    if (survey->second_home[0] != '\0')
        add_private(survey, home, survey->second_home);
}

static bool has_macos_layout(void)
{
    char real[PATH_MAX];

    return realpath("/var", real) != NULL && strcmp(real, "/private/var") == 0;
}

static bool is_needed_on_macos(const char *path)
{
    return known_has(known_needed_on_macos, path) && has_macos_layout();
}

static const char *const *blocked_on_this_host(void)
{
    if (getenv("WSL_DISTRO_NAME") != NULL)
        return known_blocked_on_wsl;
    return has_macos_layout() ? known_blocked_on_macos : NULL;
}

/* Records what a folder holds, but for the paths in `except` and, for a guard, links. */
static void add_children(struct survey *survey, enum file_reason reason, const char *folder,
                         const char *const *except)
{
    const bool guard = access_is_guard(access_for(survey->policy, reason));
    AUTO_LIST struct list children = {0};
    char real[PATH_MAX], usual[PATH_MAX];
    struct stat status;

    /* On macOS /var is a link, and a fact's path must have none. */
    if (facts_wanted(survey, reason) && realpath(folder, real) != NULL)
        path_list_children(real, &children);
    for (size_t i = 0; i < children.count; i++) {
        if (path_join(usual, folder, path_name(children.at[i])) && !known_has(except, usual) &&
            !is_needed_on_macos(usual) &&
            (!guard || (lstat(children.at[i], &status) == 0 && !S_ISLNK(status.st_mode))))
            facts_add_name(survey, (struct fact){.reason = reason}, children.at[i]);
    }
    survey->manifest.failed |= children.failed;
}

/* A link to a file of another name may lead to a program of many uses, such as busybox. */
static void add_blocked(struct survey *survey, const char *folder, const char *name)
{
    AUTO_ROUTE struct route route = {0};
    char path[PATH_MAX];

    if (!path_resolve(folder, name, &route) || route.type != S_IFREG ||
        !path_join(path, folder, name))
        return;

    const bool whole = strcmp(path_name(route.real), name) == 0;
    manifest_add(&survey->manifest,
                 (struct fact){.reason = REASON_BLOCKED, .type = whole ? S_IFREG : S_IFLNK},
                 whole ? route.real : path, NULL);
}

static void find_blocked(struct survey *survey)
{
    static const char *const usual[] = {"/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"};
    struct list *names = &survey->manifest.blocked;
    AUTO_LIST struct list folders = {0};
    AUTO_LIST struct list seen = {0};
    char real[PATH_MAX];

    blocked_list(survey->policy, blocked_on_this_host(), names);
    environment_list_path(&folders);
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        list_add(&folders, slice_of(usual[i]));
    for (size_t i = 0; i < folders.count; i++) {
        if (realpath(folders.at[i], real) == NULL || list_has(&seen, real))
            continue;
        list_add(&seen, slice_of(real));
        for (size_t name = 0; name < names->count; name++)
            add_blocked(survey, real, names->at[name]);
    }
    survey->manifest.failed |= folders.failed;
}

void survey_system(struct survey *survey)
{
    static const char *const own_run[] = {"/run/postern", NULL};
    struct manifest *manifest = &survey->manifest;
    const char *workspace = survey->policy->places.workspace;

    manifest_add(manifest, (struct fact){.reason = REASON_ROOT, .type = S_IFDIR}, "/", NULL);
    add_private(survey, (struct fact){.reason = REASON_TEMPORARY}, "/tmp");
    add_private(survey, (struct fact){.reason = REASON_TEMPORARY}, "/var/tmp");
    /* Where macOS keeps each user's temporary files and caches. */
    add_private(survey, (struct fact){.reason = REASON_TEMPORARY}, "/var/folders");
    add_private(survey, (struct fact){.reason = REASON_DEVICES}, "/dev");
    add_private(survey, (struct fact){.reason = REASON_RUN}, "/run");
    add_private(survey, (struct fact){.reason = REASON_PROCESSES}, "/proc");
    add_homes(survey);
    facts_add_guard(survey, (struct fact){.reason = REASON_KERNEL}, "/", "/sys");
    add_children(survey, REASON_HOST_RUN, "/run", own_run);
    add_children(survey, REASON_UNNEEDED, "/", known_needed_folders);
    add_children(survey, REASON_UNNEEDED, "/var", known_needed_folders);
    if (manifest->program[0] != '\0')
        facts_add_name(survey, (struct fact){.reason = REASON_POSTERN}, manifest->program);
    if (workspace != NULL)
        manifest_add(manifest, (struct fact){.reason = REASON_WORKSPACE, .type = S_IFDIR},
                     workspace, NULL);
    find_blocked(survey);
}
