#include "launcher/workspace/git/leftovers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "policy/base/storage.h"
#include "policy/base/tree.h"
#include "policy/files/forbidden.h"
#include "policy/files/known.h"

enum {
    LEFTOVERS_NAMES_MAX = 16384 /* folders to search, and also things to find */
};

/* Only these are searched at a repository's top, since a bare one may hold whole work trees. */
static const char *const own_folders[] = {
    "info",         "lfs",          "logs",     "modules",   "objects",   "refs", "reftable",
    "rebase-apply", "rebase-merge", "rr-cache", "sequencer", "worktrees", NULL};

/* With any of these, a new folder under "modules" runs code at the next `git submodule update`. */
static const char *const module_controls[] = {"config", "commondir", "hooks", NULL};

struct search {
    const struct workspace *workspace;
    const char *repository;
    bool unlocks;
    struct list folders;
    struct list paths; /* what was found */
    struct list keys;  /* for each, a text that changes if it does */
    bool is_cut_short;
};

static bool runs_commands(struct slice todo)
{
    while (todo.length > 0) {
        struct slice line;
        (void)slice_cut(&todo, '\n', &line);
        while (line.length > 0 && (unsigned char)line.at[0] <= ' ')
            line = slice_skip(line, 1);
        if (slice_starts(line, "x") || slice_starts(line, "exec"))
            return true;
    }
    return false;
}

/* A merge strategy is the name of a program, and alternates lend another repository's objects. */
static bool is_obeyed(const char *path)
{
    const struct slice name = slice_of(path);
    AUTO_BUFFER struct buffer text = {0};

    if (slice_ends(name, "/rebase-merge/git-rebase-todo"))
        return !git_settings_read(path, &text) || runs_commands(buffer_slice(&text));
    if (slice_ends(name, "/sequencer/opts"))
        return !git_settings_read(path, &text) ||
               git_settings_mention(buffer_slice(&text), "strategy");
    return slice_ends(name, "/rebase-merge/strategy") ||
           slice_ends(name, "/objects/info/alternates");
}

static bool is_writable(const struct search *search, const char *path)
{
    return view_find(search->workspace->view, path)->access == ACCESS_WRITE;
}

static void add_found(struct search *search, const char *path)
{
    char target[PATH_MAX] UNZEROED;
    struct stat status;

    if (!is_writable(search, path) || lstat(path, &status) != 0)
        return;
    search->is_cut_short |= search->paths.count == LEFTOVERS_NAMES_MAX;
    if (search->paths.count == LEFTOVERS_NAMES_MAX)
        return;

    const ssize_t length = readlink(path, target, sizeof(target));
    list_add(&search->paths, slice_of(path));
    if (length >= 0)
        list_printf(&search->keys, "%s//%.*s", path, (int)length, target);
    else
        list_printf(&search->keys, "%s// %ju %jd.%ld", path, (uintmax_t)status.st_ino,
                    (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

/* There are many of these, and git writes in them only under the hash of what it writes. */
static bool holds_objects(const struct search *search, const char *path)
{
    static const char *const stores[] = {"objects", "lfs/objects"};
    const struct list *repositories = &search->workspace->survey.repositories;
    char store[PATH_MAX] UNZEROED;

    for (size_t i = 0; strlen(path_name(path)) == 2 && i < repositories->count; i++) {
        for (size_t kind = 0; kind < COUNT_OF(stores); kind++) {
            if (path_join(store, repositories->at[i], stores[kind]) && path_beneath(path, store))
                return true;
        }
    }
    return false;
}

static void look_at(struct search *search, const char *path, unsigned char type)
{
    const char *inner = path_after(path, search->repository);
    struct stat status;

    if (type == DT_UNKNOWN && lstat(path, &status) == 0)
        type = S_ISLNK(status.st_mode) ? DT_LNK : S_ISDIR(status.st_mode) ? DT_DIR : DT_REG;
    if (type == DT_LNK || is_obeyed(path) ||
        (known_has(module_controls, path_name(path)) && strstr(inner, "modules/") != NULL &&
         !path_within(inner, "refs") && !path_within(inner, "logs")))
        add_found(search, path);
    if (type != DT_DIR || (strchr(inner, '/') == NULL && !known_has(own_folders, inner)) ||
        holds_objects(search, path) || !is_writable(search, path))
        return;
    if (search->folders.count < LEFTOVERS_NAMES_MAX)
        list_add(&search->folders, slice_of(path));
    else
        search->is_cut_short = true;
}

/* git can write in a folder that a command has made unreadable. */
static int open_folder(const struct search *search, const char *path)
{
    const int fd = tree_open_file(AT_FDCWD, path);

    if (fd >= 0 || errno != EACCES || !search->unlocks)
        return fd;

    AUTO_CLOSE int locked = tree_open_host(path);
    tree_unlock(locked);
    return tree_open_file(AT_FDCWD, path);
}

static void search_folder(struct search *search, const char *path)
{
    AUTO_CLOSE int fd = open_folder(search, path);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    char child[PATH_MAX] UNZEROED;

    if (folder == NULL) {
        search->is_cut_short |= errno != ENOENT;
        return;
    }
    (void)storage_take(&fd);
    for (const struct dirent *item; (item = readdir(folder)) != NULL;) {
        if (!path_join(child, path, item->d_name))
            search->is_cut_short = true;
        else if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
            look_at(search, child, item->d_type);
    }
    (void)closedir(folder);
}

/* A submodule's repository is searched with the one that it lies in. */
static bool is_in_another(const struct list *repositories, size_t which)
{
    char modules[PATH_MAX] UNZEROED;

    for (size_t i = 0; i < repositories->count; i++) {
        if ((i < which && strcmp(repositories->at[which], repositories->at[i]) == 0) ||
            (path_join(modules, repositories->at[i], "modules") &&
             path_beneath(repositories->at[which], modules)))
            return true;
    }
    return false;
}

static void search_all(struct search *search)
{
    const struct view *view = search->workspace->view;
    const struct list *repositories = &search->workspace->survey.repositories;

    /* In network mode the command can write the user's files itself. */
    if (!view->git_writable || view->manifest->draft != NULL ||
        view->policy->sandbox.mode == MODE_NETWORK)
        return;
    for (size_t i = 0; i < repositories->count; i++) {
        search->repository = repositories->at[i];
        if (is_in_another(repositories, i) || !is_writable(search, search->repository))
            continue;
        list_add(&search->folders, slice_of(search->repository));
        for (size_t next = 0; next < search->folders.count; next++)
            search_folder(search, search->folders.at[next]);
        search->is_cut_short |= search->folders.failed;
        list_free(&search->folders);
    }
}

static int compare_keys(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

bool leftovers_note(struct workspace *workspace, struct fault *fault)
{
    struct search search = {.workspace = workspace};

    search_all(&search);
    list_free(&search.paths);
    if (search.keys.count > 1)
        qsort(search.keys.at, search.keys.count, sizeof(*search.keys.at), compare_keys);
    workspace->leftovers = search.keys;
    return !search.keys.failed || fault_memory(fault);
}

/* It is not moved aside, since HEAD could name a branch whose log is at the new name. */
static bool remove_link(const char *path, const char *shown, struct list *notices)
{
    char folder[PATH_MAX], target[PATH_MAX];

    (void)slice_copy(slice_of(path), folder, sizeof(folder));

    AUTO_CLOSE int parent = path_up(folder) ? tree_open_host(folder) : -1;
    tree_unlock(parent);

    const ssize_t length = readlinkat(parent, path_name(path), target, sizeof(target));
    if (length < 0 || unlinkat(parent, path_name(path), 0) != 0)
        return false;
    if (notices->count < FORBIDDEN_NOTICES_MAX)
        list_printf(notices, "removed the new link %s, since git would write through it to %.*s",
                    shown, (int)length, target);
    return true;
}

void leftovers_check(struct workspace *workspace, struct list *obeyed)
{
    const struct list *known = &workspace->leftovers;
    const char *top = workspace->survey.policy->places.workspace;
    struct search search = {.workspace = workspace, .unlocks = true};

    search_all(&search);
    for (size_t i = 0; i < search.paths.count && i < search.keys.count; i++) {
        const char *path = search.paths.at[i];
        const char *shown = path_beneath(path, top) ? path_after(path, top) : path;
        const bool is_known =
            known->count > 0 && bsearch(&search.keys.at[i], known->at, known->count,
                                        sizeof(*known->at), compare_keys) != NULL;
        if (!is_known && !remove_link(path, shown, &workspace->notices))
            list_add(obeyed, slice_of(shown));
    }
    if (search.is_cut_short || search.paths.failed || search.keys.failed)
        list_add(&workspace->notices,
                 slice_of("the repository could not be searched to its end: before you run git, "
                          "look in its .git for symbolic links, through which git would write"));
    list_free(&search.paths);
    list_free(&search.keys);
}
