/*
 * Looks at, compares and copies single files of a tree, by their paths from its top. No link is
 * followed, in any part of a path. All of these fail with errno set.
 */
#pragma once

#include "launcher/workspace/changes/inventory.h"
#include "policy/base/buffer.h"

#define AUTO_CURSOR __attribute__((cleanup(cursor_close)))

/* Keeps the last folder open, since paths come in order. */
struct cursor {
    int root; /* borrowed */
    int folder;
    size_t length;
    char path[PATH_MAX];
};

#define CURSOR(top) ((struct cursor){.root = (top), .folder = -1})

/* A name in an open folder. The folder is borrowed from a cursor, and -1 if there is none. */
struct place {
    int folder;
    const char *name;
};

/* Valid until the cursor is used again. */
struct place cursor_find(struct cursor *cursor, const char *path);

/* The same, after making the folders above `path` that are missing. */
struct place cursor_make(struct cursor *cursor, const char *path, mode_t folder_mode);

/* Also to be called after removing a folder, which it may still have open. */
void cursor_close(struct cursor *cursor);

/* Fills in `mode` and `original`. Where nothing is, or a parent is no folder, the mode is 0. */
bool place_look(struct place place, struct node *node);

/* A regular file, for reading. Anything else is ELOOP or EINVAL. */
int place_open(struct place place, struct stat *status);

/* Appends a regular file of at most `most` bytes. */
bool place_read(struct place place, size_t most, struct buffer *content);

/* Whether two files, or two links, have the same content. False in doubt. */
bool place_same(struct place one, struct place other, uint16_t mode);

enum place_time {
    TIME_NOW,
    TIME_KEPT
};

/*
 * Makes a new file or link, as `mode` says; the umask applies. Sets the stamps of the source, as
 * it was before it was read, and of the copy. Leaves nothing on failure.
 */
bool place_copy(struct place from, struct place to, uint16_t mode, enum place_time time,
                struct node *stamps);

/* Makes or replaces a copy that only postern reads. It appears whole or not at all. */
bool place_keep(struct place from, struct cursor *to, const char *path, uint16_t mode,
                struct node *stamps);
