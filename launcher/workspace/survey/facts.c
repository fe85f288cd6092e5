/* Turns paths, routes and patterns into facts. */
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "launcher/workspace/survey/steps.h"
#include "policy/files/origin.h"

bool facts_wanted(const struct survey *survey, enum file_reason reason)
{
    return access_for(survey->policy, reason) != ACCESS_NONE;
}

void facts_add_name(struct survey *survey, struct fact model, const char *path)
{
    struct stat status;

    if (lstat(path, &status) != 0)
        return;
    model.type = status.st_mode & S_IFMT;
    model.role = S_ISLNK(status.st_mode) ? FACT_LINK : FACT_TARGET;
    manifest_add(&survey->manifest, model, path, path);
}

static void add_links(struct survey *survey, struct fact model, const struct route *route)
{
    model.role = FACT_LINK;
    model.type = S_IFLNK;
    for (size_t i = 0; i < route->links.count; i++)
        manifest_add(&survey->manifest, model, route->links.at[i], route->real);
    survey->manifest.failed |= route->links.failed;
}

void facts_add_route(struct survey *survey, struct fact model, const struct route *route)
{
    add_links(survey, model, route);
    model.type = route->type;
    manifest_add(&survey->manifest, model, route->real, model.source);
}

/* People link what they want thrown away to /dev/null, and a sandbox could link a name to home. */
static bool links_too_far(const struct survey *survey, const struct route *route)
{
    return route->links.count > 0 && !path_beneath(route->real, "/dev/shm") &&
           (path_within(route->real, "/dev") || path_within(survey->reach.home, route->real));
}

void facts_add_guard(struct survey *survey, struct fact model, const char *base, const char *path)
{
    AUTO_ROUTE struct route route = {0};
    const bool resolved = path_resolve(base, path, &route);

    if (resolved && route.refused)
        (void)facts_add_if_locked(survey, model, route.real);
    if (resolved && !links_too_far(survey, &route)) {
        facts_add_route(survey, model, &route);
        return;
    }
    add_links(survey, model, &route);
    if (resolved && access_rank(model.reason) == RANK_LINE && strcmp(route.real, "/dev/null") != 0)
        origin_warn(survey->policy, model.origin, &survey->manifest.warnings,
                    "this line does not follow a link into /dev, or to home or above: if you mean "
                    "that path, name it instead");
}

bool facts_add_if_locked(struct survey *survey, struct fact model, const char *real)
{
    char folder[PATH_MAX];
    struct stat status;

    (void)slice_copy(slice_of(real), folder, sizeof(folder));
    while (lstat(folder, &status) != 0) {
        if (errno != EACCES || !path_up(folder))
            return false;
    }
    if (!path_is_locked(&status))
        return false;
    model.role = FACT_LOCKED;
    model.type = S_IFDIR;
    manifest_add(&survey->manifest, model, folder, NULL);
    return true;
}

struct matching {
    struct survey *survey;
    struct fact model;
    bool for_guard;
    size_t folders_read;
};

/* Adds the children of a folder, which are left out if it is locked or too deep to name them. */
static void list_folder(struct matching *matching, const char *folder, struct list *children)
{
    AUTO_ROUTE struct route route = {0};

    if (!path_resolve("/", folder, &route) || (route.type != S_IFDIR && !route.refused) ||
        (matching->for_guard && facts_add_if_locked(matching->survey, matching->model, route.real)))
        return;
    if (strlen(folder) <= SCAN_PATH_MAX && matching->folders_read++ < SCAN_FOLDERS_MAX)
        path_list_children(folder, children);
    else if (strlen(folder) > SCAN_PATH_MAX && matching->for_guard)
        facts_add_route(matching->survey,
                        (struct fact){.reason = REASON_TOO_DEEP, .origin = matching->model.origin},
                        &route);
}

/* Replaces each of `paths` by those of its children that match `name`, which may be "**". */
static void match_name(struct matching *matching, const char *name, struct list *paths)
{
    const bool any_depth = strcmp(name, "**") == 0;
    AUTO_LIST struct list folders = *paths;
    struct stat status;

    *paths = (struct list){.failed = folders.failed};
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_LIST struct list children = {0};
        list_folder(matching, folders.at[i], &children);
        if (any_depth)
            list_add(paths, slice_of(folders.at[i]));
        for (size_t each = 0; each < children.count; each++) {
            const char *child = children.at[each];
            if (fnmatch(name, path_name(child), matching->for_guard ? 0 : FNM_PERIOD) != 0)
                continue;
            if (!any_depth)
                list_add(paths, slice_of(child));
            else if (lstat(child, &status) == 0 && S_ISDIR(status.st_mode))
                list_add(&folders, slice_of(child));
        }
        paths->failed |= children.failed || folders.failed;
    }
}

/* Replaces each of `paths` by the path beneath it, if that exists or may. */
static void append_name(const char *name, struct list *paths)
{
    AUTO_LIST struct list folders = *paths;
    char path[PATH_MAX];
    struct stat status;

    *paths = (struct list){.failed = folders.failed};
    for (size_t i = 0; i < folders.count; i++) {
        if (path_join(path, folders.at[i], name) && (lstat(path, &status) == 0 || errno == EACCES))
            list_add(paths, slice_of(path));
    }
}

bool facts_list_matches(struct survey *survey, struct fact model, const char *pattern,
                        struct list *matches)
{
    struct matching matching = {survey, model,
                                access_is_guard(access_for(survey->policy, model.reason)), 0};
    char name[PATH_MAX];

    list_add(matches, slice_of("/"));
    for (struct slice rest = slice_of(pattern), word; rest.length > 0;) {
        (void)slice_cut(&rest, '/', &word);
        /* At the end, "**" is all that is in a folder, and not the folder itself. */
        (void)slice_copy(rest.length == 0 && slice_is(word, "**") ? slice_of("*") : word, name,
                         sizeof(name));
        if (path_has_wildcards(name) || strchr(name, '\\') != NULL)
            match_name(&matching, name, matches);
        else if (name[0] != '\0')
            append_name(name, matches);
    }
    survey->manifest.failed |= matches->failed;
    return matching.folders_read <= SCAN_FOLDERS_MAX;
}
