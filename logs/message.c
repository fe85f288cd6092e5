#include "logs/message.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "policy/config/storage.h"

union control {
    struct cmsghdr aligned;
    char bytes[CMSG_SPACE(MESSAGE_FDS_MAX * sizeof(int))];
};

bool message_send(int socket, struct slice bytes, const int *fds, size_t fd_count)
{
    /* iovec has no const form. */
    const union {
        const char *readable;
        void *writable;
    } base = {.readable = bytes.at};
    struct iovec part = {base.writable, bytes.length};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    union control control = {0};
    ssize_t sent;

    if (fd_count > MESSAGE_FDS_MAX) {
        errno = EMSGSIZE;
        return false;
    }
    if (fd_count > 0) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        control.aligned.cmsg_level = SOL_SOCKET;
        control.aligned.cmsg_type = SCM_RIGHTS;
        control.aligned.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        memcpy(control.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
    }
    do
        sent = sendmsg(socket, &message, MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    return sent >= 0;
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

void message_fds_close(struct message_fds *fds)
{
    while (fds->count > 0)
        storage_close(&fds->at[--fds->count]);
}
