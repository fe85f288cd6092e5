/* Surveys what programs need from the user's home: toolchains, browsers, dotfiles and settings. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/workspace/survey/steps.h"
#include "policy/files/settings.h"

/* Skipped in silence if it is missing, or if a sandbox could have laid the way. */
bool toolchains_add(struct survey *survey, const char *path, struct route *route)
{
    if (!path_resolve(survey->reach.home, path, route) ||
        (route->type != S_IFDIR && route->type != S_IFREG) ||
        path_within(survey->reach.home, route->real) ||
        reach_doubtful_link(&survey->reach, route) != NULL)
        return false;
    facts_add_route(survey, (struct fact){.reason = REASON_TOOLCHAIN}, route);
    return true;
}

static void add_toolchain(struct survey *survey, const char *path)
{
    AUTO_ROUTE struct route route = {0};

    (void)toolchains_add(survey, path, &route);
}

/* One by one: profiles with cookies lie beside them, and other versions must be installable. */
static void add_browsers(struct survey *survey, const char *folder, const char *pattern)
{
    AUTO_LIST struct list children = {0};

    path_list_children(folder, &children);
    for (size_t i = 0; i < children.count; i++)
        if (fnmatch(pattern, path_name(children.at[i]), 0) == 0)
            add_toolchain(survey, children.at[i]);
    survey->manifest.failed |= children.failed;
}

static const char *absolute_variable(const char *name)
{
    const char *value = name != NULL ? getenv(name) : NULL;

    return value != NULL && path_is_absolute(value) ? value : NULL;
}

static void find_browsers(struct survey *survey)
{
    char usual[PATH_MAX];

    for (const struct known_browser *browser = known_browsers; browser->folder != NULL; browser++) {
        const char *moved = absolute_variable(browser->moved_by);
        if (moved != NULL || path_join(usual, survey->reach.home, browser->folder))
            add_browsers(survey, moved != NULL ? moved : usual, browser->pattern);
    }
}

/* Records the file at `source`, which starts at `folder`, as one to copy to `name` in home. */
static void add_copy(struct survey *survey, enum file_reason reason, const char *folder,
                     const char *source, const char *name)
{
    AUTO_ROUTE struct route route = {0};
    char path[PATH_MAX];

    if (path_resolve(folder, source, &route) && route.type == S_IFREG &&
        reach_doubtful_link(&survey->reach, &route) == NULL &&
        path_join(path, survey->reach.home, name))
        manifest_add(&survey->manifest, (struct fact){.reason = reason, .type = S_IFREG}, path,
                     route.real);
}

/* The variables that move a file do not go in, so its copy is always at the usual place. */
static void add_settings(struct survey *survey, const struct settings_file *file)
{
    static const char *const folders[][2] = {
        {".config", "XDG_CONFIG_HOME"}, {".cargo", "CARGO_HOME"}, {".gradle", "GRADLE_USER_HOME"}};
    const char *source = absolute_variable(file->moved_by);
    char path[PATH_MAX];

    for (size_t i = 0; source == NULL && i < COUNT_OF(folders); i++) {
        const char *moved =
            path_beneath(file->name, folders[i][0]) ? absolute_variable(folders[i][1]) : NULL;
        if (moved != NULL && path_join(path, moved, path_after(file->name, folders[i][0])))
            source = path;
    }
    add_copy(survey, REASON_SETTINGS, survey->reach.home, source != NULL ? source : file->name,
             file->name);
}

void survey_toolchains(struct survey *survey)
{
    char mirrors[PATH_MAX];

    /* NixOS keeps its programs behind these. */
    add_toolchain(survey, "/run/current-system");
    add_toolchain(survey, "/run/opengl-driver");
    for (const char *const *name = known_location_variables; *name != NULL; name++) {
        if (absolute_variable(*name) != NULL)
            add_toolchain(survey, getenv(*name));
    }
    find_browsers(survey);
    for (const char *const *name = known_dotfiles; *name != NULL; name++)
        add_copy(survey, REASON_DOTFILE, survey->reach.home, *name, *name);
    for (const struct settings_file *file = settings_files; file->name != NULL; file++)
        add_settings(survey, file);
    if (!path_join(mirrors, survey->reach.config, KNOWN_MIRROR_FOLDER) ||
        access(mirrors, F_OK) != 0)
        return;
    for (const char *const *name = known_mirror_files; *name != NULL; name++)
        add_copy(survey, REASON_MIRROR, mirrors, *name, *name);
}
