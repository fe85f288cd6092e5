/*
 * On Windows a command always works in place. No copy can be put where a file is, so a guarded file
 * that git tracks stays plainly guarded.
 */
#include "launcher/workspace/changes/run_changes.h"

bool run_changes_start(struct run_changes *changes, struct workspace *workspace, const char *name,
                       struct fault *fault)
{
    (void)changes;
    return (name == NULL && workspace->survey.policy->filesystem.changes == CHANGES_DIRECT) ||
           fault_set(fault, "drafts and undo are not available on Windows: set changes = direct "
                            "under [filesystem]");
}

bool run_changes_follow(struct run_changes *changes, struct workspace *workspace)
{
    (void)changes;
    (void)workspace;
    return false;
}

void run_changes_abandon(struct run_changes *changes)
{
    (void)changes;
}

void run_changes_finish(struct run_changes *changes, struct workspace *workspace, bool is_quiet)
{
    (void)changes;
    (void)workspace;
    (void)is_quiet;
}
