/*
 * Private copies of the guarded files that git tracks, such as .vscode and a committed .env. git
 * must be able to change these when it switches branch, and the host's must not change without the
 * user's yes. The copies are the partial draft, which `apply` and `discard` settle.
 */
#pragma once

#include "launcher/workspace/changes/changeset.h"
#include "launcher/workspace/changes/work_tree.h"
#include "launcher/workspace/git/index.h"

/* In the draft's folder, as lists. Both are of the moment when a file's copy was last unchanged. */
#define GUARDED_STAGED "staged"       /* "ID PATH" for each tracked file */
#define GUARDED_DIFFERING "differing" /* the paths at which the host's file was not git's */

/* Zero it, and close `set`. */
struct guarded {
    struct changeset set;
    struct list paths; /* that have a copy in this run, from the top of the workspace */
    bool is_writable;
    bool has_started;
    uint64_t index_stamp; /* changes with any index */
};

/* Whether the view guards anything that git might track, so that the next call has work to do. */
bool guarded_is_needed(const struct workspace *workspace);

/*
 * Makes the copies, and adds them to the manifest. `tree` has the view without them, here and
 * below. Lines for the user go to `notices`.
 */
bool guarded_start(struct guarded *guarded, struct work_tree *tree, struct manifest *manifest,
                   struct list *notices, struct fault *fault);

/* guarded_follow.c: brings each copy that the command has not changed up to date with the host. */
bool guarded_follow(struct guarded *guarded, struct work_tree *tree, struct fault *fault);

/* Notes what git has of each file whose copy is unchanged. `changed` are the other paths. */
bool guarded_note_staged(const struct changeset *set, const struct tracked_files *files,
                         const struct list *changed, struct fault *fault);

/* Adds the path of each file whose copy has changed. */
bool guarded_list_changed(const struct changeset *set, const struct work_tree *tree,
                          struct list *changed, struct fault *fault);

/*
 * guarded_hold.c. Where git has staged a changed copy, git outside would take the host's file for
 * an edit of the user's. Such files are marked as skip-worktree, so that it neither commits the old
 * content nor checks out the new. With `set` NULL, every such mark is taken off.
 */
void guarded_hold(const struct changeset *set, struct work_tree *tree, struct list *notices);
