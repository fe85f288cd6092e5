#include "launcher/workspace/changes/compare.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "launcher/workspace/changes/cursor.h"
#include "launcher/workspace/changes/git_part.h"
#include "launcher/workspace/changes/walk.h"
#include "policy/base/path.h"

struct comparing {
    const struct comparison *job;
    struct changes *changes;
    struct cursor tree, old, workspace;
    struct walk walk;
    struct inventory inventory;
    const struct node *listed; /* the inventory's next */
};

bool changes_add(struct changes *changes, struct change change, const char *path)
{
    struct change *grown =
        list_grow(changes->at, changes->count, &changes->capacity, sizeof(*grown));

    if (grown == NULL)
        return false;
    changes->at = grown;
    change.path = strdup(path);
    if (change.path != NULL)
        grown[changes->count++] = change;
    return change.path != NULL;
}

static int compare_with_path(const void *path, const void *change)
{
    return path_compare(path, ((const struct change *)change)->path);
}

struct change *changes_find(const struct changes *changes, const char *path)
{
    return changes->count == 0 ? NULL
                               : bsearch(path, changes->at, changes->count, sizeof(*changes->at),
                                         compare_with_path);
}

void changes_free(struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        free(changes->at[i].path);
    free(changes->at);
    *changes = (struct changes){0};
}

void changes_list_repositories(const struct changes *changes, int tree, int other_tree,
                               struct list *repositories)
{
    char path[PATH_MAX];
    size_t length;

    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->at[i];
        if (change->part != PART_REF && change->part != PART_LFS_OBJECT)
            continue;
        (void)git_part_of(change->path, tree, other_tree, &length);
        (void)slice_copy((struct slice){change->path, length}, path, sizeof(path));
        if (!list_has(repositories, path))
            list_add(repositories, slice_of(path));
    }
}

bool change_has_content(const struct change *change)
{
    return (change->old_mode != 0 && !S_ISDIR(change->old_mode)) ||
           (change->new_mode != 0 && !S_ISDIR(change->new_mode));
}

bool change_is_shown(const struct changes *changes, const struct change *change)
{
    const struct change *next = change + 1;

    return change->part == PART_NONE &&
           (change_has_content(change) || (change->old_mode != 0 && change->new_mode != 0) ||
            next == changes->at + changes->count || !path_beneath(next->path, change->path));
}

void changes_describe_counts(size_t added, size_t modified, size_t deleted, struct buffer *text)
{
    static const char *const verbs[] = {"added", "modified", "deleted"};
    const size_t counts[] = {added, modified, deleted};
    const size_t start = text->length;

    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        if (counts[i] > 0)
            buffer_printf(text, "%s%zu %s", text->length > start ? ", " : "", counts[i], verbs[i]);
    }
}

const char *change_verb(const struct change *change)
{
    return change->old_mode == 0 ? "added" : change->new_mode == 0 ? "deleted" : "modified";
}

static bool is_draft(const struct comparing *comparing)
{
    return comparing->job->workspace >= 0;
}

static bool has_old_content(struct comparing *comparing, const struct node *listed)
{
    const struct place now = cursor_find(&comparing->tree, listed->path);
    struct node original;

    if (!is_draft(comparing) || (listed->flags & NODE_WITH_BASE) != 0)
        return place_same(now, cursor_find(&comparing->old, listed->path), listed->mode);

    const struct place place = cursor_find(&comparing->workspace, listed->path);
    return place_look(place, &original) && stamp_matches(&original.original, &listed->original) &&
           place_same(now, place, listed->mode);
}

static bool is_untouched(const struct comparing *comparing, const struct node *listed,
                         const struct node *found)
{
    return listed != NULL && listed->mode == found->mode &&
           (S_ISDIR(found->mode) ||
            stamp_matches(is_draft(comparing) ? &listed->copy : &listed->original,
                          &found->original));
}

/* A command could lock what it has changed, to keep it from being seen or taken back. */
static void unlock(struct comparing *comparing, struct node *found)
{
    const mode_t needed = S_ISDIR(found->mode) ? S_IRUSR | S_IXUSR : S_IRUSR;

    if (!comparing->job->unlocks || (found->mode & needed) == needed)
        return;

    const struct place place = cursor_find(&comparing->tree, found->path);
    if (place.folder >= 0 &&
        fchmodat(place.folder, place.name, (found->mode & ACCESSPERMS) | needed,
                 AT_SYMLINK_NOFOLLOW) == 0)
        (void)place_look(place, found);
}

/* Objects matter only through the refs that lead to them, and a repository has thousands. */
static bool holds_draft_objects(const struct comparing *comparing, const char *path)
{
    size_t repository;

    return is_draft(comparing) && strcmp(path_name(path), "objects") == 0 &&
           git_part_of(path, comparing->job->tree, -1, &repository) == PART_OBJECT;
}

static bool add(struct comparing *comparing, const struct node *listed, const struct node *found,
                bool is_uncopied)
{
    const char *path = found != NULL ? found->path : listed->path;
    const struct comparison *job = comparing->job;
    struct change change = {.old_mode = listed != NULL ? listed->mode : 0,
                            .new_mode = found != NULL ? found->mode : 0,
                            .is_uncopied = is_uncopied};
    size_t repository;

    change.part = (uint8_t)git_part_of(path, job->tree, job->old, &repository);
    if (found != NULL)
        *(is_draft(comparing) ? &change.copy : &change.workspace) = found->original;
    if (listed != NULL && is_draft(comparing))
        change.workspace = listed->original;
    return changes_add(comparing->changes, change, path);
}

/* Sets `*passed` if what the inventory has beneath this path is not to be compared. */
static bool compare_node(struct comparing *comparing, const struct node *listed, struct node *found,
                         bool *passed)
{
    if (listed != NULL && (listed->flags & NODE_LEFT_OUT) != 0) {
        if (!is_draft(comparing))
            return is_untouched(comparing, listed, found) || add(comparing, listed, found, true);
        listed = NULL;
    }
    if (S_ISDIR(found->mode)) {
        unlock(comparing, found);
        *passed = holds_draft_objects(comparing, found->path);
        if (!*passed && !walk_enter(&comparing->walk, found->path)) {
            *passed = true;
            return walk_is_barred(errno) && add(comparing, listed, found, true);
        }
    }
    if (is_untouched(comparing, listed, found))
        return true;
    unlock(comparing, found);
    return (listed != NULL && listed->mode == found->mode && has_old_content(comparing, listed)) ||
           add(comparing, listed, found, false);
}

/* Takes all that is listed before `path`, or with NULL all, as deleted. */
static bool add_deleted(struct comparing *comparing, const char *path)
{
    const struct node *listed;

    while ((listed = comparing->listed) != NULL &&
           (path == NULL ||
            (strcmp(listed->path, path) != 0 && path_compare(listed->path, path) < 0))) {
        const bool left_out = (listed->flags & NODE_LEFT_OUT) != 0;
        if (!(left_out && is_draft(comparing)) && !add(comparing, listed, NULL, left_out))
            return false;
        comparing->listed = inventory_next(&comparing->inventory);
    }
    return inventory_is_sound(&comparing->inventory);
}

static bool compare_all(struct comparing *comparing)
{
    const struct comparison *job = comparing->job;

    if (!inventory_open(&comparing->inventory, job->folder, job->inventory) ||
        !walk_enter(&comparing->walk, ""))
        return false;
    comparing->listed = inventory_next(&comparing->inventory);
    for (const struct node *next; (next = walk_next(&comparing->walk)) != NULL;) {
        struct node found = *next;
        bool passed = false;
        if (!add_deleted(comparing, found.path))
            return false;

        const bool is_listed =
            comparing->listed != NULL && strcmp(comparing->listed->path, found.path) == 0;
        if (!compare_node(comparing, is_listed ? comparing->listed : NULL, &found, &passed))
            return false;
        if (is_listed)
            comparing->listed = inventory_next(&comparing->inventory);
        while (passed && comparing->listed != NULL &&
               path_beneath(comparing->listed->path, found.path))
            comparing->listed = inventory_next(&comparing->inventory);
    }
    return add_deleted(comparing, NULL);
}

bool compare_tree(const struct comparison *comparison, struct changes *changes, struct fault *fault)
{
    struct comparing comparing = {.job = comparison,
                                  .changes = changes,
                                  .tree = CURSOR(comparison->tree),
                                  .old = CURSOR(comparison->old),
                                  .workspace = CURSOR(comparison->workspace),
                                  .walk = {.root = comparison->tree}};
    const bool compared = compare_all(&comparing) || fault_errno(fault, "cannot look for changes");

    cursor_close(&comparing.tree);
    cursor_close(&comparing.old);
    cursor_close(&comparing.workspace);
    walk_free(&comparing.walk);
    inventory_close(&comparing.inventory);
    return compared;
}
