#include "logs/message_posix.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/time.h>

#include "policy/base/fd_posix.h"
#include "policy/base/self.h"
#include "policy/base/storage.h"

bool message_pair(int ends[2], int flags)
{
    if (!fd_pair(message_socket_type, ends, flags))
        return false;
    message_tune(ends[0]);
    message_tune(ends[1]);
    return true;
}

static bool reach(int socket, bool binds, int folder, const char *name)
{
    message_tune(socket);
    return folder == AT_FDCWD ? fd_reach(socket, binds, name)
                              : fd_reach_at(socket, binds, folder, name);
}

int message_listen(int folder, const char *name)
{
    AUTO_CLOSE int fd = fd_socket(AF_UNIX, message_socket_type);

    return fd >= 0 && reach(fd, true, folder, name) && listen(fd, SOMAXCONN) == 0
               ? storage_take(&fd)
               : -1;
}

int message_accept(int listener)
{
    const int fd = fd_accept(listener, NULL, NULL);

    if (fd >= 0)
        message_tune(fd);
    return fd;
}

int message_connect(int folder, const char *name, int64_t patience_ms)
{
    const struct timeval patience = {(time_t)(patience_ms / 1000),
                                     (suseconds_t)(patience_ms % 1000 * 1000)};
    AUTO_CLOSE int fd = fd_socket(AF_UNIX, message_socket_type);

    return fd >= 0 && fcntl(fd, F_SETFL, 0) == 0 &&
                   setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) == 0 &&
                   setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0 &&
                   reach(fd, false, folder, name)
               ? storage_take(&fd)
               : -1;
}

ssize_t message_write(int socket, struct slice bytes, const int *fds, size_t fd_count)
{
    /* iovec has no const form. */
    const union {
        const char *readable;
        void *writable;
    } base = {.readable = bytes.at};
    struct iovec part = {base.writable, bytes.length};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    union {
        char bytes[CMSG_SPACE((MESSAGE_FDS_MAX + 1) * sizeof(int))];
        struct cmsghdr aligned;
    } control = {0};
    ssize_t sent;

    if (fd_count > 0) {
        message.msg_control = &control;
        message.msg_controllen = (socklen_t)CMSG_SPACE(fd_count * sizeof(int));
        control.aligned.cmsg_level = SOL_SOCKET;
        control.aligned.cmsg_type = SCM_RIGHTS;
        control.aligned.cmsg_len = (socklen_t)CMSG_LEN(fd_count * sizeof(int));
        memcpy(control.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
    }
    do
        sent = sendmsg(socket, &message, MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    return sent;
}

pid_t message_peer(int socket)
{
    return self_peer(socket);
}
