/* What `clean` does with drafts and undoable runs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct pruning {
    bool is_forced; /* also removes those that hold changes */
    bool is_dry_run;
    size_t named; /* how many were removed, or named as kept */
    bool failed;
};

/* With no `workspace_id`, for every workspace. Says what it removes and what it keeps. */
void prune_changesets(struct pruning *pruning, const char *state_folder, const char *workspace_id,
                      const char *home);
