#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "policy/base/fd_posix.h"
#include "policy/base/storage.h"

enum {
    LISTING_BYTES = 32768
};

const char fd_folder[] = "/proc/self/fd";

int fd_socket(int family, int type)
{
    return socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int fd_accept(int listener, struct sockaddr *peer, socklen_t *length)
{
    return accept4(listener, peer, length, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

bool fd_pair(int type, int ends[2], int flags)
{
    const int blocking = (flags & O_NONBLOCK) != 0 ? SOCK_NONBLOCK : 0;

    return socketpair(AF_UNIX, type | blocking | SOCK_CLOEXEC, 0, ends) == 0;
}

bool fd_pipe(int ends[2], int flags)
{
    return pipe2(ends, flags | O_CLOEXEC) == 0;
}

int fd_scratch(void)
{
    return memfd_create("postern", MFD_CLOEXEC);
}

int fd_spare(void)
{
    return eventfd(0, EFD_CLOEXEC);
}

/* Some container profiles refuse the call. */
bool fd_close_range(int first, int last)
{
    return syscall(SYS_close_range, first, last, 0) == 0;
}

bool fd_reach_at(int socket, bool binds, int folder, const char *name)
{
    char path[PATH_MAX];

    (void)snprintf(path, sizeof(path), "%s/%d/%s", fd_folder, folder, name);
    return fd_reach(socket, binds, path);
}

/*
 * The pipe is opened again, to get flags of its own. Another user's pipe cannot be reopened;
 * splice(2) does not block either, but takes a page of the pipe for each write.
 */
static ssize_t write_to_pipe(int fd, struct slice bytes)
{
    char path[sizeof(fd_folder) + sizeof("/-2147483648")];
    int ends[2];

    (void)snprintf(path, sizeof(path), "%s/%d", fd_folder, fd);

    AUTO_CLOSE int own = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (own >= 0)
        return write(own, bytes.at, bytes.length);
    /* Out of descriptors. This text probably reports that, so it is written even if that blocks. */
    if (!fd_pipe(ends, O_NONBLOCK))
        return write(fd, bytes.at, bytes.length);

    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];
    if (write(writer, bytes.at, bytes.length) < 0)
        return -1;
    return splice(reader, NULL, fd, NULL, bytes.length, SPLICE_F_NONBLOCK);
}

ssize_t fd_write_now(int fd, struct slice bytes)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return -1;
    return S_ISSOCK(status.st_mode) ? send(fd, bytes.at, bytes.length, MSG_DONTWAIT)
                                    : write_to_pipe(fd, bytes);
}

int fd_poll_terminal(int fd, int wait_ms)
{
    struct pollfd state = {.fd = fd, .events = POLLOUT};

    return poll(&state, 1, wait_ms) < 0 ? -1 : state.revents;
}

/*
 * There is no congestion within a machine, and a default such as BBR would pace the data all the
 * same, at a tenth more CPU. Every user may choose Reno.
 */
void fd_mark_local(int socket)
{
    static const char reno[] = "reno";

    (void)setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, reno, sizeof(reno) - 1);
}

/* fdopendir would add three system calls for each folder. */
bool fd_list(int folder, void (*visit)(void *context, int folder, const struct dirent *item),
             void *context)
{
    _Alignas(struct dirent) char listing[LISTING_BYTES] UNZEROED;
    ssize_t length;

    while ((length = getdents64(folder, (void *)listing, sizeof(listing))) > 0) {
        for (ssize_t at = 0; at < length;) {
            const struct dirent *item = (const void *)(listing + at);
            visit(context, folder, item);
            at += item->d_reclen;
        }
    }
    return length == 0;
}
