#include "policy/files/reach.h"

#include "policy/base/path.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool resolve_into(const char *path, char out[PATH_MAX])
{
    AUTO_ROUTE struct route route = {0};

    return path_resolve("/", path, &route) && slice_copy(slice_of(route.real), out, PATH_MAX);
}

/* A path that leads nowhere is no root; the survey refuses it with its line. */
static void add_root(struct reach *reach, const char *base, const char *path)
{
    AUTO_ROUTE struct route route = {0};

    if (path_resolve(base, path, &route))
        list_add(&reach->roots, slice_of(route.real));
}

static void add_matching_roots(struct reach *reach, const char *pattern)
{
    AUTO_LIST struct list matches = {0};

    if (path_is_absolute(pattern) && path_has_wildcards(pattern))
        path_list_matches(pattern, 0, &matches);
    for (size_t i = 0; i < matches.count; i++)
        add_root(reach, "/", matches.at[i]);
    reach->roots.failed |= matches.failed;
}

bool reach_names_cache(const char *name, const struct known_cache *cache)
{
    struct slice rest = slice_of(cache->names);

    while (rest.length > 0) {
        struct slice word;
        (void)slice_cut(&rest, ' ', &word);
        if (slice_is_nocase(word, name))
            return true;
    }
    return false;
}

bool reach_init(struct reach *reach, const struct policy *policy)
{
    const struct places *places = &policy->places;
    const struct items *write = &policy->filesystem.write;
    const struct items *caches = &policy->filesystem.trust_caches;

    reach->policy = policy;
    if (!resolve_into(places->home, reach->home) ||
        !resolve_into(places->config_folder, reach->config) ||
        !resolve_into(places->state_folder, reach->state))
        return false;
    add_root(reach, reach->state, ROOT_FOLDERS);
    add_root(reach, reach->state, REACH_STATES);
    if (places->workspace != NULL)
        list_add(&reach->roots, slice_of(places->workspace));
    for (size_t i = 0; i < write->count; i++) {
        add_root(reach, places->workspace ? places->workspace : reach->home, write->at[i].text);
        add_matching_roots(reach, write->at[i].text);
    }
    for (size_t i = 0; i < caches->count; i++) {
        for (const struct known_cache *cache = known_caches; cache->names != NULL; cache++) {
            if (reach_names_cache(caches->at[i].text, cache))
                add_root(reach, reach->home, cache->path);
        }
    }
    errno = ENOMEM;
    return !reach->roots.failed;
}

void reach_free(struct reach *reach)
{
    list_free(&reach->roots);
}

bool reach_workspace_folder(const struct reach *reach, const char *workspace, char out[PATH_MAX])
{
    return root_folder(reach->state, workspace, out);
}

static bool was_writable(const struct reach *reach, const char *real)
{
    char folder[PATH_MAX];
    char record[PATH_MAX];

    (void)slice_copy(slice_of(real), folder, sizeof(folder));
    do {
        if (reach_workspace_folder(reach, folder, record) && access(record, F_OK) == 0)
            return true;
    } while (path_up(folder));
    return false;
}

/* These are hidden in every mode, wherever they lie. */
static bool is_own(const struct reach *reach, const char *real)
{
    return path_within(real, reach->config) || path_within(real, reach->state);
}

bool reach_holds(const struct reach *reach, const char *real)
{
    const bool own = is_own(reach, real);

    for (size_t i = 0; i < reach->roots.count; i++) {
        const char *root = reach->roots.at[i];
        if (path_within(real, root) && (!own || path_beneath(root, reach->state)))
            return true;
    }
    return !own && was_writable(reach, real);
}

/* An owner can give itself any permission; a sticky folder keeps others' files from the rest. */
static bool user_can_replace(const char *real)
{
    char path[PATH_MAX];
    struct stat status;
    bool child_exists = false;

    (void)slice_copy(slice_of(real), path, sizeof(path));
    do {
        if (lstat(path, &status) != 0)
            continue;
        const bool sticky = child_exists && (status.st_mode & S_ISVTX) != 0;
        if (status.st_uid == geteuid() ||
            (!sticky && !S_ISLNK(status.st_mode) && access(path, W_OK) == 0))
            return true;
        child_exists = true;
    } while (path_up(path));
    return false;
}

/* The kernel takes these to a process's own files and mounts, whatever their text says. */
static bool has_process_link(const struct route *route)
{
    for (size_t i = 0; i < route->links.count; i++) {
        if (path_within(route->links.at[i], "/proc"))
            return true;
    }
    return false;
}

/* Whether sandboxes here can write all that the user can, or could until one tightened the mode. */
static bool is_open(const struct reach *reach)
{
    return reach->policy->sandbox.mode == MODE_NETWORK || reach->policy->sandbox.left_network_mode;
}

const char *reach_doubtful_link(const struct reach *reach, const struct route *route)
{
    const bool open = is_open(reach);
    char folder[PATH_MAX];

    for (size_t i = 0; i < route->links.count; i++) {
        const char *link = route->links.at[i];
        (void)slice_copy(slice_of(link), folder, sizeof(folder));
        if ((path_up(folder) && reach_holds(reach, folder)) ||
            (open && !is_own(reach, link) && user_can_replace(link)))
            return link;
    }
    return NULL;
}

bool reach_could_write(const struct reach *reach, const char *path)
{
    AUTO_ROUTE struct route route = {0};

    if (!path_is_absolute(path) || !path_resolve("/", path, &route) || has_process_link(&route))
        return true;
    if (reach_holds(reach, route.real) || reach_doubtful_link(reach, &route) != NULL)
        return true;
    return is_open(reach) && !is_own(reach, route.real) && user_can_replace(route.real);
}
