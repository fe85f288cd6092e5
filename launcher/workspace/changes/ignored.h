/* Asks git which changed files it ignores. */
#pragma once

#include "launcher/workspace/changes/review.h"

/* Sets `ignored` in the review's changes. A file that git tracks or that is guarded is not. */
bool ignored_mark(struct review *review, struct fault *fault);

enum {
    IGNORED_NAMES_MAX = 20
};

/* One ignored file, or a folder's. */
struct ignored_group {
    struct slice path; /* of the folder; empty for the top */
    const struct change *first;
    size_t added, modified, deleted;
};

/*
 * Groups the ignored changes that are named and still to be shown: one for each, or past
 * IGNORED_NAMES_MAX one for each folder. The caller frees the array. NULL for lack of memory.
 */
struct ignored_group *ignored_group(const struct review *review, size_t *count);

/* Appends "debug.log: added" or "node_modules/: 2 added, 3 deleted". */
void ignored_describe(const struct ignored_group *group, bool is_undo, struct buffer *text);
