#include "launcher/workspace/strays.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "launcher/workspace/home.h"
#include "launcher/workspace/home_settings.h"
#include "launcher/workspace/shell.h"
#include "launcher/workspace/store.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

enum {
    /* A search that would read more names than this takes it that there is a file. */
    NAMES_MAX = 20000,
    TOLD_MAX = 10,
};

struct sorting {
    int folder, home;
    const char *home_name;
    struct list copies, places; /* from the ledger */
    bool skips_dotfiles;
    struct timespec since; /* earlier files do not count */
    size_t names_read;
    struct strays *strays;
};

/* Adds the path of each name in a folder, with no link followed. False if some are missing. */
static bool list_folder(int base, const char *path, size_t *names_read, struct list *children)
{
    AUTO_CLOSE int fd = tree_open_file(base, path[0] != '\0' ? path : ".");
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    const struct dirent *item = NULL;

    if (folder == NULL)
        return false;
    (void)storage_take(&fd);
    while (*names_read < NAMES_MAX && (item = readdir(folder)) != NULL) {
        if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
            continue;
        list_printf(children, "%s%s%s", path, path[0] != '\0' ? "/" : "", item->d_name);
        ++*names_read;
    }
    (void)closedir(folder);
    return *names_read < NAMES_MAX && !children->failed;
}

static bool changed_since(const struct stat *status, struct timespec since)
{
    return status->st_ctim.tv_sec != since.tv_sec ? status->st_ctim.tv_sec > since.tv_sec
                                                  : status->st_ctim.tv_nsec >= since.tv_nsec;
}

/* Whether a new file is at `path` or beneath it. True in doubt. */
static bool holds_file(struct sorting *sorting, const char *path)
{
    AUTO_LIST struct list pending = {0};
    struct stat status;
    /* A folder that was moved here is new, though its files are not. */
    const bool is_new =
        tree_stat(sorting->home, path, &status) && changed_since(&status, sorting->since);

    list_add(&pending, slice_of(path));
    for (size_t i = 0; i < pending.count; i++) {
        if (!tree_stat(sorting->home, pending.at[i], &status))
            return true;
        if (S_ISDIR(status.st_mode)
                ? !list_folder(sorting->home, pending.at[i], &sorting->names_read, &pending)
                : is_new || changed_since(&status, sorting->since))
            return true;
    }
    return pending.failed;
}

static bool is_cache(const char *path)
{
    for (const struct known_cache *cache = known_caches; cache->names != NULL; cache++)
        if (strcmp(path, cache->path) == 0)
            return true;
    return known_has(known_disposable, path);
}

static bool is_postern_own(const struct sorting *sorting, const char *path,
                           const struct stat *status)
{
    const struct settings_file *settings = settings_find(path);
    const bool is_file = S_ISREG(status->st_mode);

    /* A mount point, or the fallback's link in its place. */
    if (list_has(&sorting->places, path) &&
        (S_ISLNK(status->st_mode) || (is_file && status->st_size == 0)))
        return true;
    if (is_file && list_has(&sorting->copies, path))
        return settings == NULL ||
               home_settings_unchanged(sorting->folder, sorting->home_name, settings);
    return is_file && shell_is_own_file(sorting->home, path);
}

static bool leads_to(const char *const *paths, const char *folder)
{
    for (; paths != NULL && *paths != NULL; paths++)
        if (path_beneath(*paths, folder))
            return true;
    return false;
}

/* Whether a folder may hold both kinds, so that its names are judged one by one. */
static bool is_mixed(const struct sorting *sorting, const char *folder)
{
    for (const struct known_cache *cache = known_caches; cache->names != NULL; cache++)
        if (path_beneath(cache->path, folder))
            return true;
    return path_within(".config/fish/conf.d", folder) || leads_to(known_disposable, folder) ||
           leads_to((const char *const *)sorting->places.at, folder) ||
           leads_to((const char *const *)sorting->copies.at, folder);
}

static bool sort_home(struct sorting *sorting)
{
    AUTO_LIST struct list paths = {0};
    struct strays *strays = sorting->strays;
    struct stat status;

    if (!list_folder(sorting->home, "", &sorting->names_read, &paths))
        list_add(&strays->kept, slice_of(""));
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.at[i];
        if (sorting->skips_dotfiles && path[0] == '.')
            continue;

        const bool is_there = tree_stat(sorting->home, path, &status);
        if (is_cache(path) || (is_there && is_postern_own(sorting, path, &status)))
            list_add(&strays->disposable, slice_of(path));
        else if (is_there && S_ISDIR(status.st_mode) && is_mixed(sorting, path)
                     ? !list_folder(sorting->home, path, &sorting->names_read, &paths)
                     : holds_file(sorting, path))
            list_add(&strays->kept, slice_of(path));
    }
    errno = ENOMEM;
    return !(paths.failed || strays->kept.failed || strays->disposable.failed);
}

static bool sort(struct sorting sorting)
{
    AUTO_CLOSE int home = tree_open(sorting.folder, sorting.home_name);

    if (home < 0)
        return errno == ENOENT;
    tree_unlock(home);
    sorting.home = home;
    home_read_ledger(sorting.folder, sorting.home_name, &sorting.copies, &sorting.places);

    const bool sorted = sort_home(&sorting);
    list_free(&sorting.copies);
    list_free(&sorting.places);
    return sorted;
}

bool strays_sort(int folder, const char *home_name, struct strays *strays)
{
    return sort((struct sorting){.folder = folder, .home_name = home_name, .strays = strays});
}

void strays_free(struct strays *strays)
{
    list_free(&strays->kept);
    list_free(&strays->disposable);
}

static void report_home(struct workspace *workspace)
{
    const char *home_name = store_home_name(workspace->survey.policy);
    AUTO_STRAYS struct strays strays = {0};
    AUTO_BUFFER struct buffer folder = {0};

    if (!sort((struct sorting){.folder = workspace->lock,
                               .home_name = home_name,
                               .skips_dotfiles = true,
                               .since = workspace->started,
                               .strays = &strays}))
        list_printf(&workspace->notices, "cannot look for new files in the private home: %s",
                    strerror(errno));
    path_show(&folder, workspace->survey.folder, workspace->survey.reach.home);
    for (size_t i = 0; i < strays.kept.count && i < TOLD_MAX; i++)
        list_printf(&workspace->notices,
                    "~/%.200s was written in the sandbox's private home, not in yours: it is kept "
                    "in %s/%s. To write outside the workspace, add --write FOLDER",
                    strays.kept.at[i], buffer_text(&folder), home_name);
    if (strays.kept.count > TOLD_MAX)
        list_printf(&workspace->notices,
                    "%zu more are there: \"postern clean --dry-run\" lists them",
                    strays.kept.count - TOLD_MAX);
}

/* Beside a workspace in /tmp lies the sandbox's own /tmp, which is gone by now. */
static void report_worktrees(struct workspace *workspace)
{
    AUTO_CLOSE int repository = tree_open_host(workspace->survey.repository);
    AUTO_LIST struct list worktrees = {0};
    size_t names_read = 0;
    size_t told = 0;

    (void)list_folder(repository, "worktrees", &names_read, &worktrees);
    for (size_t i = 0; i < worktrees.count && told < TOLD_MAX; i++) {
        AUTO_BUFFER struct buffer place = {0};
        char path[PATH_MAX];
        struct stat status;
        AUTO_CLOSE int fd =
            path_join(path, worktrees.at[i], "gitdir") ? tree_open_file(repository, path) : -1;
        if (fd < 0 || fstat(fd, &status) != 0 || !changed_since(&status, workspace->started) ||
            !storage_read_fd(fd, PATH_MAX - 1, &place) || !path_is_absolute(buffer_text(&place)) ||
            !path_up(place.at) || access(place.at, F_OK) == 0 ||
            view_find(workspace->view, place.at)->access != ACCESS_TEMPORARY)
            continue;
        list_printf(
            &workspace->notices,
            "the worktree %.500s was in a private temporary folder, and is gone but for its "
            "commits: make worktrees inside the workspace",
            place.at);
        told++;
    }
}

void strays_report(struct workspace *workspace)
{
    if (workspace->survey.policy->sandbox.mode != MODE_NETWORK)
        report_home(workspace);
    if (workspace->view->git_writable && workspace->survey.repository[0] != '\0')
        report_worktrees(workspace);
}
