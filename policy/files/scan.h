/*
 * Finds names of interest in a tree. It remembers each folder by its inode and change time, which
 * no unprivileged process can set, so a later scan reads only the folders that have changed.
 */
#pragma once

#include "policy/text/buffer.h"

enum {
    SCAN_FOLDERS_MAX = 200000,
    SCAN_MEMORY_MAX = 64 << 20,
};

enum scan_type {
    SCAN_FILE = 'f',
    SCAN_FOLDER = 'd',
    SCAN_LINK = 'l',
    SCAN_LOCKED = 'x', /* a folder that the user is locked out of; always reported */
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
