#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/select.h>
#include <sys/time.h>
#include <termios.h>
#include <unistd.h>

#include "policy/base/fd_posix.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

enum {
    INTERRUPT_EVERY_US = 10000
};

const char fd_folder[] = "/dev/fd";

/* Returns the descriptor, or closes it and returns -1. */
static int set_up(int fd, int flags)
{
    if (fd >= 0 && (fcntl(fd, F_SETFD, FD_CLOEXEC) != 0 || fcntl(fd, F_SETFL, flags) != 0))
        storage_close(&fd);
    return fd;
}

static bool set_up_both(int ends[2], int flags)
{
    ends[0] = set_up(ends[0], flags);
    ends[1] = set_up(ends[1], flags);
    if (ends[0] >= 0 && ends[1] >= 0)
        return true;
    storage_close(&ends[0]);
    storage_close(&ends[1]);
    return false;
}

int fd_socket(int family, int type)
{
    return set_up(socket(family, type, 0), O_NONBLOCK);
}

int fd_accept(int listener, struct sockaddr *peer, socklen_t *length)
{
    return set_up(accept(listener, peer, length), O_NONBLOCK);
}

bool fd_pair(int type, int ends[2], int flags)
{
    return socketpair(AF_UNIX, type, 0, ends) == 0 && set_up_both(ends, flags);
}

bool fd_pipe(int ends[2], int flags)
{
    return pipe(ends) == 0 && set_up_both(ends, flags);
}

/* The file has a name for a moment, so it is not made in TMPDIR, which could be in a workspace. */
int fd_scratch(void)
{
    char path[] = P_tmpdir "/postern-XXXXXXXXXX";
    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);

    return fd >= 0 && unlink(path) == 0 ? storage_take(&fd) : -1;
}

int fd_spare(void)
{
    return fd_socket(AF_INET, SOCK_DGRAM);
}

bool fd_close_range(int first, int last)
{
    (void)first;
    (void)last;
    return false;
}

bool fd_reach_at(int socket, bool binds, int folder, const char *name)
{
    AUTO_CLOSE int here = tree_open(AT_FDCWD, ".");

    if (here < 0 || fchdir(folder) != 0)
        return false;

    const bool is_reached = fd_reach(socket, binds, name);
    const int error = errno;
    /* Going on in the wrong folder would give every relative path another meaning. */
    if (fchdir(here) != 0)
        abort();
    errno = error;
    return is_reached;
}

static void interrupt(int signal)
{
    (void)signal;
}

/* macOS has no flag that keeps one write from blocking, not even on a socket. A signal ends it. */
ssize_t fd_write_now(int fd, struct slice bytes)
{
    const struct itimerval ticking = {{.tv_usec = INTERRUPT_EVERY_US},
                                      {.tv_usec = INTERRUPT_EVERY_US}};
    const struct sigaction handler = {.sa_handler = interrupt};
    struct sigaction old_handler;
    struct itimerval old_timer;
    sigset_t alarm, old_mask;
    ssize_t written = -1;

    (void)sigemptyset(&alarm);
    (void)sigaddset(&alarm, SIGALRM);
    if (sigaction(SIGALRM, &handler, &old_handler) != 0)
        return -1;
    (void)sigprocmask(SIG_UNBLOCK, &alarm, &old_mask);

    const bool is_ticking = setitimer(ITIMER_REAL, &ticking, &old_timer) == 0;
    if (is_ticking)
        written = write(fd, bytes.at, bytes.length);

    const int error = errno;
    if (is_ticking)
        (void)setitimer(ITIMER_REAL, &old_timer, NULL);
    (void)sigprocmask(SIG_SETMASK, &old_mask, NULL);
    (void)sigaction(SIGALRM, &old_handler, NULL);
    errno = error;
    return written;
}

/* On macOS neither poll nor kqueue can watch /dev/tty. */
int fd_poll_terminal(int fd, int wait_ms)
{
    struct timeval patience = {wait_ms / 1000, wait_ms % 1000 * 1000};
    struct termios modes;
    fd_set writable;

    if (fd < 0)
        return 0;
    if (tcgetattr(fd, &modes) != 0)
        return POLLOUT | POLLHUP;
    /* select cannot name it. A write will tell, since the descriptor does not block. */
    if (fd >= FD_SETSIZE)
        return wait_ms > 0 ? 0 : POLLOUT;
    FD_ZERO(&writable);
    FD_SET(fd, &writable);

    const int ready = select(fd + 1, NULL, &writable, NULL, &patience);
    return ready > 0 ? POLLOUT : ready;
}

void fd_mark_local(int socket)
{
    (void)socket;
}

bool fd_list(int folder, void (*visit)(void *context, int folder, const struct dirent *item),
             void *context)
{
    AUTO_CLOSE int copy = fcntl(folder, F_DUPFD_CLOEXEC, 0);
    DIR *listing = copy < 0 ? NULL : fdopendir(copy);
    const struct dirent *item;

    if (listing == NULL)
        return false;
    (void)storage_take(&copy);
    for (errno = 0; (item = readdir(listing)) != NULL; errno = 0)
        visit(context, folder, item);

    const int error = errno;
    (void)closedir(listing);
    errno = error;
    return error == 0;
}
