/* More calls like those of fd.h, which only code for Linux and macOS uses. */
#pragma once

#include "policy/base/fd.h"

/* The folder that lists this process's descriptors. */
extern const char fd_folder[];

/* Closes a span with one call. False where the system has none. */
bool fd_close_range(int first, int last);

/* Two connected Unix sockets. `flags` is 0 or O_NONBLOCK. */
bool fd_pair(int type, int ends[2], int flags);

/*
 * Binds a Unix socket to a name in a folder, or connects it. The folder's own path may be too long
 * for a socket address. Only for a process with one thread.
 */
bool fd_reach_at(int socket, bool binds, int folder, const char *name);

/* The same for a path, which must fit. */
bool fd_reach(int socket, bool binds, const char *path);
