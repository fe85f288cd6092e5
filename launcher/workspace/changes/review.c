#include "launcher/workspace/changes/review.h"

#include <stdlib.h>

#include "launcher/workspace/changes/draft.h"
#include "launcher/workspace/changes/git_part.h"
#include "launcher/workspace/changes/guarded.h"
#include "launcher/workspace/changes/ignored.h"
#include "launcher/workspace/changes/snapshot.h"
#include "policy/base/path.h"

enum {
    NOTES_MAX = 20
};

bool review_is_whole_draft(const struct review *review)
{
    return review->set->run == 0 && strcmp(review->set->name, CHANGESET_PARTIAL) != 0;
}

bool review_shows(const struct review *review, const struct change *change)
{
    return change->is_named && change_is_shown(&review->changes, change);
}

bool review_names_all(const struct review *review)
{
    return review->paths->count == 0 || list_has(review->paths, "");
}

bool review_is_stamped(const struct review *review, enum side side)
{
    return (side == SIDE_OLD) == (review->set->run == 0 || review->is_reversed);
}

struct place review_kept(struct review *review, const struct change *change, enum side side)
{
    return cursor_find(&review->sides[side], change->path);
}

struct place review_content(struct review *review, const struct change *change, enum side side)
{
    struct place place = review_kept(review, change, side);
    struct node node;

    if (place_look(place, &node) && node.mode != 0 && !S_ISDIR(node.mode))
        return place;
    place = cursor_find(&review->workspace, change->path);
    if (!review_is_stamped(review, side) || !place_look(place, &node) ||
        !stamp_matches(&node.original, &change->workspace))
        place.folder = -1;
    return place;
}

const struct history *review_history_of(const struct review *review, const struct change *change)
{
    const int tree = review->set->run == 0 ? review->set->tree : review->tree->folder;
    size_t length;

    (void)git_part_of(change->path, tree, review->set->base, &length);
    for (size_t i = 0; i < review->history_count; i++) {
        if (slice_is((struct slice){change->path, length}, review->histories[i].repository))
            return &review->histories[i];
    }
    return NULL;
}

const char *review_remark(const struct review *review, const struct change *change)
{
    if (change->is_users_own)
        return "yours differed from git's, so postern never replaces it";
    if (change->rule == RULE_HIDDEN)
        return "hidden, so postern never writes it";
    if (change->rule == RULE_PROTECTED)
        return "protected, so postern never writes it";
    if (change->is_uncopied)
        return review->set->run == 0 ? "cannot be read" : "the snapshot has no copy of it";
    return change->rule == RULE_GUARDED ? "can run code on the host" : "";
}

bool review_prepare_git(struct review *review, struct fault *fault)
{
    AUTO_REFS struct refs refs = {0};

    if (review->clean.git != NULL)
        return true;
    if (!review->tree->has_git)
        return fault_set(fault, "comparing files takes git: install it");
    /* An index can be read only in a repository of the same format. */
    if (review->set->run != 0)
        (void)refs_read_at(review->tree->folder, ".git", &refs);
    return scratch_make(&review->scratch, review->set, fault) &&
           clean_git_make(&review->clean, &review->tree->git, &review->scratch, NULL,
                          strlen(refs.head) == REF_ID_MAX, fault);
}

bool review_list_index(struct review *review, const char *top, const char *path,
                       struct buffer *entries)
{
    const struct git_command command = {.words = GIT_WORDS("ls-files", "--stage", "-z"),
                                        .output = entries};
    char file[PATH_MAX];
    struct stat status;
    struct fault ignored;

    /* git would wait on a FIFO. */
    if (!path_join(file, top, path) || lstat(file, &status) != 0 || !S_ISREG(status.st_mode) ||
        !review_prepare_git(review, &ignored))
        return false;
    list_set_variable(&review->clean.variables, "GIT_INDEX_FILE", file);

    const bool is_listed = clean_git_run(&review->clean, command, &ignored) == 0;
    list_set_variable(&review->clean.variables, "GIT_INDEX_FILE", NULL);
    return is_listed;
}

static void add_note(struct review *review, const struct change *change, const char *consequence)
{
    if (review->notes.count < NOTES_MAX)
        list_printf(&review->notes, "%s was %s; %s", change->path, change_verb(change),
                    consequence);
    else if (review->notes.count == NOTES_MAX)
        list_add(&review->notes, slice_of("more files of a .git were changed in the same way"));
}

/* Nothing in a draft's .git is copied. Its refs and LFS objects stay pending, for its history. */
static void judge_in_draft_git(struct review *review, struct change *change)
{
    const bool is_dot_git = strcasecmp(path_name(change->path), ".git") == 0;

    if (change->part == PART_REF || change->part == PART_INDEX || change->part == PART_LFS_OBJECT)
        return;
    change->state = CHANGE_DONE;
    if (change->part == PART_CONTROL && change_has_content(change) && change->new_mode != 0 &&
        !slice_ends(slice_of(change->path), ".sample")) {
        add_note(review, change, "git's hooks and config never arrive");
    } else if (change->is_uncopied ||
               (change->part == PART_REPOSITORY && is_dot_git && !S_ISDIR(change->new_mode))) {
        change->state = CHANGE_BARRED;
        add_note(review, change, "postern never writes or removes a .git");
    }
}

/*
 * A run's refs and index are taken back as files, which needs no git that could obey the run.
 * Objects are only ever put back. So is any other file, and only where the run has deleted it.
 */
static void judge_in_run_git(struct review *review, struct change *change)
{
    const bool is_restored = review->is_reversed && change->new_mode == 0;
    const bool is_object = change->part == PART_OBJECT || change->part == PART_LFS_OBJECT;
    const bool is_state =
        change->part == PART_REF || change->part == PART_INDEX || change->part == PART_RECORD;

    if (is_restored || (is_state && (review->is_reversed || !S_ISLNK(change->new_mode))) ||
        (is_object && (review->is_reversed ? change->old_mode != 0
                                           : change->old_mode == 0 && !S_ISLNK(change->new_mode))))
        return;
    change->state = CHANGE_DONE;
    if ((change->part == PART_CONTROL || change->part == PART_REPOSITORY) &&
        change_has_content(change) && change->new_mode != 0)
        add_note(review, change, "git can run code from it, and undo leaves it: look at it");
}

static bool is_named(const struct review *review, const char *path)
{
    for (size_t i = 0; i < review->paths->count; i++) {
        if (path_within(path, review->paths->at[i]))
            return true;
    }
    return review_names_all(review);
}

static void judge_changes(struct review *review, const struct list *differing)
{
    const char *new_repository = NULL;

    for (size_t i = 0; i < review->changes.count; i++) {
        struct change *change = &review->changes.at[i];
        const uint16_t coming = review->is_reversed ? change->old_mode : change->new_mode;
        const uint16_t going = review->is_reversed ? change->new_mode : change->old_mode;
        const enum path_rule rule =
            work_tree_rule(review->tree, change->path, coming != 0 ? coming : going);

        change->is_named = is_named(review, change->path);
        change->rule =
            (uint8_t)(change->part != PART_NONE && rule == RULE_GUARDED ? RULE_FREE : rule);
        change->is_users_own = list_has(differing, change->path);
        if (change->part != PART_NONE && review->set->run == 0) {
            judge_in_draft_git(review, change);
        } else if (new_repository != NULL && path_beneath(change->path, new_repository)) {
            change->state = CHANGE_DONE;
        } else if (change->part == PART_REPOSITORY && change->old_mode == 0) {
            new_repository = change->path;
            change->state = CHANGE_DONE;
            add_note(review, change, "undo never removes a .git");
        } else if (change->rule >= RULE_PROTECTED || change->is_uncopied || change->is_users_own) {
            change->state = CHANGE_BARRED;
        } else if (change->part != PART_NONE) {
            judge_in_run_git(review, change);
        }
        change->old_mode = going;
        change->new_mode = coming;
    }
}

static struct history *add_history(struct review *review, size_t *capacity, const char *repository)
{
    struct history *grown =
        list_grow(review->histories, review->history_count, capacity, sizeof(*grown));

    if (grown == NULL)
        return NULL;
    review->histories = grown;
    grown += review->history_count++;
    *grown = (struct history){.repository = strdup(repository)};
    return grown->repository != NULL ? grown : NULL;
}

static bool read_histories(struct review *review, struct fault *fault)
{
    const struct history_source source = {review->tree, review->set, &review->scratch};
    const bool is_run = review->set->run != 0;
    AUTO_LIST struct list items = {0};
    struct history *history = NULL;
    size_t capacity = 0;

    if (!is_run)
        changes_list_repositories(&review->changes, review->set->tree, review->set->base, &items);
    else if (!snapshot_read_moves(review->set, &items, fault))
        return false;
    for (size_t i = 0, step = is_run ? 4 : 1; i + step <= items.count; i += step) {
        if (history == NULL || strcmp(history->repository, items.at[i]) != 0)
            history = add_history(review, &capacity, items.at[i]);
        if (history == NULL)
            return fault_memory(fault);
        for (size_t part = 1; part < step; part++)
            list_add(&history->items, slice_of(items.at[i + part]));
    }
    for (size_t i = 0; i < review->history_count; i++) {
        if (!(is_run ? history_read_run : history_read_draft)(&review->histories[i], &source,
                                                              fault))
            return false;
    }
    return !items.failed || fault_memory(fault);
}

bool review_open(struct review *review, struct work_tree *tree, struct changeset *set,
                 const struct list *paths, bool is_reversed, struct fault *fault)
{
    AUTO_LIST struct list differing = {0};

    review->tree = tree;
    review->set = set;
    review->paths = paths;
    review->is_reversed = is_reversed;
    review->sides[SIDE_OLD].root = is_reversed ? set->tree : set->base;
    review->sides[SIDE_NEW].root = is_reversed ? set->base : set->tree;
    review->workspace.root = tree->folder;
    if (!work_tree_find_git(tree, fault) ||
        !(set->run == 0 ? draft_compare(set, tree->folder, &review->changes, fault)
                        : snapshot_read_changes(set, tree->folder, &review->changes, fault)))
        return false;
    if (!changeset_read_list(set->folder, GUARDED_DIFFERING, &differing))
        return fault_errno(fault, "cannot read %s", set->path);
    judge_changes(review, &differing);
    return ignored_mark(review, fault) && read_histories(review, fault) &&
           (!review->notes.failed || fault_memory(fault));
}

void review_free(struct review *review)
{
    for (size_t i = 0; i < review->history_count; i++)
        history_free(&review->histories[i]);
    free(review->histories);
    changes_free(&review->changes);
    list_free(&review->notes);
    clean_git_free(&review->clean);
    scratch_remove(&review->scratch);
    cursor_close(&review->sides[SIDE_OLD]);
    cursor_close(&review->sides[SIDE_NEW]);
    cursor_close(&review->workspace);
    *review = REVIEW_CLOSED;
}
