/* What the two kinds of message socket share: Linux's packets, and frames in a stream. */
#pragma once

#include <sys/socket.h>

#include "logs/message.h"

/* Each kind defines these two. */
extern const int message_socket_type;
void message_tune(int socket);

/* One call of sendmsg, with at most MESSAGE_FDS_MAX + 1 descriptors. */
ssize_t message_write(int socket, struct slice bytes, const int *fds, size_t fd_count);
