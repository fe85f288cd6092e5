/* Visits a tree in the order of path_compare, and follows no link. */
#pragma once

#include "launcher/workspace/changes/inventory.h"
#include "policy/base/buffer.h"

#define AUTO_WALK __attribute__((cleanup(walk_free)))

enum {
    /* Any name then fits in a path, with room for what a caller puts before it. */
    WALK_FOLDER_PATH_MAX = PATH_MAX - 596
};

/* Zero it and set `root`. Enter "" to start at the top. */
struct walk {
    int root;
    struct walk_level *levels;
    size_t depth, capacity;
    uint64_t disk_bytes; /* that the last node takes */
    struct node node;
    char path[PATH_MAX];
};

/* What the folder at `path` holds comes next. False with errno set, and the walk can go on. */
bool walk_enter(struct walk *walk, const char *path);

/* Has its stamp in `original`, and is valid until the next call. NULL at the end. */
const struct node *walk_next(struct walk *walk);

/* Whether a failure to enter is the folder's own doing: it is locked, too deep, or has gone. */
bool walk_is_barred(int error);

void walk_free(struct walk *walk);
