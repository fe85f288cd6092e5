/* Makes a draft, a private copy of the workspace or of some paths in it, and finds its changes. */
#pragma once

#include "launcher/workspace/changes/changeset.h"
#include "launcher/workspace/changes/compare.h"
#include "launcher/workspace/changes/work_tree.h"

/*
 * Opens a draft for a run, after making it if there is none of that name. It counts as running
 * until the changeset is stopped or closed. The copy is at SET->path/tree.
 */
bool draft_start(struct changeset *set, struct work_tree *tree, const char *name, bool *is_new,
                 struct fault *fault);

/*
 * The same for the draft CHANGESET_PARTIAL, which has only `paths`, given from the top of the
 * workspace, and the folders above them. A path need not exist. A hidden one gets the content that
 * git has. Copies that earlier runs left are kept while any has changes or is in use.
 */
bool draft_start_partial(struct changeset *set, struct work_tree *tree, const struct list *paths,
                         struct fault *fault);

/*
 * A file that is mounted cannot be removed, so in the partial draft an empty one with no
 * permissions stands for that. draft_compare removes those once no run uses the draft.
 */
bool draft_stands_for_removed(const struct node *copy);

/* Whether its copy was finished. */
bool draft_is_whole(const struct changeset *set);

/* `workspace` is the real one's folder. */
bool draft_compare(const struct changeset *set, int workspace, struct changes *changes,
                   struct fault *fault);

/* Drops the changes at and beneath `paths`, by copying what the workspace has there now. */
bool draft_reset(const struct changeset *set, struct work_tree *tree, const struct list *paths,
                 struct fault *fault);

/* Takes the changes that are CHANGE_DONE as what the draft started from. */
bool draft_settle(const struct changeset *set, int workspace, const struct changes *changes,
                  struct fault *fault);
