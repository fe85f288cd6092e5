/*
 * Makes and uses descriptors, where systems differ. Each new one is closed on exec. macOS marks it
 * so only after making it, which is safe as long as no process starts a program while another of
 * its threads makes a descriptor. All of these fail with errno set.
 */
#pragma once

#include <dirent.h>
#include <sys/socket.h>

#include "policy/base/slice.h"

/* These two give a socket that does not block. */
int fd_socket(int family, int type);
int fd_accept(int listener, struct sockaddr *peer, socklen_t *length);

/* `flags` is 0 or O_NONBLOCK. */
bool fd_pipe(int ends[2], int flags);

/* An empty file with no name. */
int fd_scratch(void);

/* A descriptor that only holds a place in the table. A confined proxy can make it. */
int fd_spare(void);

/* Closes those that are open from `first` to `last`. */
void fd_close_span(int first, int last);

/*
 * Writes to a blocking pipe or socket that other processes share, without waiting for room and
 * without changing its flags. Fails with EAGAIN or EINTR if there is none.
 */
ssize_t fd_write_now(int fd, struct slice bytes);

/* Waits for room in a terminal. Returns POLLOUT, POLLHUP or both; 0 if the time ran out; or -1. */
int fd_poll_terminal(int fd, int wait_ms);

/* Tells a TCP socket that its peer is on this machine. */
void fd_mark_local(int socket);

/* Calls `visit` for each name in a folder that was just opened. */
bool fd_list(int folder, void (*visit)(void *context, int folder, const struct dirent *item),
             void *context);
