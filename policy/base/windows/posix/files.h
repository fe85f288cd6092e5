/* What <dirent.h>, <fcntl.h>, <poll.h>, <sys/file.h>, <sys/stat.h> and <unistd.h> declare. */
#pragma once

#undef PATH_MAX
#define PATH_MAX 4096
#define NAME_MAX 765 /* 255 units of UTF-16 */
#define PIPE_BUF 4096

/* Descriptors. None is ever inherited unless posix_spawn is told to pass it on. */

#define close posix_close
#define dup posix_dup
#define dup2 posix_dup2
#define isatty posix_isatty
#define lseek posix_lseek
#define pollfd posix_pollfd
#define read posix_read
#define write posix_write
#define ftruncate posix_ftruncate

enum {
    F_DUPFD,
    F_DUPFD_CLOEXEC,
    F_GETFD,
    F_SETFD,
    F_GETFL,
    F_SETFL,
    FD_CLOEXEC = 1,
};

struct pollfd {
    int fd;
    short events, revents;
};
typedef size_t nfds_t;

int close(int fd);
int dup(int fd);
int dup2(int fd, int stream); /* only onto a standard stream */
int fcntl(int fd, int command, ...);
int isatty(int fd);
int poll(struct pollfd *fds, nfds_t count, int timeout_ms); /* only a socket can lack room */
ssize_t read(int fd, void *out, size_t size);
ssize_t write(int fd, const void *bytes, size_t size);
ssize_t pread(int fd, void *out, size_t size, off_t offset);
ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset);
off_t lseek(int fd, off_t offset, int whence);
int ftruncate(int fd, off_t size);
int fsync(int fd);

#define LOCK_SH 1
#define LOCK_EX 2
#define LOCK_NB 4
#define LOCK_UN 8
int flock(int fd, int operation);

/* Opening. "/dev/null" is NUL. */

#define open posix_open
#define O_NONBLOCK 0x100000
#define O_DIRECTORY 0x200000
#define O_NOFOLLOW 0x400000
#define O_PATH 0x800000
#define O_CLOEXEC 0x1000000
#define O_NOCTTY 0x2000000
#define AT_FDCWD (-100)
#define AT_SYMLINK_NOFOLLOW 0x100
#define AT_REMOVEDIR 0x200

int open(const char *path, int flags, ...);
int openat(int folder, const char *path, int flags, ...);
int mkostemp(char *pattern, int flags);
char *mkdtemp(char *pattern);

/*
 * Status. A symbolic link and a junction are both links. A mode with nothing for others stands for
 * an access list that names the user alone, and any other mode for the one that is inherited.
 */

#undef stat
#undef fstat
#define stat posix_stat
#define fstat posix_fstat
#define access posix_access
#define chmod posix_chmod

#define S_IFMT 0170000U
#define S_IFSOCK 0140000U
#define S_IFLNK 0120000U
#define S_IFREG 0100000U
#define S_IFBLK 0060000U
#define S_IFDIR 0040000U
#define S_IFCHR 0020000U
#define S_IFIFO 0010000U
#define S_ISSOCK(mode) (((mode)&S_IFMT) == S_IFSOCK)
#define S_ISLNK(mode) (((mode)&S_IFMT) == S_IFLNK)
#define S_ISREG(mode) (((mode)&S_IFMT) == S_IFREG)
#define S_ISDIR(mode) (((mode)&S_IFMT) == S_IFDIR)
#define S_ISCHR(mode) (((mode)&S_IFMT) == S_IFCHR)
#define S_ISFIFO(mode) (((mode)&S_IFMT) == S_IFIFO)
#define S_ISVTX 01000
#define S_IRWXU 0700
#define S_IRUSR 0400
#define S_IWUSR 0200
#define S_IXUSR 0100
#define S_IRWXG 0070
#define S_IWGRP 0020
#define S_IRWXO 0007
#define S_IWOTH 0002
#define ACCESSPERMS 0777
#define ALLPERMS 07777
#define DEFFILEMODE 0666
#define UTIME_OMIT ((1L << 30) - 2)

struct stat {
    dev_t st_dev;
    ino_t st_ino;
    mode_t st_mode;
    unsigned st_nlink;
    uid_t st_uid; /* that of geteuid for the user's own, 0 for the system's, or a third value */
    off_t st_size, st_blocks;
    struct timespec st_atim, st_mtim, st_ctim;
};

struct statvfs {
    uint64_t f_frsize, f_blocks, f_bavail;
    uint64_t f_files, f_favail; /* 0, for no limit */
};

int stat(const char *path, struct stat *status);
int lstat(const char *path, struct stat *status);
int fstat(int fd, struct stat *status);
int fstatat(int folder, const char *path, struct stat *status, int flags);
int fstatvfs(int fd, struct statvfs *disk);
int access(const char *path, int wanted);
int faccessat(int folder, const char *path, int wanted, int flags);
int chmod(const char *path, mode_t mode);
int fchmod(int fd, mode_t mode);
int fchmodat(int folder, const char *path, mode_t mode, int flags);

/* Only the mode that a call gives counts. */
#define umask posix_umask
static inline mode_t umask(mode_t mask)
{
    (void)mask;
    return 0;
}

int futimens(int fd, const struct timespec times[2]);
int utimensat(int folder, const char *path, const struct timespec times[2], int flags);

/* Names. */

#define chdir posix_chdir
#define getcwd posix_getcwd
#define mkdir posix_mkdir
#define rename posix_rename
#define rmdir posix_rmdir
#define unlink posix_unlink

int chdir(const char *path);
char *getcwd(char *out, size_t size);
char *realpath(const char *path, char out[PATH_MAX]);
int mkdir(const char *path, mode_t mode);
int mkdirat(int folder, const char *path, mode_t mode);
int mknodat(int folder, const char *path, mode_t mode, dev_t device); /* only an empty file */
int rename(const char *from, const char *to);
int renameat(int from_folder, const char *from, int to_folder, const char *to);
int rmdir(const char *path);
int unlink(const char *path);
int unlinkat(int folder, const char *path, int flags);
int symlinkat(const char *target, int folder, const char *path);
ssize_t readlink(const char *path, char *out, size_t size);
ssize_t readlinkat(int folder, const char *path, char *out, size_t size);

/* Folders. "/" holds the drives. */

#define IFTODT(mode) (((mode)&S_IFMT) >> 12)
#define DT_UNKNOWN 0
#define DT_DIR IFTODT(S_IFDIR)
#define DT_REG IFTODT(S_IFREG)
#define DT_LNK IFTODT(S_IFLNK)

typedef struct open_folder DIR;
struct dirent {
    unsigned char d_type;
    char d_name[NAME_MAX + 1];
};

DIR *opendir(const char *path);
DIR *fdopendir(int fd);
struct dirent *readdir(DIR *folder);
int dirfd(DIR *folder);
int closedir(DIR *folder);
