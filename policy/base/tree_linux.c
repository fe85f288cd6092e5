/* Opens a path without following any link on the way, which each system does differently. */
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "policy/base/storage.h"
#include "policy/base/tree.h"

static int open_without_links(int base, const char *path)
{
    const struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                                 .resolve = RESOLVE_NO_SYMLINKS};

    return (int)syscall(SYS_openat2, base, path, &how, sizeof(how));
}

int tree_open(int base, const char *path)
{
    path += strspn(path, "/");
    return open_without_links(base, path[0] == '\0' ? "." : path);
}

int tree_open_host(const char *path)
{
    return open_without_links(AT_FDCWD, path);
}

int tree_open_file(int base, const char *path)
{
    const struct open_how how = {.flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
                                 .resolve = RESOLVE_NO_SYMLINKS};

    return (int)syscall(SYS_openat2, base, path, &how, sizeof(how));
}

bool tree_stat(int base, const char *path, struct stat *status)
{
    AUTO_CLOSE int fd = base == AT_FDCWD ? tree_open_host(path) : tree_open(base, path);

    return fd >= 0 && fstat(fd, status) == 0;
}

/* chmod has no flag against links, but the descriptor's entry in /proc names just one file. */
bool tree_set_mode(int fd, mode_t mode)
{
    char path[sizeof("/proc/self/fd/-2147483648")];

    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return chmod(path, mode) == 0;
}

bool tree_keeps_change_times(int fd)
{
    enum {
        ZFS_MAGIC = 0x2fc12fc1
    };
    static const uint32_t kinds[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC,
                                     ZFS_MAGIC};
    struct statfs status;

    if (fstatfs(fd, &status) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if ((uint32_t)status.f_type == kinds[i])
            return true;
    }
    return false;
}
