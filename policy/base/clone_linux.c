#include "policy/base/clone.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "policy/base/storage.h"

/* Here clone_content shares the blocks. */
int clone_by_name(int from, const struct stat *status, int folder, const char *name, mode_t mode)
{
    (void)from;
    (void)status;
    (void)folder;
    (void)name;
    (void)mode;
    return -1;
}

bool clone_shares_blocks(int from, int folder)
{
    AUTO_CLOSE int to = openat(folder, CLONE_PROBE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    (void)unlinkat(folder, CLONE_PROBE, 0);
    return to >= 0 && ioctl(to, FICLONE, from) == 0;
}

bool clone_rename_new(int folder, const char *from, const char *to)
{
    /* NFS and some FUSE file systems lack the flag. */
    return renameat2(folder, from, folder, to, RENAME_NOREPLACE) == 0 ||
           (errno == EINVAL && renameat(folder, from, folder, to) == 0);
}

bool clone_flush(int fd)
{
    return syncfs(fd) == 0;
}

long long clone_file_clock_ns(void)
{
    struct timespec now = {0};

    (void)clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}
