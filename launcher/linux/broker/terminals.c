/*
 * Opens the slave of a terminal whose master the command holds. Landlock could allow only all of
 * /dev/pts, and with it the user's other terminals.
 */
#include <errno.h>
#include <fcntl.h>

#include "launcher/linux/broker/handlers.h"
#include "launcher/linux/process/procfs.h"
#include "policy/base/storage.h"

/*
 * A terminal's number counts only in its own devpts. That of a master from another, such as a
 * chroot's, would name someone else's terminal in /dev/pts.
 */
static bool came_from_ptmx(const struct buffer *master)
{
    AUTO_CLOSE int fd = open("/dev/ptmx", O_PATH | O_CLOEXEC);
    AUTO_BUFFER struct buffer ptmx = {0};

    return fd >= 0 && procfs_describe(0, fd, &ptmx) &&
           procfs_number(master, "mnt_id:") == procfs_number(&ptmx, "mnt_id:") &&
           procfs_number(master, "ino:") == procfs_number(&ptmx, "ino:");
}

/* The number in /dev/pts of the master that the call names, or -1. */
static long long terminal_number(const struct call *call)
{
    AUTO_BUFFER struct buffer master = {0};

    if (!procfs_describe(call->thread, call_int(call, 0), &master) || !came_from_ptmx(&master))
        return -1;
    return procfs_number(&master, "tty-index:");
}

int broker_open_terminal(struct broker *broker, const struct call *call)
{
    const int flags = call_int(call, 2);
    const long long number = terminal_number(call);
    AUTO_BUFFER struct buffer path = {0};
    int given;

    (void)broker;
    if (number < 0)
        return ENOTTY;
    buffer_printf(&path, "/dev/pts/%lld", number);
    AUTO_CLOSE int slave =
        open(buffer_text(&path), (flags & (O_ACCMODE | O_NONBLOCK)) | O_NOCTTY | O_CLOEXEC);
    if (slave < 0)
        return errno;
    /* No other master can get the number while the slave is open. */
    if (terminal_number(call) != number)
        return EIO;
    return call_give(call, slave, flags & O_CLOEXEC, &given);
}
