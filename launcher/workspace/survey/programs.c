/*
 * Surveys the programs on PATH, and the installations that they link to. What merely lies beside a
 * program, such as an agent's login or the rest of a dotfiles repository, is left out.
 */
#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/workspace/survey/steps.h"
#include "policy/files/environment.h"

enum {
    LINKS_MAX = 4096
};

struct search {
    struct survey *survey;
    struct list shown;   /* the real paths that were recorded */
    struct list folders; /* those of them whose links are to be followed */
    size_t links;
};

/* Elsewhere the host's files are shown anyway. */
static bool is_private(const struct survey *survey, const char *real)
{
    static const char *const temporary[] = {"/tmp", "/var/tmp", "/run",
                                            /* macOS */
                                            "/private/tmp", "/private/var/tmp",
                                            "/private/var/folders"};

    for (size_t i = 0; i < COUNT_OF(temporary); i++)
        if (path_within(real, temporary[i]))
            return true;
    return path_within(real, survey->reach.home) ||
           (survey->second_home[0] != '\0' && path_within(real, survey->second_home)) ||
           (survey->policy->filesystem.minimal_system && !path_within(real, "/usr") &&
            !path_within(real, "/nix"));
}

static bool is_missing(const struct search *search, const char *real)
{
    for (size_t i = 0; i < search->shown.count; i++)
        if (path_within(real, search->shown.at[i]))
            return false;
    return is_private(search->survey, real);
}

static bool has(const char *folder, const char *name)
{
    char path[PATH_MAX];

    return path_join(path, folder, name) && access(path, F_OK) == 0;
}

/* False if there is nothing to show. */
static bool show(struct search *search, const char *folder, const char *name)
{
    AUTO_ROUTE struct route route = {0};
    char path[PATH_MAX];

    if (!path_join(path, folder, name) || !toolchains_add(search->survey, path, &route))
        return false;
    list_add(&search->shown, slice_of(route.real));
    return true;
}

static void show_programs(struct search *search, const char *folder, const char *name)
{
    if (!show(search, folder, name) || search->shown.failed)
        return;

    const char *real = search->shown.at[search->shown.count - 1];
    if (is_private(search->survey, real) && !list_has(&search->folders, real))
        list_add(&search->folders, slice_of(real));
}

/* pnpm's programs are scripts that start packages in its folder, which link into its store. */
static void show_pnpm_packages(struct search *search, const char *prefix)
{
    AUTO_LIST struct list stores = {0};
    char path[PATH_MAX];

    if (!has(prefix, "store") || !show(search, prefix, "global"))
        return;
    (void)show(search, prefix, ".tools");
    if (path_join(path, prefix, "store"))
        path_list_children(path, &stores);
    for (size_t i = 0; i < stores.count; i++)
        (void)show(search, stores.at[i], "links");
    search->shown.failed |= stores.failed;
}

/* Programs in PREFIX/bin load their code from PREFIX/lib. False if `bin` is no such folder. */
static bool show_libraries(struct search *search, const char *bin, char prefix[PATH_MAX])
{
    static const char *const names[] = {"lib", "lib64", "libexec", "pyvenv.cfg"};

    (void)slice_copy(slice_of(bin), prefix, PATH_MAX);
    /* The lib beside the bin of a project, or of home, is the user's own work. */
    if (strcmp(path_name(bin), "bin") != 0 || !path_up(prefix) || has(prefix, ".git") ||
        path_within(search->survey->reach.home, prefix))
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        (void)show(search, prefix, names[i]);
    show_pnpm_packages(search, prefix);
    return true;
}

/*
 * Whether a folder is one release of a program, as in zig-0.13.0 or .codex/releases/0.1.2. A name
 * that is only a number may be a date among the user's documents, unless it is below a dot folder.
 */
static bool is_release(const struct survey *survey, const char *folder)
{
    const char *name = path_name(folder);
    const bool is_managed = path_beneath(folder, survey->reach.home) &&
                            path_after(folder, survey->reach.home)[0] == '.';
    AUTO_LIST struct list children = {0};

    if (fnmatch("*[0-9].[0-9]*", name, 0) != 0 || (isdigit((uint8_t)name[0]) && !is_managed))
        return false;
    path_list_children(folder, &children);
    for (size_t i = 0; i < children.count; i++)
        if (strcmp(path_name(children.at[i]), ".git") == 0 ||
            known_is_credential_name(path_name(children.at[i])))
            return false;
    return !children.failed;
}

static void show_installation(struct search *search, const char *program)
{
    const char *modules = strstr(program, "/node_modules/");
    char folder[PATH_MAX];
    char prefix[PATH_MAX];
    char data[PATH_MAX];

    /* A package's dependencies may lie anywhere in the outermost node_modules. */
    if (modules != NULL) {
        (void)slice_copy((struct slice){program, (size_t)(modules - program)}, folder,
                         sizeof(folder));
        (void)show(search, folder, "node_modules");
        return;
    }
    (void)slice_copy(slice_of(program), folder, sizeof(folder));
    (void)path_up(folder);
    if (is_release(search->survey, folder)) {
        (void)show(search, folder, ".");
    } else if (show_libraries(search, folder, prefix)) {
        if (is_release(search->survey, prefix))
            (void)show(search, prefix, ".");
        /* A virtual environment's scripts name the link to Python that is beside them. */
        if (has(prefix, "pyvenv.cfg"))
            show_programs(search, prefix, "bin");
        if (path_join(data, prefix, "share") && strcmp(path_name(prefix), ".local") != 0)
            (void)show(search, data, path_name(program));
    }
}

static void follow_link(struct search *search, const char *folder, const char *name)
{
    struct survey *survey = search->survey;
    AUTO_ROUTE struct route route = {0};

    if (!path_resolve(folder, name, &route) || route.type != S_IFREG)
        return;

    const bool lacks_program = is_missing(search, route.real);
    bool lacks_link = false;
    for (size_t i = 0; i < route.links.count; i++)
        lacks_link |= is_missing(search, route.links.at[i]);
    if ((!lacks_program && !lacks_link) || access(route.real, X_OK) != 0 ||
        reach_doubtful_link(&survey->reach, &route) != NULL)
        return;
    facts_add_route(survey, (struct fact){.reason = REASON_TOOLCHAIN}, &route);
    /* Where a sandbox could write, it could make any folder look like an installation. */
    if (lacks_program && !reach_holds(&survey->reach, route.real))
        show_installation(search, route.real);
    list_add(&search->shown, slice_of(route.real));
}

static void follow_links(struct search *search, const char *folder)
{
    AUTO_LIST struct list links = {0};

    path_list_links(folder, &links);
    for (size_t i = 0; i < links.count && search->links++ < LINKS_MAX; i++)
        follow_link(search, folder, path_name(links.at[i]));
    search->shown.failed |= links.failed;
}

void survey_programs(struct survey *survey)
{
    struct search search = {.survey = survey};
    AUTO_LIST struct list path = {0};
    char prefix[PATH_MAX];

    environment_list_path(&path);
    for (size_t i = 0; i < path.count; i++) {
        const char *folder = path.at[i];
        if (strcmp(folder, "/usr/local/bin") == 0)
            list_add(&search.folders, slice_of(folder));
        if (path_within(folder, "/usr") || strcmp(folder, "/bin") == 0 ||
            strcmp(folder, "/sbin") == 0)
            continue;
        show_programs(&search, folder, ".");
        (void)show_libraries(&search, folder, prefix);
    }
    for (const char *const *name = known_toolchains; *name != NULL; name++)
        (void)show(&search, survey->reach.home, *name);
    for (size_t i = 0; i < search.folders.count && search.links <= LINKS_MAX; i++)
        follow_links(&search, search.folders.at[i]);
    if (search.links > LINKS_MAX)
        list_printf(&survey->manifest.warnings,
                    "the folders on PATH have over %d links, and the rest are not followed: show a "
                    "missing program with --read",
                    LINKS_MAX);
    survey->manifest.failed |= path.failed || search.shown.failed || search.folders.failed;
    list_free(&search.shown);
    list_free(&search.folders);
}
