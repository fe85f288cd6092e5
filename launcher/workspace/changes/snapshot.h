/*
 * Undoable runs. One copy of the workspace, the mirror, is brought up to date before each run.
 * After it, what the changed paths held moves from the mirror into the run's changeset.
 */
#pragma once

#include "launcher/workspace/changes/changeset.h"
#include "launcher/workspace/changes/compare.h"
#include "launcher/workspace/changes/work_tree.h"

/* In a group: the mirror, while no run has it. */
#define SNAPSHOT_IDLE_MIRROR ".mirror"

enum {
    SNAPSHOT_RUNS_KEPT = 10
};

/* Takes the snapshot for a new run, which counts as running. Removes old ones, and says so. */
bool snapshot_start(struct changeset *set, struct work_tree *tree, struct fault *fault);

/* Whether the snapshot was finished, and whether the run's changes have been recorded too. */
bool snapshot_is_whole(const struct changeset *set);
bool snapshot_is_recorded(const struct changeset *set);

/* Whether it is known to have nothing to take back. */
bool snapshot_is_empty(const struct changeset *set);

/* Records what has changed. The caller has the lock. If it is cut short, it can be called again. */
bool snapshot_record(const struct changeset *set, int workspace, struct fault *fault);

bool snapshot_read_changes(const struct changeset *set, int workspace, struct changes *changes,
                           struct fault *fault);

/* Adds four items for each ref that the run moved: its repository, then as refs_list_moves. */
bool snapshot_read_moves(const struct changeset *set, struct list *moves, struct fault *fault);

/* Whether all of the run has been taken back. */
bool snapshot_is_undone(const struct changeset *set);
bool snapshot_set_undone(const struct changeset *set, bool undone, struct fault *fault);
