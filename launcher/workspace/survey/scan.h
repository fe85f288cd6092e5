/*
 * Finds names of interest in a tree. It remembers each folder by its inode and change time, which
 * no unprivileged process can set, so a later scan reads only the folders that have changed.
 */
#pragma once

#include <limits.h>

#include "policy/base/buffer.h"

enum {
    SCAN_FOLDERS_MAX = 200000,
    SCAN_MEMORY_MAX = 64 << 20,
    /* Leaves room in a path for a name in the folder, and for one more in that. */
    SCAN_PATH_MAX = PATH_MAX - 2 * (NAME_MAX + 1) - 1,
};

enum scan_type {
    SCAN_FILE = 'f',
    SCAN_FOLDER = 'd',
    SCAN_LINK = 'l',
    /* Folders that are not entered, and are reported whatever their name. */
    SCAN_LOCKED = 'x',   /* the user is locked out of it */
    SCAN_TOO_DEEP = 'p', /* its path is longer than SCAN_PATH_MAX */
};

struct scan {
    const char *root;
    uint64_t stamp; /* differs whenever `wants` would answer differently */
    void *context;
    bool (*wants)(void *context, const char *name);
    void (*found)(void *context, const char *relative, enum scan_type type);
    size_t most_folders;

    struct buffer memory; /* of the last scan, or empty. Any bytes are safe here */
    size_t names_read;    /* by the last scan, from folders that it could not remember */
    bool complete;        /* the last scan reached every folder */
};

/* Goes breadth first, and replaces `memory`. False with errno set. */
bool scan_run(struct scan *scan);
