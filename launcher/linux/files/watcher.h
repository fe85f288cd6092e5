/*
 * Keeps a running sandbox's guards in place. A mount comes off when the host replaces the file
 * under it, and a name that does not exist cannot be mounted on at all. This runs in init, which
 * goes on while the command or the supervisor is stopped.
 */
#pragma once

#include "launcher/linux/files/files.h"

struct watcher {
    struct files *files;
    int inotify;         /* to poll; -1 at first */
    int pause_ms;        /* the longest time between two calls of watcher_renew; or -1 */
    size_t first_looks;  /* that are left before inotify takes over */
    struct list notices; /* for the user; it stops growing at a few lines */
};

/* Once the sandbox's files are in place, and before the command starts. */
bool watcher_start(struct watcher *watcher, struct files *files, struct fault *fault);

/* When `inotify` is readable or the pause is over. After a failure the sandbox must be ended. */
bool watcher_renew(struct watcher *watcher, struct fault *fault);
