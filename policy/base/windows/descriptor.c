#include "policy/base/windows/descriptor.h"

#include "policy/base/clock.h"
#include "policy/base/storage.h"
#include "policy/base/windows/console.h"
#include "policy/base/windows/wide.h"

enum {
    HANDLE_STEP = 4,
    TRANSFER_MAX = 1 << 30,
    POLL_MAX = 16,
    POLL_STEP_MS = 2,
};

static const DWORD streams[] = {STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};

/* The first is for the standard streams and for what is no descriptor, and stays zero. */
static struct descriptor table[DESCRIPTORS_MAX];

static int fail(int error)
{
    errno = error;
    return -1;
}

static bool fits(uintptr_t value)
{
    return value >= HANDLE_STEP && value / HANDLE_STEP < DESCRIPTORS_MAX;
}

struct descriptor *descriptor_state(int fd)
{
    return &table[fits((uintptr_t)fd) ? fd / HANDLE_STEP : 0];
}

HANDLE descriptor_handle(int fd)
{
    /* -1 would be the handle of this process. */
    if (fd < 0)
        return NULL;
    return fd <= STDERR_FILENO ? GetStdHandle(streams[fd]) : LongToHandle(fd);
}

int descriptor_adopt(HANDLE handle)
{
    if (handle == NULL || handle == INVALID_HANDLE_VALUE)
        return wide_fail();
    if (!fits((uintptr_t)handle)) {
        (void)CloseHandle(handle);
        return fail(EMFILE);
    }
    *descriptor_state(HandleToLong(handle)) = (struct descriptor){0};
    return HandleToLong(handle);
}

int descriptor_adopt_socket(SOCKET socket)
{
    if (socket == INVALID_SOCKET)
        return wide_fail();
    if (!fits(socket)) {
        (void)closesocket(socket);
        return fail(EMFILE);
    }
    *descriptor_state((int)socket) = (struct descriptor){.is_socket = true};
    return (int)socket;
}

int descriptor_adopt_copy(WSAPROTOCOL_INFOW *description)
{
    AUTO_CLOSE int fd = descriptor_adopt_socket(
        WSASocketW(FROM_PROTOCOL_INFO, FROM_PROTOCOL_INFO, FROM_PROTOCOL_INFO, description, 0,
                   WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT));

    return fd >= 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0 ? storage_take(&fd) : -1;
}

int close(int fd)
{
    if (!fits((uintptr_t)fd))
        return fd >= 0 && fd <= STDERR_FILENO ? _close(fd) : fail(EBADF);

    /* Windows drops the locks of a closed file only some time later. */
    if (descriptor_state(fd)->is_locked)
        (void)flock(fd, LOCK_UN);

    /* Once it is closed, another thread may be given the same value. */
    const struct descriptor old = *descriptor_state(fd);
    *descriptor_state(fd) = (struct descriptor){0};
    free(old.greeting);
    if (old.held_file != 0)
        (void)CloseHandle(descriptor_handle(old.held_file));
    if (old.is_socket)
        return closesocket((SOCKET)fd) == 0 ? 0 : wide_fail();
    return CloseHandle(descriptor_handle(fd)) ? 0 : wide_fail();
}

int dup(int fd)
{
    const struct descriptor *old = descriptor_state(fd);
    const HANDLE self = GetCurrentProcess();
    HANDLE copy;

    if (old->is_socket)
        return fail(ENOTSUP);
    if (!DuplicateHandle(self, descriptor_handle(fd), self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS))
        return wide_fail();

    const int made = descriptor_adopt(copy);
    if (made >= 0)
        *descriptor_state(made) =
            (struct descriptor){.is_nonblocking = old->is_nonblocking, .is_root = old->is_root};
    return made;
}

/* By way of the C library, so that stdio follows. */
int dup2(int fd, int stream)
{
    if (stream < 0 || stream > STDERR_FILENO)
        return fail(ENOTSUP);

    const int copy = dup(fd);
    const int held = copy >= 0 ? _open_osfhandle(copy, O_BINARY) : -1;
    if (held < 0) {
        if (copy >= 0)
            (void)close(copy);
        return -1;
    }
    const bool is_moved = held == stream || _dup2(held, stream) == 0;
    if (held != stream)
        (void)_close(held);
    if (!is_moved)
        return -1;
    return SetStdHandle(streams[stream], (HANDLE)_get_osfhandle(stream)) ? stream : wide_fail();
}

static int set_nonblocking(int fd, bool is_nonblocking)
{
    u_long value = is_nonblocking;

    if (!fits((uintptr_t)fd))
        return fail(ENOTSUP);
    if (descriptor_state(fd)->is_socket && ioctlsocket((SOCKET)fd, (long)FIONBIO, &value) != 0)
        return wide_fail();
    descriptor_state(fd)->is_nonblocking = is_nonblocking;
    return 0;
}

int fcntl(int fd, int command, ...)
{
    DWORD flags;
    va_list values;

    if (!GetHandleInformation(descriptor_handle(fd), &flags))
        return fail(EBADF);
    switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return dup(fd);
    case F_GETFD:
        return FD_CLOEXEC;
    case F_SETFD:
        return 0;
    case F_GETFL:
        return descriptor_state(fd)->is_nonblocking ? O_NONBLOCK : 0;
    case F_SETFL:
        va_start(values, command);
        flags = (DWORD)va_arg(values, int);
        va_end(values);
        return set_nonblocking(fd, (flags & O_NONBLOCK) != 0);
    default:
        return fail(EINVAL);
    }
}

/* What poll says of anything but a socket. */
static short readiness_of(int fd, short events)
{
    const HANDLE handle = descriptor_handle(fd);
    DWORD waiting = 1;

    if ((events & POLLOUT) != 0)
        return events;
    if (isatty(fd))
        waiting = WaitForSingleObject(handle, 0) == WAIT_OBJECT_0;
    else if (GetFileType(handle) == FILE_TYPE_PIPE &&
             !PeekNamedPipe(handle, NULL, 0, NULL, &waiting, NULL))
        return GetLastError() == ERROR_BROKEN_PIPE ? POLLHUP : events;
    return waiting > 0 ? events : 0;
}

/* Windows can wait for sockets, but not for a pipe. So with a pipe among them, this looks often. */
static int poll_once(struct pollfd *fds, nfds_t count, int wait_ms)
{
    WSAPOLLFD sockets[POLL_MAX];
    ULONG socket_count = 0;
    int ready = 0;

    for (size_t i = 0; i < count; i++) {
        fds[i].revents = 0;
        if (descriptor_state(fds[i].fd)->is_socket) {
            sockets[socket_count++] =
                (WSAPOLLFD){(SOCKET)fds[i].fd, (short)(fds[i].events & (POLLIN | POLLOUT)), 0};
        } else if (fds[i].fd >= 0) {
            fds[i].revents = readiness_of(fds[i].fd, (short)(fds[i].events & (POLLIN | POLLOUT)));
            ready += fds[i].revents != 0;
            wait_ms = wait_ms >= 0 && wait_ms < POLL_STEP_MS ? wait_ms : POLL_STEP_MS;
        }
    }
    wait_ms = ready > 0 ? 0 : wait_ms;
    if (socket_count == 0) {
        if (wait_ms != 0)
            Sleep((DWORD)wait_ms);
        return ready;
    }
    const int found = WSAPoll(sockets, socket_count, wait_ms);
    for (size_t i = 0, next = 0; i < count && found > 0; i++)
        if (descriptor_state(fds[i].fd)->is_socket)
            fds[i].revents = sockets[next++].revents;
    return found < 0 ? wide_fail() : ready + found;
}

int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    const int64_t deadline = clock_now_ms() + timeout_ms;

    if (count > POLL_MAX)
        return fail(EINVAL);
    for (int64_t left = timeout_ms;;) {
        const int ready = poll_once(fds, count, (int)left);
        if (ready != 0 || (timeout_ms >= 0 && (left = deadline - clock_now_ms()) <= 0))
            return ready;
    }
}

static DWORD at_most(size_t size)
{
    return size < TRANSFER_MAX ? (DWORD)size : TRANSFER_MAX;
}

static ssize_t read_handle(int fd, void *out, size_t size, OVERLAPPED *place)
{
    DWORD count;

    if (ReadFile(descriptor_handle(fd), out, at_most(size), &count, place))
        return count;
    return GetLastError() == ERROR_BROKEN_PIPE || GetLastError() == ERROR_HANDLE_EOF ? 0
                                                                                     : wide_fail();
}

static ssize_t write_handle(int fd, const void *bytes, size_t size, OVERLAPPED *place)
{
    DWORD count;

    if (!WriteFile(descriptor_handle(fd), bytes, at_most(size), &count, place))
        return wide_fail();
    return count;
}

ssize_t read(int fd, void *out, size_t size)
{
    if (descriptor_state(fd)->is_socket)
        return recv(fd, out, size, 0);
    if (descriptor_state(fd)->is_nonblocking && readiness_of(fd, POLLIN) == 0)
        return fail(EAGAIN);
    return read_handle(fd, out, size, NULL);
}

ssize_t write(int fd, const void *bytes, size_t size)
{
    if (descriptor_state(fd)->is_socket)
        return send(fd, bytes, size, 0);
    return isatty(fd) ? console_write_text(fd, (struct slice){bytes, size})
                      : write_handle(fd, bytes, size, NULL);
}

off_t lseek(int fd, off_t offset, int whence)
{
    LARGE_INTEGER place = {.QuadPart = offset};

    if (GetFileType(descriptor_handle(fd)) != FILE_TYPE_DISK)
        return fail(ESPIPE);
    return SetFilePointerEx(descriptor_handle(fd), place, &place, (DWORD)whence) ? place.QuadPart
                                                                                 : wide_fail();
}

static OVERLAPPED place_at(off_t offset)
{
    return (OVERLAPPED){.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
}

/* These two put back the file's position, which Windows moves. */

ssize_t pread(int fd, void *out, size_t size, off_t offset)
{
    OVERLAPPED place = place_at(offset);
    const off_t before = lseek(fd, 0, SEEK_CUR);
    const ssize_t count = before < 0 ? -1 : read_handle(fd, out, size, &place);

    return count < 0 || lseek(fd, before, SEEK_SET) < 0 ? -1 : count;
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    OVERLAPPED place = place_at(offset);
    const off_t before = lseek(fd, 0, SEEK_CUR);
    const ssize_t count = before < 0 ? -1 : write_handle(fd, bytes, size, &place);

    return count < 0 || lseek(fd, before, SEEK_SET) < 0 ? -1 : count;
}

int ftruncate(int fd, off_t size)
{
    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = size};

    return SetFileInformationByHandle(descriptor_handle(fd), FileEndOfFileInfo, &end, sizeof(end))
               ? 0
               : wide_fail();
}

int fsync(int fd)
{
    return FlushFileBuffers(descriptor_handle(fd)) ? 0 : wide_fail();
}
