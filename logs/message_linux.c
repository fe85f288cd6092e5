#include <errno.h>
#include <string.h>

#include "logs/message_posix.h"

union control {
    struct cmsghdr aligned;
    char bytes[CMSG_SPACE(MESSAGE_FDS_MAX * sizeof(int))];
};

const int message_socket_type = SOCK_SEQPACKET;

void message_tune(int socket)
{
    (void)socket;
}

bool message_send(int socket, struct slice bytes, const int *fds, size_t fd_count)
{
    if (fd_count <= MESSAGE_FDS_MAX)
        return message_write(socket, bytes, fds, fd_count) >= 0;
    errno = EMSGSIZE;
    return false;
}

/* The control buffer has room for MESSAGE_FDS_MAX descriptors and no more. */
static void collect_fds(struct msghdr *message, struct message_fds *fds)
{
    for (struct cmsghdr *each = CMSG_FIRSTHDR(message); each != NULL;
         each = CMSG_NXTHDR(message, each)) {
        if (each->cmsg_level != SOL_SOCKET || each->cmsg_type != SCM_RIGHTS)
            continue;
        const size_t count = (each->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(&fds->at[fds->count], CMSG_DATA(each), count * sizeof(int));
        fds->count += count;
    }
}

ssize_t message_receive(int socket, void *out, size_t size, struct message_fds *fds)
{
    struct iovec part = {out, size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    struct message_fds arrived = {0};
    union control control;
    ssize_t length;

    if (fds != NULL) {
        *fds = arrived;
        message.msg_control = &control;
        message.msg_controllen = sizeof(control);
    }
    do
        length = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    while (length < 0 && errno == EINTR);
    if (length < 0)
        return -1;

    collect_fds(&message, &arrived);
    if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
        errno = EMSGSIZE;
        length = -1;
    }
    if (length > 0 && fds != NULL)
        *fds = arrived;
    else
        message_fds_close(&arrived);
    return length;
}
