/* Copies a tree, or brings an earlier copy up to date, and lists it in an inventory. */
#pragma once

#include "launcher/workspace/changes/inventory.h"
#include "policy/base/buffer.h"
#include "policy/base/fault.h"

enum copy_choice {
    COPY_NOT_LISTED, /* as if it were not there */
    COPY_LEFT_OUT,
    COPY_ONCE,
    COPY_WITH_BASE,
    COPY_FROM_GIT, /* likewise, and marked as such */
};

struct copy_job {
    int from;
    const char *prefix; /* a folder of the copy, with its slash, that stands for `from`; or "" */
    int to;
    int base;   /* for second copies; -1 for a copy that only postern reads, which needs none */
    int folder; /* holds the inventories */
    const char *earlier; /* the inventory of what `to` holds already, or NULL */
    const char *inventory;
    /* Is asked in the order of path_compare, with the prefix, and not beneath what it left out. */
    enum copy_choice (*choose)(void *context, const struct node *node);
    void *context;
};

/* Refuses a copy that will not fit before it starts. Says what it could not read. */
bool copy_tree(const struct copy_job *job, struct fault *fault);

/* Appends a size as people read it: "12 kB", "3.4 GB". */
void copy_add_size(struct buffer *text, uint64_t bytes);
