#include "launcher/workspace/changes/apply_files.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "launcher/workspace/changes/git_part.h"
#include "launcher/workspace/changes/walk.h"
#include "policy/base/clone.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

/* Always the same, so that the next try replaces what a killed one has left. git skips a .lock. */
#define UNFINISHED ".postern-unfinished.lock"

static uint16_t mode_of(const struct change *change, enum side side)
{
    return side == SIDE_OLD ? change->old_mode : change->new_mode;
}

static bool removes_folder(const struct change *change)
{
    return S_ISDIR(change->old_mode) && !S_ISDIR(change->new_mode);
}

/* A draft's .git arrives through its history. */
static bool is_file_work(const struct review *review, const struct change *change)
{
    return change->part == PART_NONE || review->set->run != 0;
}

/* Every `git status` may rewrite the index, with no change to what is staged. */
static bool stages_the_same(struct review *review, const struct change *change, enum side one,
                            bool with_workspace)
{
    AUTO_BUFFER struct buffer first = {0}, second = {0};
    struct node kept;

    if (change->part != PART_INDEX || !place_look(review_kept(review, change, one), &kept) ||
        !S_ISREG(kept.mode) || (!with_workspace && !S_ISREG(mode_of(change, !one))))
        return false;

    char top[2][PATH_MAX];
    (void)path_join(top[review->is_reversed], review->set->path, "base");
    (void)path_join(top[!review->is_reversed], review->set->path, "tree");
    return review_list_index(review, top[one], change->path, &first) &&
           review_list_index(review, with_workspace ? review->tree->path : top[!one], change->path,
                             &second) &&
           first.length == second.length &&
           memcmp(buffer_text(&first), buffer_text(&second), first.length) == 0;
}

/* Making or removing another name for a file changes its ctime too, as pnpm and cargo do. */
static bool is_only_relinked(struct place place, const struct stamp *then)
{
    struct stat now;

    return fstatat(place.folder, place.name, &now, AT_SYMLINK_NOFOLLOW) == 0 &&
           now.st_ino == then->inode && (uint64_t)now.st_size == then->size &&
           now.st_mtim.tv_sec * INT64_C(1000000000) + now.st_mtim.tv_nsec <= then->ctime_ns;
}

static bool has_side(struct review *review, const struct change *change, enum side side,
                     const struct node *now)
{
    const struct place place = cursor_find(&review->workspace, change->path);
    const bool is_stamped = review_is_stamped(review, side);
    struct node kept;

    if (now->mode != mode_of(change, side))
        return false;
    if (now->mode == 0 || S_ISDIR(now->mode) ||
        (is_stamped && stamp_matches(&now->original, &change->workspace)))
        return true;

    const struct place copy = review_kept(review, change, side);
    if (place_look(copy, &kept) && kept.mode == 0)
        return is_stamped && is_only_relinked(place, &change->workspace);
    return place_same(place, copy, now->mode) || stages_the_same(review, change, side, true);
}

static enum change_state judge(struct review *review, const struct change *change,
                               const struct node *now)
{
    if (has_side(review, change, SIDE_NEW, now))
        return CHANGE_DONE;
    if (has_side(review, change, SIDE_OLD, now) || (S_ISDIR(now->mode) && removes_folder(change)))
        return CHANGE_PENDING;
    /* A new folder is writable until it is filled. Any other mode is the user's own choice. */
    if (S_ISDIR(now->mode) && S_ISDIR(change->new_mode))
        return now->mode == (change->new_mode | S_IRWXU) ? CHANGE_PENDING : CHANGE_DONE;
    /* Between a file and a folder there is a moment with neither, at which a try may have ended. */
    if (now->mode == 0 && S_ISDIR(change->old_mode) != S_ISDIR(change->new_mode))
        return CHANGE_PENDING;
    if (change->part == PART_NONE || (change->part == PART_REF && change_has_content(change)) ||
        (change->part == PART_INDEX && !stages_the_same(review, change, SIDE_OLD, false)))
        return CHANGE_CONFLICT;
    return CHANGE_DONE; /* git has rewritten it since, for its own ends */
}

/* Packing has moved the refs out of the files that are to be taken back. */
static bool was_packed_since(struct review *review, const struct change *change)
{
    char path[PATH_MAX];
    size_t length;
    struct node packed;

    if (change->part != PART_REF || change->new_mode != 0 || !S_ISREG(change->old_mode) ||
        !review->is_reversed)
        return false;
    (void)git_part_of(change->path, review->tree->folder, review->set->base, &length);
    (void)snprintf(path, sizeof(path), "%.*s/packed-refs", (int)length, change->path);
    return slice_starts(slice_of(change->path + length), "/refs/") &&
           changes_find(&review->changes, path) == NULL &&
           place_look(cursor_find(&review->workspace, path), &packed) &&
           packed.original.ctime_ns > change->workspace.ctime_ns;
}

bool apply_files_judge(struct review *review, struct fault *fault)
{
    cursor_close(&review->workspace);
    for (size_t i = 0; i < review->changes.count; i++) {
        struct change *change = &review->changes.at[i];
        struct node now;
        if (change->state != CHANGE_PENDING || !is_file_work(review, change))
            continue;
        if (!place_look(cursor_find(&review->workspace, change->path), &now))
            return fault_errno(fault, "cannot look at %s", change->path);
        change->state = (uint8_t)(now.mode == 0 && was_packed_since(review, change)
                                      ? CHANGE_CONFLICT
                                      : judge(review, change, &now));
    }
    return true;
}

static struct change *find_parent(const struct review *review, const struct change *change)
{
    char path[PATH_MAX];

    (void)slice_copy((struct slice){change->path, (size_t)(path_name(change->path) - change->path)},
                     path, sizeof(path));
    if (path[0] == '\0')
        return NULL;
    path[strlen(path) - 1] = '\0';
    return changes_find(&review->changes, path);
}

static bool will_be_empty(const struct review *review, const struct change *change)
{
    AUTO_WALK struct walk walk = {.root = review->tree->folder};

    if (!walk_enter(&walk, change->path))
        return errno == ENOENT;
    for (const struct node *node; (node = walk_next(&walk)) != NULL;) {
        const struct change *inner = changes_find(&review->changes, node->path);
        if (inner == NULL || !inner->is_chosen ||
            (S_ISDIR(node->mode) && !walk_enter(&walk, node->path)))
            return false;
    }
    return true;
}

static bool has_room(struct review *review, const struct change *change)
{
    const struct change *parent = find_parent(review, change);
    struct stat status;

    if (removes_folder(change) && !will_be_empty(review, change))
        return false;
    if (parent != NULL && parent->is_chosen)
        return true;

    const struct place place = cursor_find(&review->workspace, change->path);
    if (place.folder < 0) /* git removes its own folders as they fall empty */
        return change->part != PART_NONE && errno == ENOENT;
    return fstat(place.folder, &status) == 0 && S_ISDIR(status.st_mode);
}

void apply_files_arrange(struct review *review)
{
    const struct changes *changes = &review->changes;

    for (size_t i = changes->count; i-- > 0;) {
        const struct change *change = &changes->at[i];
        struct change *parent = is_file_work(review, change) ? find_parent(review, change) : NULL;
        if (parent == NULL || parent->state == CHANGE_DONE || change->state == CHANGE_DONE)
            continue;
        if (change->is_chosen && !S_ISDIR(parent->old_mode) &&
            (parent->rule == RULE_FREE || parent->old_mode == 0) && parent->state != CHANGE_BARRED)
            parent->is_chosen = true;
        else if (!change->is_chosen && removes_folder(parent))
            parent->is_chosen = false;
    }
    for (struct change *change = changes->at; change < changes->at + changes->count; change++) {
        if (!change->is_chosen || !is_file_work(review, change))
            continue;

        const struct change *parent = find_parent(review, change);
        if (parent != NULL && parent->state == CHANGE_PENDING && !parent->is_chosen &&
            !S_ISDIR(parent->old_mode))
            change->is_chosen = false;
        if (change->is_chosen && change->new_mode != 0 && !has_room(review, change))
            change->state = CHANGE_CONFLICT;
    }
}

/* The last look before a file is replaced. For a run, it also makes sure of a copy. */
static bool is_safe_to_replace(struct review *review, const struct change *change, struct node *now,
                               struct fault *fault)
{
    struct node kept;

    if (!place_look(cursor_find(&review->workspace, change->path), now))
        return fault_errno(fault, "cannot look at %s", change->path);
    if (judge(review, change, now) == CHANGE_CONFLICT)
        return fault_set(fault, "%s has just been edited, and is left as it is", change->path);
    if (review->set->run == 0 || now->mode == 0 || S_ISDIR(now->mode) ||
        (place_look(review_kept(review, change, SIDE_OLD), &kept) && kept.mode != 0))
        return true;
    return place_keep(cursor_find(&review->workspace, change->path), &review->sides[SIDE_OLD],
                      change->path, now->mode, &kept) ||
           fault_errno(fault, "cannot keep a copy of %s", change->path);
}

static bool remove_old(struct review *review, const struct change *change, struct place place,
                       struct fault *fault)
{
    struct node now;

    if (!is_safe_to_replace(review, change, &now, fault))
        return false;
    if (now.mode == 0 || (now.mode & S_IFMT) != (change->old_mode & S_IFMT))
        return true;
    /* A folder stays if it holds the user's own files, or hidden ones. */
    return unlinkat(place.folder, place.name, S_ISDIR(now.mode) ? AT_REMOVEDIR : 0) == 0 ||
           (change->new_mode == 0 && (errno == ENOTEMPTY || errno == EEXIST)) ||
           fault_errno(fault, "cannot remove %s", change->path);
}

/* A source gets the present time and what was built keeps its own, so that make builds again. */
static bool write_new(struct review *review, const struct change *change, struct place place,
                      struct fault *fault)
{
    const struct place unfinished = {place.folder, UNFINISHED};
    struct node stamps, now;

    if (S_ISDIR(change->new_mode))
        return mkdirat(place.folder, place.name, (change->new_mode & ACCESSPERMS) | S_IRWXU) == 0 ||
               errno == EEXIST || fault_errno(fault, "cannot make %s", change->path);
    (void)unlinkat(unfinished.folder, unfinished.name, 0);
    if (!place_copy(review_kept(review, change, SIDE_NEW), unfinished, change->new_mode,
                    change->ignored != 0 ? TIME_KEPT : TIME_NOW, &stamps))
        return fault_errno(fault, "cannot write %s", change->path);

    const bool is_placed =
        (review->set->run != 0 || stamp_matches(&stamps.original, &change->copy) ||
         fault_set(fault, "%s has changed in the draft since it was listed", change->path)) &&
        is_safe_to_replace(review, change, &now, fault) &&
        ((now.original.inode == 0
              ? clone_rename_new(place.folder, UNFINISHED, place.name)
              : renameat(place.folder, UNFINISHED, place.folder, place.name) == 0) ||
         fault_errno(fault, "cannot write %s", change->path));
    if (!is_placed)
        (void)unlinkat(unfinished.folder, unfinished.name, 0);
    return is_placed;
}

static bool set_folder_mode(struct review *review, const struct change *change, struct place place,
                            struct fault *fault)
{
    (void)review;
    return fchmodat(place.folder, place.name, change->new_mode & ACCESSPERMS,
                    AT_SYMLINK_NOFOLLOW) == 0 ||
           fault_errno(fault, "cannot set the mode of %s", change->path);
}

/* Takes one step in the change's folder, which is writable meanwhile if it is the user's own. */
static bool in_folder(struct review *review, const struct change *change,
                      bool (*step)(struct review *, const struct change *, struct place,
                                   struct fault *),
                      struct fault *fault)
{
    const struct place place =
        change->part != PART_NONE && step == write_new
            ? cursor_make(&review->workspace, change->path, ACCESSPERMS & ~(S_IWGRP | S_IWOTH))
            : cursor_find(&review->workspace, change->path);
    struct stat folder;

    if (place.folder < 0 || fstat(place.folder, &folder) != 0)
        return (step == remove_old && errno == ENOENT) ||
               fault_errno(fault, "cannot open the folder of %s", change->path);

    const bool is_narrow = S_ISDIR(folder.st_mode) && (folder.st_mode & S_IWUSR) == 0;
    if (is_narrow)
        tree_unlock(place.folder);

    const bool stepped = step(review, change, place, fault);
    if (is_narrow && folder.st_uid == geteuid() &&
        fchmodat(place.folder, ".", folder.st_mode & ALLPERMS, 0) != 0 && stepped)
        return fault_errno(fault, "cannot make the folder of %s read-only again", change->path);
    return stepped;
}

/* Objects go before the refs that name them, and the work tree before the index. */
static bool write_part(struct review *review, bool is_git_state, struct fault *fault)
{
    struct change *const first = review->changes.at;
    const size_t count = review->changes.count;

    for (size_t pass = 0; pass < 3; pass++) {
        cursor_close(&review->workspace);
        for (size_t i = 0; i < count; i++) {
            const struct change *change = pass == 1 ? first + i : first + count - 1 - i;
            if (!change->is_chosen || change->state != CHANGE_PENDING ||
                !is_file_work(review, change) ||
                (change->part == PART_REF || change->part == PART_INDEX) != is_git_state)
                continue;

            const bool is_replaced_at_once =
                change->new_mode != 0 && S_ISDIR(change->old_mode) == S_ISDIR(change->new_mode);
            if ((pass == 0 && change->old_mode != 0 && !is_replaced_at_once &&
                 !in_folder(review, change, remove_old, fault)) ||
                (pass == 1 && change->new_mode != 0 &&
                 !in_folder(review, change, write_new, fault)) ||
                (pass == 2 && S_ISDIR(change->new_mode) &&
                 !in_folder(review, change, set_folder_mode, fault)))
                return false;
        }
    }
    return true;
}

bool apply_files_write(struct review *review, struct fault *fault)
{
    const mode_t mask = umask(0);
    const bool written = write_part(review, false, fault) && write_part(review, true, fault);

    (void)umask(mask);
    for (size_t i = 0; written && i < review->changes.count; i++) {
        if (review->changes.at[i].is_chosen)
            review->changes.at[i].state = CHANGE_DONE;
    }
    return written;
}
