#include "launcher/workspace/git/worktrees.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "policy/base/storage.h"
#include "policy/base/tree.h"
#include "policy/files/forbidden.h"

struct checking {
    struct workspace *workspace;
    int root;
    struct list sound;  /* the .git files of the new worktrees that are as git makes them */
    struct list listed; /* the paths that git takes for the .git files of all new worktrees */
};

static bool move_aside(const struct checking *checking, const char *path)
{
    struct list *notices = &checking->workspace->notices;
    struct fault fault;
    const bool moved = forbidden_move_aside(checking->root, path, path, notices, &fault);

    if (!moved)
        list_add(notices, slice_of(fault.text));
    return moved;
}

/* Follows a plain file that holds `prefix` and one path, with no link on that path. */
static bool follow(const char *file, const char *prefix, char target[PATH_MAX])
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_ROUTE struct route route = {0};
    char folder[PATH_MAX];

    if (!git_settings_read(file, &text) || !slice_starts(buffer_slice(&text), prefix))
        return false;
    buffer_truncate(&text, text.length - slice_ends(buffer_slice(&text), "\n"));
    (void)slice_copy(slice_of(file), folder, sizeof(folder));
    return strcspn(buffer_text(&text), "\r\n") == text.length && path_up(folder) &&
           path_resolve(folder, buffer_text(&text) + strlen(prefix), &route) &&
           route.links.count == 0 && slice_copy(slice_of(route.real), target, PATH_MAX);
}

static bool has_same_content(const char *file, const char *other)
{
    AUTO_BUFFER struct buffer one = {0}, two = {0};

    return git_settings_read(file, &one) && git_settings_read(other, &two) &&
           one.length == two.length &&
           memcmp(buffer_text(&one), buffer_text(&two), one.length) == 0;
}

/* git copies this from the worktree in which it is run, if that has one. */
static bool is_copied_config(const struct survey *survey, const char *file)
{
    char path[PATH_MAX];

    for (size_t i = 0; i < survey->git_folders.count; i++) {
        if (path_join(path, survey->git_folders.at[i], "config.worktree") &&
            has_same_content(file, path))
            return true;
    }
    return false;
}

/* `folder` is REPOSITORY/worktrees/NAME. */
static void check_worktree(struct checking *checking, const char *repository, const char *folder)
{
    char file[PATH_MAX], target[PATH_MAX], dot_git[PATH_MAX];
    AUTO_CLOSE int fd = tree_open(checking->root, folder);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0 || !S_ISDIR(status.st_mode)) {
        (void)move_aside(checking, folder);
        return;
    }
    tree_unlock(fd);
    if (path_join(file, folder, "config.worktree") &&
        !is_copied_config(&checking->workspace->survey, file))
        (void)move_aside(checking, file);
    /* Without this file the folder would be a repository of its own, with its own config. */
    bool sound = path_join(file, folder, "commondir");
    if (sound && !(follow(file, "", target) && strcmp(target, repository) == 0))
        sound =
            move_aside(checking, file) && tree_write(fd, "commondir", slice_of("../..\n"), 0644);
    if (!path_join(file, folder, "gitdir") || !follow(file, "", dot_git))
        return;
    list_add(&checking->listed, slice_of(dot_git));
    if (sound && follow(dot_git, "gitdir: ", target) && strcmp(target, folder) == 0)
        list_add(&checking->sound, slice_of(dot_git));
}

static void check_repository(struct checking *checking, const char *repository)
{
    const struct view *view = checking->workspace->view;
    AUTO_LIST struct list folders = {0};
    char path[PATH_MAX];
    struct stat status;

    if (!path_join(path, repository, "worktrees") || !view_allows(view, path, true) ||
        lstat(path, &status) != 0)
        return;
    if (S_ISLNK(status.st_mode)) {
        (void)move_aside(checking, path);
        return;
    }
    path_list_children(path, &folders);
    for (size_t i = 0; i < folders.count && i < MANIFEST_FACTS_MAX; i++) {
        if (path_join(path, folders.at[i], "commondir") && view_allows(view, path, true))
            check_worktree(checking, repository, folders.at[i]);
    }
}

/* Whether a .git lies directly in an agent's folder of worktrees, and not within one of those. */
static bool stands_for_worktree(const struct checking *checking, const char *dot_git)
{
    const struct survey *survey = &checking->workspace->survey;
    char folder[PATH_MAX], other[PATH_MAX];

    (void)slice_copy(slice_of(dot_git), folder, sizeof(folder));
    (void)path_up(folder);
    while (!known_holds_worktrees(folder)) {
        if (!path_up(folder) || !path_join(other, folder, ".git") ||
            list_has(&checking->sound, other) || list_has(&survey->work_trees, folder))
            return false;
    }
    return true;
}

/* An agent's folder that holds its worktrees and nothing else runs no code. */
static bool holds_only_worktrees(const char *path)
{
    AUTO_LIST struct list children = {0};
    struct stat status;

    path_list_children(path, &children);
    return children.count == 1 && known_holds_worktrees(children.at[0]) &&
           lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* Whether all at a new worktree's path is as in the workspace, where the command cannot write. */
static bool is_checked_out(const struct checking *checking, const char *path)
{
    const struct view *view = checking->workspace->plain_view;
    AUTO_LIST struct list paths = {0};
    char top[PATH_MAX], original[PATH_MAX];
    struct stat status;

    (void)slice_copy(slice_of(path), top, sizeof(top));
    do {
        if (!path_up(top) || !path_join(original, top, ".git"))
            return false;
    } while (!list_has(&checking->sound, original));
    list_add(&paths, slice_of(path));
    for (size_t i = 0; i < paths.count; i++) {
        if (i == MANIFEST_FACTS_MAX || lstat(paths.at[i], &status) != 0 ||
            path_is_locked(&status) ||
            !path_join(original, view->policy->places.workspace, path_after(paths.at[i], top)) ||
            view_find(view, original)->access != ACCESS_PROTECT ||
            view_find(view, original)->type == 0 ||
            !(S_ISDIR(status.st_mode) || has_same_content(paths.at[i], original)))
            return false;
        if (S_ISDIR(status.st_mode))
            path_list_children(paths.at[i], &paths);
    }
    return !paths.failed;
}

static bool deal_with(const struct checking *checking, const char *path)
{
    struct stat status;

    if (strcmp(path_name(path), ".git") != 0)
        return holds_only_worktrees(path) || is_checked_out(checking, path);
    if (list_has(&checking->sound, path))
        return true;
    return (list_has(&checking->listed, path) ||
            (stands_for_worktree(checking, path) && lstat(path, &status) == 0 &&
             !S_ISDIR(status.st_mode))) &&
           move_aside(checking, path);
}

void worktrees_check(struct workspace *workspace, const struct list *names, struct list *rest)
{
    const struct list *repositories = &workspace->survey.repositories;
    AUTO_CLOSE int root = tree_open_host("/");
    AUTO_LIST struct list checked = {0};
    struct checking checking = {.workspace = workspace, .root = root};
    char path[PATH_MAX];

    for (size_t i = 0; workspace->view->git_writable && i < repositories->count; i++) {
        if (!list_has(&checked, repositories->at[i]))
            check_repository(&checking, repositories->at[i]);
        list_add(&checked, slice_of(repositories->at[i]));
    }
    for (size_t i = 0; i < names->count; i++) {
        if (!path_join(path, workspace->survey.policy->places.workspace, names->at[i]) ||
            !deal_with(&checking, path))
            list_add(rest, slice_of(names->at[i]));
    }
    list_free(&checking.sound);
    list_free(&checking.listed);
}
