/*
 * What musl and glibc before 2.36 lack. The build includes this before every source, and configure
 * defines the LACKS_ names. With a newer glibc it is empty.
 */
#pragma once

#ifdef LACKS_ACCESSPERMS
#define ACCESSPERMS 0777
#define ALLPERMS 07777
#define DEFFILEMODE 0666
#endif

#ifdef LACKS_MOUNT_ATTR_RDONLY
/* The C library's header has to come first. */
#include <sys/mount.h>

#include <fcntl.h>
#include <linux/mount.h>
#ifndef AT_RECURSIVE
#define AT_RECURSIVE 0x8000
#endif
#endif

#if defined(LACKS_STATX) || defined(LACKS_RENAMEAT2) || defined(LACKS_GETDENTS64)
#include <sys/syscall.h>
#include <unistd.h>
#endif

#ifdef LACKS_STATX
#include <linux/stat.h>
#define statx(...) ((int)syscall(SYS_statx, __VA_ARGS__))
#endif

#ifdef LACKS_RENAMEAT2
#define renameat2(...) ((int)syscall(SYS_renameat2, __VA_ARGS__))
#endif

#ifdef LACKS_GETDENTS64
#define getdents64(...) syscall(SYS_getdents64, __VA_ARGS__)
#endif

#include <features.h>
#ifndef __GLIBC__
/* musl takes an ioctl's request as an int, and its CMSG_NXTHDR mixes signs. */
#pragma GCC diagnostic ignored "-Wsign-conversion"
#pragma GCC diagnostic ignored "-Woverflow"
#endif

#if defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 32
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* That glibc refuses AT_SYMLINK_NOFOLLOW for every file, and not only for a link. */
static inline int compat_fchmodat(int folder, const char *name, mode_t mode, int flags)
{
    char path[sizeof("/proc/self/fd/-2147483648")];
    struct stat status;
    int result = -1;

    if (flags != AT_SYMLINK_NOFOLLOW)
        return fchmodat(folder, name, mode, flags);

    const int fd = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return -1;
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    errno = EOPNOTSUPP;
    if (fstat(fd, &status) == 0 && !S_ISLNK(status.st_mode))
        result = chmod(path, mode);
    (void)close(fd);
    return result;
}
#define fchmodat(...) compat_fchmodat(__VA_ARGS__)
#endif
