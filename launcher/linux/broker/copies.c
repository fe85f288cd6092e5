#include "launcher/linux/broker/copies.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/linux/process/procfs.h"
#include "policy/base/clock.h"
#include "policy/base/storage.h"

enum {
    SEARCH_MS = 2000
};

struct copy {
    int fd;
    dev_t device;
    ino_t inode;
    uint64_t cookie;
    pid_t holder; /* where the command's own descriptor was last seen */
    int holder_fd;
    bool may_be_bound;
    bool missing; /* during a collection */
};

struct copies {
    size_t count;
    struct copy at[COPIES_MAX];
};

uint64_t copies_cookie(int socket)
{
    uint64_t cookie;
    socklen_t size = sizeof(cookie);

    return getsockopt(socket, SOL_SOCKET, SO_COOKIE, &cookie, &size) == 0 ? cookie : 0;
}

struct copies *copies_new(void)
{
    return calloc(1, sizeof(struct copies));
}

static void drop_at(struct copies *copies, size_t index)
{
    close(copies->at[index].fd);
    copies->at[index] = copies->at[--copies->count];
}

void copies_drop(struct copies *copies, uint64_t cookie)
{
    for (size_t i = copies->count; i-- > 0;)
        if (copies->at[i].cookie == cookie)
            drop_at(copies, i);
}

/* Finds the copy of a process's descriptor, and notes that it is held there. Sets errno. */
static struct copy *find_copy(struct copies *copies, pid_t holder, int fd)
{
    char link[PROCFS_NAME_SIZE];
    struct stat about;

    if (stat(procfs_descriptor(holder, fd, link), &about) < 0) {
        errno = errno == ENOENT ? EBADF : errno;
        return NULL;
    }
    errno = S_ISSOCK(about.st_mode) ? EISCONN : ENOTSOCK;
    for (struct copy *copy = copies->at; copy < copies->at + copies->count; copy++) {
        if (copy->inode == about.st_ino && copy->device == about.st_dev) {
            copy->holder = holder;
            copy->holder_fd = fd;
            copy->missing = false;
            return copy;
        }
    }
    return NULL;
}

struct search {
    struct copies *copies;
    int64_t deadline;
    pid_t holder;
};

static void search_descriptor(void *context, int fd)
{
    const struct search *search = context;

    if (clock_now_ms() < search->deadline)
        (void)find_copy(search->copies, search->holder, fd);
}

static void search_process(void *context, pid_t pid)
{
    struct search *search = context;

    search->holder = pid;
    if (clock_now_ms() < search->deadline && procfs_descends(pid, getpid()))
        (void)procfs_each_descriptor(pid, search_descriptor, search);
}

/*
 * Drops the copies of sockets that the command has closed. The broker is not told of a close, so it
 * looks in /proc: where each socket was last seen, and then in every process inside. The command
 * decides how many descriptors there are, so one that is not found in time counts as closed.
 */
static void collect(struct copies *copies, bool bound_only)
{
    bool any_missing = false;

    for (struct copy *copy = copies->at; copy < copies->at + copies->count; copy++) {
        copy->missing = copy->may_be_bound || !bound_only;
        if (copy->missing)
            (void)find_copy(copies, copy->holder, copy->holder_fd);
        any_missing |= copy->missing;
    }

    struct search search = {.copies = copies,
                            .deadline = clock_now_ms() + clock_limit("SEARCH", SEARCH_MS)};
    if (!any_missing || !procfs_each_process(search_process, &search))
        return;
    for (size_t i = copies->count; i-- > 0;)
        if (copies->at[i].missing)
            drop_at(copies, i);
}

int copies_give(struct copies *copies, const struct call *call, int fd, bool close_on_exec)
{
    AUTO_CLOSE int owned = fd;
    struct stat about;
    int number;

    if (copies->count == COPIES_MAX)
        collect(copies, false);
    if (copies->count == COPIES_MAX)
        return ENFILE;
    if (fstat(fd, &about) < 0)
        return errno;
    const int result = call_give(call, fd, close_on_exec, &number);
    if (result == CALL_ANSWERED)
        copies->at[copies->count++] = (struct copy){.fd = storage_take(&owned),
                                                    .device = about.st_dev,
                                                    .inode = about.st_ino,
                                                    .cookie = copies_cookie(fd),
                                                    .holder = call->thread,
                                                    .holder_fd = number};
    return result;
}

int copies_find(struct copies *copies, const struct call *call, int fd)
{
    const struct copy *copy = find_copy(copies, call->thread, fd);

    return copy != NULL ? fcntl(copy->fd, F_DUPFD_CLOEXEC, 0) : -1;
}

/* Programs find a free port by binding, closing and binding again, which a copy would prevent. */
void copies_before_bind(struct copies *copies, const struct call *call, int fd)
{
    collect(copies, true);
    struct copy *copy = find_copy(copies, call->thread, fd);
    if (copy != NULL)
        copy->may_be_bound = true;
}
