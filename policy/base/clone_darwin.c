#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/clonefile.h>
#include <time.h>
#include <unistd.h>

#include "policy/base/clone.h"

/* A clone also gets its source's flags, and one such as uchg would keep it from being removed. */
int clone_by_name(int from, const struct stat *status, int folder, const char *name, mode_t mode)
{
    const uint32_t harmless = UF_NODUMP | UF_COMPRESSED | UF_TRACKED | UF_HIDDEN;

    /* There is no reading the umask while threads run, so a clone never gains a permission. */
    if ((status->st_flags & ~harmless) != 0 ||
        fclonefileat(from, folder, name, CLONE_NOOWNERCOPY) != 0)
        return -1;

    const int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && fchmod(fd, mode & (status->st_mode | S_IRWXU)) == 0)
        return fd;
    if (fd >= 0)
        (void)close(fd);
    (void)unlinkat(folder, name, 0);
    return -1;
}

bool clone_shares_blocks(int from, int folder)
{
    (void)unlinkat(folder, CLONE_PROBE, 0);
    return fclonefileat(from, folder, CLONE_PROBE, CLONE_NOOWNERCOPY) == 0 &&
           unlinkat(folder, CLONE_PROBE, 0) == 0;
}

bool clone_rename_new(int folder, const char *from, const char *to)
{
    /* Network and FAT volumes lack the flag. */
    return renameatx_np(folder, from, folder, to, RENAME_EXCL) == 0 ||
           (errno == ENOTSUP && renameat(folder, from, folder, to) == 0);
}

bool clone_flush(int fd)
{
    const int error = fsync_volume_np(fd, SYNC_VOLUME_FULLSYNC | SYNC_VOLUME_WAIT);

    if (error > 0)
        errno = error;
    return error == 0;
}

long long clone_file_clock_ns(void)
{
    return (long long)clock_gettime_nsec_np(CLOCK_REALTIME);
}
