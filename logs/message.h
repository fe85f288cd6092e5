/*
 * Sends and receives whole messages, with descriptors, between postern's processes. What carries
 * them differs by system, so a message socket is made, read and written only by these calls.
 */
#pragma once

#include <sys/types.h>

#include "policy/base/slice.h"

enum {
    MESSAGE_MAX = 128 * 1024, /* bytes that every system can carry in one */
    MESSAGE_FDS_MAX = 10,
};

struct message_fds {
    int at[MESSAGE_FDS_MAX];
    size_t count;
};

/* These four fail with errno set. `flags` is 0 or O_NONBLOCK. */
bool message_pair(int ends[2], int flags);

/* `name` lies in `folder`, or is a path if that is AT_FDCWD. Neither of these sockets blocks. */
int message_listen(int folder, const char *name);
int message_accept(int listener);

/* It blocks, but each step for at most `patience_ms`, and then fails with EAGAIN. */
int message_connect(int folder, const char *name, int64_t patience_ms);

/* The descriptors stay the caller's. Never raises SIGPIPE. False with errno set. */
bool message_send(int socket, struct slice bytes, const int *fds, size_t fd_count);

/*
 * Returns the message's length, 0 at the end, or -1 with errno set: EMSGSIZE if the bytes or the
 * descriptors did not fit. The caller closes what arrives in `fds`; with NULL, none are accepted.
 */
ssize_t message_receive(int socket, void *out, size_t size, struct message_fds *fds);

/* The process at the other end, or 0 if it cannot be told. */
pid_t message_peer(int socket);

bool message_has_hung_up(int socket);

void message_fds_close(struct message_fds *fds);
