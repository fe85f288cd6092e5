#include "launcher/terminal/device.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/storage.h"

/* How long a terminal may accept nothing, as after Ctrl-S, before a write is given up. */
enum {
    STALL_MS = 10000
};

bool device_open(struct device *device, int stream)
{
    /* Opened afresh, since O_NONBLOCK on the inherited descriptor would affect its other users. */
    const int flags = O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
    char name[PATH_MAX];

    *device = (struct device){.fd = -1};
    if (stream < 0 || tcgetsid(stream) == getsid(0))
        device->fd = open("/dev/tty", flags);
    if (device->fd < 0 && stream >= 0 && ttyname_r(stream, name, sizeof(name)) == 0)
        device->fd = open(name, flags);
    if (device->fd < 0 && stream >= 0)
        device->fd = fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return device->fd >= 0;
}

bool device_in_foreground(const struct device *device)
{
    const pid_t group = tcgetpgrp(device->fd);

    /* A terminal that is not the controlling one has no background. */
    return group < 0 ? errno == ENOTTY : group == getpgrp();
}

bool device_is_free(const struct device *device)
{
    struct termios modes;

    return device_in_foreground(device) && tcgetattr(device->fd, &modes) == 0 &&
           (modes.c_lflag & (ICANON | ECHO)) == (ICANON | ECHO);
}

bool device_make_raw(struct device *device)
{
    if (!device->is_raw) {
        if (tcgetattr(device->fd, &device->saved) != 0)
            return false;
        device->raw = device->saved;
        cfmakeraw(&device->raw);
    }
    device->is_raw = tcsetattr(device->fd, TCSANOW, &device->raw) == 0;
    return device->is_raw;
}

void device_restore(struct device *device)
{
    struct termios now;

    /* If another program has changed the modes since, they are left as it set them. */
    if (device->is_raw && device_in_foreground(device) && tcgetattr(device->fd, &now) == 0 &&
        now.c_lflag == device->raw.c_lflag) {
        (void)tcflush(device->fd, TCIFLUSH);
        (void)tcsetattr(device->fd, TCSANOW, &device->saved);
    }
    device->is_raw = false;
}

static bool reports(const struct device *device, short condition)
{
    const int state = fd_poll_terminal(device->fd, 0);

    return state > 0 && (state & condition) != 0;
}

bool device_has_hung_up(const struct device *device)
{
    return reports(device, POLLHUP);
}

bool device_has_room(const struct device *device)
{
    return reports(device, POLLOUT);
}

bool device_write(const struct device *device, struct slice bytes)
{
    const int stall_ms = (int)clock_limit("TERMINAL", STALL_MS);

    while (bytes.length > 0) {
        const ssize_t written = write(device->fd, bytes.at, bytes.length);
        if (written >= 0)
            bytes = slice_skip(bytes, (size_t)written);
        else if (errno != EINTR && (errno != EAGAIN || fd_poll_terminal(device->fd, stall_ms) == 0))
            return false;
    }
    return true;
}

void device_close(struct device *device)
{
    device_restore(device);
    storage_close(&device->fd);
}
