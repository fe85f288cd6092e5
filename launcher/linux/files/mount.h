/* Mounts by descriptor, so that no path can change between the check and the use. */
#pragma once

#include <stdbool.h>

/* The sandbox's own read-only folder, and what masks are made from. */
#define MOUNT_OWN "/run/postern"
#define MOUNT_EMPTY MOUNT_OWN "/empty"
#define MOUNT_HIDDEN MOUNT_OWN "/hidden-by-postern"
#define MOUNT_HIDDEN_LINK MOUNT_OWN "/hidden-link"

enum mount_flags {
    MOUNT_WRITABLE = 0,
    MOUNT_READ_ONLY = 1 << 0,
    MOUNT_DEVICES = 1 << 1, /* devices on it work if they did before */
};

/* All of these fail with errno set. */

/* A copy of the mounts at and beneath `source`, not yet attached. */
int mount_clone(int source, unsigned flags);

/* A new file system, not yet attached. `options` are names and values in turn, and then NULL. */
int mount_new(const char *type, const char *const *options, unsigned flags);

/* The same for an overlay of `upper` on `lower`. `work` is an empty folder beside `upper`. */
int mount_overlay(int lower, int upper, int work);

bool mount_attach(int tree, int target);

/* Clones and attaches. Either descriptor may be -1, from a call that has just failed. */
bool mount_bind(int source, int target, unsigned flags);

/* Makes one mount read-only, and not those beneath it. */
bool mount_seal(int tree);

/* Stops mounts from spreading to or from the host. */
bool mount_isolate(void);

/* Makes an attached tree the root, and lets go of the old one. */
bool mount_pivot(int root);
