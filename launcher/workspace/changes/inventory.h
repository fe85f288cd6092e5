/*
 * A file that lists a tree's paths in the order of path_compare. It is read and written as a
 * stream, so that memory does not grow with the tree. All of these fail with errno set.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

#define AUTO_INVENTORY __attribute__((cleanup(inventory_close)))

/* Tells whether a file is still the same without reading it: no program can set a ctime. */
struct stamp {
    uint64_t inode;
    int64_t ctime_ns; /* 0 in a stamp that matches nothing */
    uint64_t size;
};

enum node_flag {
    NODE_LEFT_OUT = 1 << 0,  /* hidden or unreadable: there is no copy, nor any of what it holds */
    NODE_WITH_BASE = 1 << 1, /* a second copy is kept, to show what it was */
    NODE_PENDING = 1 << 2,   /* not copied yet */
    NODE_FROM_GIT = 1 << 3,  /* hidden, so the copy has the content that git has */
};

/* A file, folder or symbolic link. Sockets, FIFOs and devices count as missing. */
struct node {
    struct stamp original; /* in the workspace */
    struct stamp copy;
    uint16_t mode;     /* the type and 0777; 0 for nothing */
    uint16_t old_mode; /* only in a finished run's list of changes */
    uint16_t flags;
    uint16_t length;
    const char *path; /* from the top of the tree; not stored as such */
};

/* Zero it. */
struct inventory {
    FILE *file;
    int folder;
    const char *name;
    int error;
    struct node node;
    char path[PATH_MAX];
};

struct stamp stamp_of(const struct stat *status);
bool stamp_matches(const struct stamp *one, const struct stamp *other);

/* What a node keeps of a mode. */
uint16_t node_mode(mode_t mode);

bool inventory_open(struct inventory *inventory, int folder, const char *name);

/* Valid until the next call. NULL at the end, on an error, and for an inventory never opened. */
const struct node *inventory_next(struct inventory *inventory);

/* Whether all reading and adding so far has worked. */
bool inventory_is_sound(const struct inventory *inventory);

/* Starts a new one, which replaces `name` when it is committed. A failure to add sticks. */
bool inventory_create(struct inventory *inventory, int folder, const char *name);
void inventory_add(struct inventory *inventory, const struct node *node);
bool inventory_commit(struct inventory *inventory);

void inventory_close(struct inventory *inventory);

/* Puts the nodes of `updates`, which it removes, into `name`. One with no mode takes a path out. */
bool inventory_merge(int folder, const char *name, const char *updates);
