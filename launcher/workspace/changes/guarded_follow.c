/*
 * Keeps unchanged private copies like the host's files. A copy that fell behind would look to git
 * inside like an edit, and the next commit would take back what the user had done outside.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "launcher/workspace/changes/cursor.h"
#include "launcher/workspace/changes/draft.h"
#include "launcher/workspace/changes/guarded.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

#define MOUNTED "mounted" /* where a copy that is in use waits while it is made anew */

static bool is_missing(int top, const char *path)
{
    struct stat status;

    return !tree_stat(top, path, &status) && errno == ENOENT;
}

static void list_new_children(const struct guarded *guarded, const struct work_tree *tree,
                              const char *folder, struct list *stale)
{
    const struct changeset *set = &guarded->set;
    AUTO_LIST struct list children = {0};
    char real[PATH_MAX];

    if (path_within_any(folder, &guarded->paths) && path_join(real, tree->path, folder) &&
        !view_allows(tree->view, real, true))
        path_list_children(real, &children);
    for (size_t i = 0; i < children.count; i++) {
        const char *path = path_after(children.at[i], tree->path);
        if (is_missing(set->tree, path) && is_missing(set->base, path) &&
            !work_tree_hides(tree, path))
            list_add(stale, slice_of(path));
    }
}

static bool list_stale_copies(const struct guarded *guarded, const struct work_tree *tree,
                              struct list *stale)
{
    AUTO_INVENTORY struct inventory inventory = {0};
    AUTO_CURSOR struct cursor host = CURSOR(tree->folder), base = CURSOR(guarded->set.base);

    if (!inventory_open(&inventory, guarded->set.folder, CHANGESET_INVENTORY))
        return false;
    for (const struct node *node; (node = inventory_next(&inventory)) != NULL;) {
        const struct place place = cursor_find(&host, node->path);
        struct node now;
        if ((node->flags & (NODE_LEFT_OUT | NODE_FROM_GIT)) != 0 || !place_look(place, &now) ||
            (now.mode == node->mode && stamp_matches(&now.original, &node->original)))
            continue;
        if (S_ISDIR(node->mode) && S_ISDIR(now.mode))
            list_new_children(guarded, tree, node->path, stale);
        else if (!S_ISDIR(node->mode) &&
                 (now.mode != node->mode ||
                  !place_same(place, cursor_find(&base, node->path), node->mode)))
            list_add(stale, slice_of(node->path));
    }
    for (size_t i = 0; i < guarded->paths.count; i++) {
        const char *path = guarded->paths.at[i];
        struct node copy = {0};
        AUTO_CURSOR struct cursor copies = CURSOR(guarded->set.tree);
        /* The host had removed this file, and has it again. */
        if (place_look(cursor_find(&copies, path), &copy) && draft_stands_for_removed(&copy) &&
            is_missing(guarded->set.base, path) && !is_missing(tree->folder, path) &&
            !work_tree_hides(tree, path))
            list_add(stale, slice_of(path));
    }
    return inventory_is_sound(&inventory);
}

/* A hidden file's copy has what git has, so it follows the index. */
static bool list_stale_hidden(const struct changeset *set, const struct work_tree *tree,
                              const struct tracked_files *files, struct list *stale)
{
    AUTO_LIST struct list staged = {0};

    if (!changeset_read_list(set->folder, GUARDED_STAGED, &staged))
        return false;
    for (size_t i = 0; staged.count > 0 && i < files->count; i++) {
        AUTO_BUFFER struct buffer record = {0};
        buffer_printf(&record, "%s %s", files->at[i].id, files->at[i].path);
        if (work_tree_hides(tree, files->at[i].path) && !list_has(&staged, buffer_text(&record)))
            list_add(stale, slice_of(files->at[i].path));
    }
    return true;
}

/* 0 while git is at work, when a copy may be ahead of the index. */
static uint64_t stamp_indexes(const struct survey *survey)
{
    uint64_t sum = 1;

    for (size_t i = 0; i < survey->git_folders.count; i++) {
        AUTO_CLOSE int folder = tree_open_host(survey->git_folders.at[i]);
        struct stat status;
        if (faccessat(folder, "index.lock", F_OK, 0) == 0)
            return 0;
        if (fstatat(folder, "index", &status, AT_SYMLINK_NOFOLLOW) == 0)
            sum += status.st_ino + (uint64_t)status.st_ctim.tv_nsec;
    }
    return sum;
}

/* Gives the file that is mounted inside the content of its successor, and that one's place. */
static bool keep_mounted(const struct changeset *set, const char *path)
{
    AUTO_CURSOR struct cursor cursor = CURSOR(set->tree);
    AUTO_BUFFER struct buffer content = {0};
    const struct place place = cursor_make(&cursor, path, S_IRWXU);
    struct node node;

    if (!place_look(place, &node) || fchmodat(set->folder, MOUNTED, S_IRUSR | S_IWUSR, 0) != 0 ||
        (S_ISREG(node.mode) && !place_read(place, GIT_OUTPUT_MAX, &content)))
        return false;

    AUTO_CLOSE int fd = openat(set->folder, MOUNTED, O_WRONLY | O_TRUNC | O_CLOEXEC);
    return fd >= 0 && storage_write_fd(fd, buffer_slice(&content)) &&
           fchmod(fd, S_ISREG(node.mode) ? node.mode & ACCESSPERMS : 0) == 0 &&
           renameat(set->folder, MOUNTED, place.folder, place.name) == 0;
}

static bool renew(const struct guarded *guarded, struct work_tree *tree, const char *path,
                  struct fault *fault)
{
    const struct changeset *set = &guarded->set;
    AUTO_CURSOR struct cursor cursor = CURSOR(set->tree);
    AUTO_LIST struct list paths = {0};
    const struct place place = cursor_find(&cursor, path);
    struct node node;
    const bool is_mounted = list_has(&guarded->paths, path) && place_look(place, &node) &&
                            S_ISREG(node.mode) &&
                            renameat(place.folder, place.name, set->folder, MOUNTED) == 0;

    list_add(&paths, slice_of(path));

    const bool is_reset = draft_reset(set, tree, &paths, fault);
    return (!is_mounted || keep_mounted(set, path) ||
            fault_errno(fault, "cannot write in %s", set->path)) &&
           is_reset;
}

static bool holds_any(const char *folder, const struct list *paths)
{
    for (size_t i = 0; i < paths->count; i++) {
        if (path_within(paths->at[i], folder))
            return true;
    }
    return false;
}

static bool follow(struct guarded *guarded, struct work_tree *tree, bool index_is_new,
                   struct fault *fault)
{
    const struct changeset *set = &guarded->set;
    const struct git_index index = {tree->survey, &tree->git};
    AUTO_TRACKED struct tracked_files files = {0};
    AUTO_LIST struct list stale = {0}, changed = {0}, hidden = {0};

    for (size_t i = 0; index_is_new && i < guarded->paths.count; i++) {
        if (work_tree_hides(tree, guarded->paths.at[i]))
            list_add(&hidden, slice_of(guarded->paths.at[i]));
    }
    if (!git_index_list(index, &hidden, &files, fault))
        return false;
    if (!list_stale_hidden(set, tree, &files, &stale) || !list_stale_copies(guarded, tree, &stale))
        return fault_errno(fault, "cannot read %s", set->path);
    if (stale.count > 0 && !guarded_list_changed(set, tree, &changed, fault))
        return false;

    bool renewed = false;
    for (size_t i = 0; i < stale.count; i++) {
        if (holds_any(stale.at[i], &changed))
            continue;
        if (!renew(guarded, tree, stale.at[i], fault))
            return false;
        renewed = true;
    }
    git_index_free(&files);
    return !renewed || (git_index_list(index, &guarded->paths, &files, fault) &&
                        guarded_note_staged(set, &files, &changed, fault));
}

bool guarded_follow(struct guarded *guarded, struct work_tree *tree, struct fault *fault)
{
    const uint64_t stamp = stamp_indexes(tree->survey);

    /* Another run in this workspace may be doing the same, and there is always a next time. */
    if (stamp == 0 || !changeset_try_lock(&guarded->set))
        return true;

    const bool followed = follow(guarded, tree, stamp != guarded->index_stamp, fault);
    guarded->index_stamp = stamp;
    changeset_unlock(&guarded->set);
    return followed;
}
