/* macOS has a flag against links, but no descriptor that needs no permission on its file. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "policy/base/storage.h"
#include "policy/base/tree.h"

enum {
    FOLDER_FLAGS = O_SEARCH | O_NOFOLLOW_ANY | O_CLOEXEC
};

static const char *from_base(const char *path)
{
    path += strspn(path, "/");
    return path[0] == '\0' ? "." : path;
}

/* A sandbox can take every permission from a folder. It gets one back for as long as this takes. */
static int open_locked(int base, const char *path, mode_t mode)
{
    if (fchmodat(base, path, mode | S_IXUSR, AT_SYMLINK_NOFOLLOW_ANY) != 0) {
        errno = EACCES;
        return -1;
    }

    AUTO_CLOSE int fd = openat(base, path, FOLDER_FLAGS);
    return fd >= 0 && fchmod(fd, mode) == 0 ? storage_take(&fd) : -1;
}

static int open_without_links(int base, const char *path)
{
    const int folder = openat(base, path, FOLDER_FLAGS);
    const int error = errno;
    struct stat status;

    if (folder >= 0 || (error != ENOTDIR && error != EACCES))
        return folder;
    if (fstatat(base, path, &status, AT_SYMLINK_NOFOLLOW_ANY) != 0)
        return -1;
    if (S_ISREG(status.st_mode))
        return tree_open_file(base, path);
    if (S_ISDIR(status.st_mode) && (status.st_mode & S_IXUSR) == 0 && status.st_uid == geteuid())
        return open_locked(base, path, status.st_mode & ALLPERMS);
    errno = error;
    return -1;
}

int tree_open(int base, const char *path)
{
    return open_without_links(base, from_base(path));
}

int tree_open_host(const char *path)
{
    return open_without_links(AT_FDCWD, path);
}

int tree_open_file(int base, const char *path)
{
    return openat(base, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW_ANY | O_CLOEXEC);
}

bool tree_stat(int base, const char *path, struct stat *status)
{
    return fstatat(base, base == AT_FDCWD ? path : from_base(path), status,
                   AT_SYMLINK_NOFOLLOW_ANY) == 0;
}

bool tree_set_mode(int fd, mode_t mode)
{
    return fchmod(fd, mode) == 0;
}

bool tree_keeps_change_times(int fd)
{
    struct statfs status;

    return fstatfs(fd, &status) == 0 &&
           (strcmp(status.f_fstypename, "apfs") == 0 || strcmp(status.f_fstypename, "hfs") == 0);
}
