/* Sends and receives one message, with descriptors, on a SOCK_SEQPACKET Unix socket. */
#pragma once

#include <sys/types.h>

#include "policy/text/slice.h"

enum {
    MESSAGE_FDS_MAX = 8
};

struct message_fds {
    int at[MESSAGE_FDS_MAX];
    size_t count;
};

/* The descriptors stay the caller's. Never raises SIGPIPE. False with errno set. */
bool message_send(int socket, struct slice bytes, const int *fds, size_t fd_count);

/*
 * Returns the message's length, 0 at the end, or -1 with errno set: EMSGSIZE if the bytes or the
 * descriptors did not fit. The caller closes what arrives in `fds`; with NULL, none are accepted.
 */
ssize_t message_receive(int socket, void *out, size_t size, struct message_fds *fds);

void message_fds_close(struct message_fds *fds);
