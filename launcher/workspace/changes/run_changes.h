/* What `run` does about changes: sets up a draft or a snapshot, and reports on it at the end. */
#pragma once

#include "launcher/workspace/changes/changeset.h"
#include "launcher/workspace/changes/guarded.h"
#include "launcher/workspace/changes/work_tree.h"

struct run_changes {
    struct work_tree tree;
    struct changeset set;
    char copy[PATH_MAX]; /* a draft's folder */
    bool has_started;
    bool is_new;
    struct guarded guarded;
    bool follows;
};

#define RUN_CHANGES_CLOSED \
    ((struct run_changes){ \
        .tree = WORK_TREE_CLOSED, .set = CHANGESET_CLOSED, .guarded.set = CHANGESET_CLOSED})

/*
 * Follows the policy's `changes`, before workspace_prepare. `name` is the draft's, "" for the usual
 * one, or NULL where no option asked for either kind. Lines for the user go to the workspace's
 * notices, here and below.
 */
bool run_changes_start(struct run_changes *changes, struct workspace *workspace, const char *name,
                       struct fault *fault);

/* Keeps the private copies up to date. For a timer: false once there is nothing to follow. */
bool run_changes_follow(struct run_changes *changes, struct workspace *workspace);

/* The command never started, so what was made for it goes, unless another run uses it. */
void run_changes_abandon(struct run_changes *changes);

/* Once no process is left inside. It does nothing more than close if none of those has worked. */
void run_changes_finish(struct run_changes *changes, struct workspace *workspace, bool is_quiet);
