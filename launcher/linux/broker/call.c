#include "launcher/linux/broker/call.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "launcher/linux/process/procfs.h"
#include "policy/base/storage.h"

enum {
    SMALLEST_PAGE = 4096,
    OPEN_ATTEMPTS = 16,
    SYNC_WAKE_UP = 1,
};

bool call_receive(int listener, struct call *call)
{
    struct pollfd waiting = {.fd = listener, .events = POLLIN};
    struct seccomp_notif notice = {0};

    /*
     * The listener also polls as ready once its last process has gone, and a receive would block.
     */
    if (poll(&waiting, 1, 0) < 0)
        return false;
    if (!(waiting.revents & POLLIN)) {
        errno = waiting.revents & POLLHUP ? EPIPE : EAGAIN;
        return false;
    }
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0)
        return false;
    *call = (struct call){listener, notice.id, (pid_t)notice.pid, notice.data.nr, {0}};
    memcpy(call->arguments, notice.data.args, sizeof(call->arguments));
    return true;
}

void call_prefer_one_core(int listener)
{
    (void)ioctl(listener, CALL_SET_FLAGS, SYNC_WAKE_UP);
}

void call_answer(const struct call *call, int result)
{
    struct seccomp_notif_resp answer = {.id = call->id};

    if (result == CALL_ANSWERED)
        return;
    if (result == CALL_CONTINUE)
        answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else
        answer.error = -result;
    /* This fails only if the caller no longer waits. */
    (void)ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

int call_give(const struct call *call, int fd, bool close_on_exec, int *number)
{
    struct seccomp_notif_addfd gift = {.id = call->id,
                                       .flags = SECCOMP_ADDFD_FLAG_SEND,
                                       .srcfd = (uint32_t)fd,
                                       .newfd_flags = close_on_exec ? O_CLOEXEC : 0};

    *number = ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
    return *number < 0 ? errno : CALL_ANSWERED;
}

int call_int(const struct call *call, size_t argument)
{
    return (int)(uint32_t)call->arguments[argument];
}

bool call_still_waits(const struct call *call)
{
    return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

bool call_read(const struct call *call, uint64_t address, void *out, size_t size)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address in another process. */
    const struct iovec here = {out, size}, there = {(void *)(uintptr_t)address, size};
    ssize_t length = process_vm_readv(call->thread, &here, 1, &there, 1, 0);
    char name[PROCFS_NAME_SIZE];

    /* Some container profiles refuse that call. */
    if (length < 0 && (errno == EPERM || errno == ENOSYS)) {
        AUTO_CLOSE int memory = open(procfs_name(call->thread, "mem", name), O_RDONLY | O_CLOEXEC);

        if (memory < 0)
            return false;
        length = pread(memory, out, size, (off_t)address);
    }
    errno = EFAULT;
    return length == (ssize_t)size && call_still_waits(call);
}

/* Reads a page at a time, since the memory after the path's last page may not be mapped. */
bool call_read_path(const struct call *call, uint64_t address, char path[PATH_MAX])
{
    for (size_t length = 0; length < PATH_MAX;) {
        size_t part = SMALLEST_PAGE - (size_t)((address + length) % SMALLEST_PAGE);

        if (part > PATH_MAX - length)
            part = PATH_MAX - length;
        if (!call_read(call, address + length, path + length, part))
            return false;
        if (memchr(path + length, '\0', part) != NULL)
            return true;
        length += part;
    }
    errno = ENAMETOOLONG;
    return false;
}

/* Here, /proc/self would be the broker. C libraries use these names for their descriptors. */
static void rebase_own_descriptor(int *base, const char **path)
{
    static const char *const prefixes[] = {"/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        struct slice rest = slice_of(*path), digits;
        uint64_t fd;

        if (!slice_starts(rest, prefixes[i]))
            continue;
        rest = slice_skip(rest, strlen(prefixes[i]));
        slice_cut(&rest, '/', &digits);
        if (slice_number(digits, INT_MAX, &fd)) {
            *base = (int)fd;
            *path = digits.at + digits.length + strspn(digits.at + digits.length, "/");
        }
        return;
    }
}

static int open_in_root(pid_t thread, const char *path, bool follow)
{
    const struct open_how how = {.flags = O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW),
                                 .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    char name[PROCFS_NAME_SIZE];
    AUTO_CLOSE int root = open(procfs_name(thread, "root", name), O_PATH | O_CLOEXEC);
    int fd = -1;

    /*
     * RESOLVE_IN_ROOT fails with EAGAIN if anything on the host is renamed while it follows "..".
     */
    for (int i = 0; root >= 0 && i < OPEN_ATTEMPTS; i++) {
        fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
        if (fd >= 0 || errno != EAGAIN)
            break;
    }
    return fd;
}

static int open_as_caller(pid_t thread, int base, const char *path, bool follow)
{
    AUTO_BUFFER struct buffer whole = {0};
    char link[PROCFS_NAME_SIZE], folder[PATH_MAX];

    rebase_own_descriptor(&base, &path);
    if (path[0] == '/')
        return open_in_root(thread, path, follow);
    if (base == AT_FDCWD)
        procfs_name(thread, "cwd", link);
    else
        procfs_descriptor(thread, base, link);
    if (!procfs_read_link(link, folder)) {
        errno = errno == ENOENT ? EBADF : errno;
        return -1;
    }
    if (path[0] == '\0')
        return open(link, O_PATH | O_CLOEXEC);
    buffer_printf(&whole, "%s/%s", folder, path);
    return open_in_root(thread, buffer_text(&whole), follow);
}

int call_open(const struct call *call, int base, const char *path, bool follow)
{
    AUTO_CLOSE int fd = open_as_caller(call->thread, base, path, follow);

    return fd >= 0 && call_still_waits(call) ? storage_take(&fd) : -1;
}

int call_borrow(const struct call *call, int fd)
{
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, call->thread, 0);

    /* Only a process's first thread has a pidfd. */
    if (process < 0)
        process = (int)syscall(SYS_pidfd_open, procfs_process_of(call->thread), 0);
    if (process < 0 || !call_still_waits(call))
        return -1;
    return (int)syscall(SYS_pidfd_getfd, process, fd, 0);
}
