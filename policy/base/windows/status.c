/* A file's status, permissions and times. */
#include <aclapi.h>

#include "policy/base/storage.h"
#include "policy/base/windows/account.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/file.h"
#include "policy/base/windows/wide.h"

#define TICKS_TO_1970 INT64_C(116444736000000000)

enum {
    TICKS_PER_SECOND = 10000000,
    NS_PER_TICK = 100,
    BLOCK_BYTES = 512,
    SECURITY_BYTES = 4096,
    OTHERS = 0077,
};

static struct timespec from_ticks(LARGE_INTEGER time)
{
    const int64_t ticks = time.QuadPart > TICKS_TO_1970 ? time.QuadPart - TICKS_TO_1970 : 0;

    return (struct timespec){ticks / TICKS_PER_SECOND,
                             (long)(ticks % TICKS_PER_SECOND) * NS_PER_TICK};
}

/* Zero leaves a time as it is. */
static LARGE_INTEGER to_ticks(struct timespec time)
{
    const int64_t ticks =
        TICKS_TO_1970 + time.tv_sec * TICKS_PER_SECOND + time.tv_nsec / NS_PER_TICK;

    return (LARGE_INTEGER){.QuadPart = time.tv_nsec == UTIME_OMIT ? 0 : ticks};
}

/* Where these cannot be read, it counts as another user's file that others may read. */
static void add_security(HANDLE handle, struct stat *status)
{
    _Alignas(void *) char security[SECURITY_BYTES];
    SECURITY_DESCRIPTOR_CONTROL control = 0;
    PSID owner = NULL;
    BOOL is_default;
    DWORD unused;

    if (GetKernelObjectSecurity(handle, OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
                                security, sizeof(security), &unused)) {
        (void)GetSecurityDescriptorOwner(security, &owner, &is_default);
        (void)GetSecurityDescriptorControl(security, &control, &unused);
    }
    status->st_uid = account_of(owner);
    if ((control & SE_DACL_PROTECTED) != 0)
        status->st_mode &= ~(mode_t)OTHERS;
}

static int describe_file(HANDLE handle, struct stat *status)
{
    BY_HANDLE_FILE_INFORMATION file;
    FILE_ATTRIBUTE_TAG_INFO kind = {0};
    FILE_BASIC_INFO times;

    if (!GetFileInformationByHandle(handle, &file) ||
        !GetFileInformationByHandleEx(handle, FileBasicInfo, &times, sizeof(times)) ||
        ((file.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 &&
         !GetFileInformationByHandleEx(handle, FileAttributeTagInfo, &kind, sizeof(kind))))
        return wide_fail();

    const off_t size = (off_t)file.nFileSizeHigh << 32 | file.nFileSizeLow;
    *status = (struct stat){
        .st_dev = file.dwVolumeSerialNumber,
        .st_ino = (ino_t)file.nFileIndexHigh << 32 | file.nFileIndexLow,
        .st_mode = S_IFREG | 0644,
        .st_nlink = file.nNumberOfLinks,
        .st_size = size,
        .st_blocks = (size + BLOCK_BYTES - 1) / BLOCK_BYTES,
        .st_atim = from_ticks(times.LastAccessTime),
        .st_mtim = from_ticks(times.LastWriteTime),
        /* FAT keeps no time of change. */
        .st_ctim =
            from_ticks(times.ChangeTime.QuadPart != 0 ? times.ChangeTime : times.LastWriteTime),
    };
    if (file_is_link(kind.FileAttributes, kind.ReparseTag))
        status->st_mode = S_IFLNK | 0777;
    else if ((file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0)
        status->st_mode = S_IFDIR | 0755;
    add_security(handle, status);
    return 0;
}

int fstat(int fd, struct stat *status)
{
    const struct descriptor *state = descriptor_state(fd);

    *status = (struct stat){.st_mode = state->is_root ? S_IFDIR | 0555 : S_IFSOCK};
    if (state->is_root || state->is_socket)
        return 0;
    switch (GetFileType(descriptor_handle(fd))) {
    case FILE_TYPE_DISK:
        /* A standard stream may come with no right but to write. */
        status->st_mode = S_IFREG;
        return describe_file(descriptor_handle(fd), status) == 0 || fd <= STDERR_FILENO ? 0 : -1;
    case FILE_TYPE_CHAR:
        status->st_mode = S_IFCHR | 0666;
        return 0;
    case FILE_TYPE_PIPE:
        status->st_mode = S_IFIFO | 0600;
        return 0;
    default:
        errno = EBADF;
        return -1;
    }
}

static int open_for(ACCESS_MASK rights, int folder, const char *path, int flags)
{
    return file_open(folder, path,
                     (struct file_request){.rights = rights,
                                           .disposition = FILE_OPEN,
                                           .opens_link = (flags & AT_SYMLINK_NOFOLLOW) != 0});
}

int fstatat(int folder, const char *path, struct stat *status, int flags)
{
    AUTO_CLOSE int fd = open_for(READ_CONTROL, folder, path, flags);

    /* Whoever may list a folder may see the attributes of all that is in it. */
    if (fd < 0 && errno == EACCES)
        fd = open_for(0, folder, path, flags);
    return fd < 0 ? -1 : fstat(fd, status);
}

int stat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, path, status, 0);
}

int lstat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

int fstatvfs(int fd, struct statvfs *disk)
{
    char path[PATH_MAX];
    wchar_t wide[PATH_MAX];
    ULARGE_INTEGER available, total;

    if (!file_path(fd, path) || !wide_from_path(path, wide))
        return -1;
    if (!GetDiskFreeSpaceExW(wide, &available, &total, NULL))
        return wide_fail();
    *disk =
        (struct statvfs){.f_frsize = 1, .f_blocks = total.QuadPart, .f_bavail = available.QuadPart};
    return 0;
}

int faccessat(int folder, const char *path, int wanted, int flags)
{
    const ACCESS_MASK rights = ((wanted & R_OK) != 0 ? FILE_READ_DATA : 0U) |
                               ((wanted & W_OK) != 0 ? FILE_WRITE_DATA : 0U) |
                               ((wanted & X_OK) != 0 ? FILE_EXECUTE : 0U);
    AUTO_CLOSE int fd = open_for(rights, folder, path, flags);

    if (fd >= 0 && descriptor_state(fd)->is_root && (wanted & W_OK) != 0) {
        errno = EROFS;
        return -1;
    }
    /* That it is in use is found only after the right to it. */
    return fd >= 0 || errno == EBUSY ? 0 : -1;
}

int access(const char *path, int wanted)
{
    return faccessat(AT_FDCWD, path, wanted, 0);
}

/* Changes a file's access list only between the two that a mode can stand for. */
int fchmod(int fd, mode_t mode)
{
    const bool is_private = (mode & OTHERS) == 0;
    struct stat status;
    ACL empty, *list = &empty;
    BOOL unused;

    if (fstat(fd, &status) != 0)
        return -1;
    if (is_private == ((status.st_mode & OTHERS) == 0))
        return 0;

    AUTO_CLOSE int same = file_reopen(fd, READ_CONTROL | WRITE_DAC, FILE_OPEN_REPARSE_POINT);
    if (same < 0 || account_private() == NULL)
        return -1;
    if (is_private ? !GetSecurityDescriptorDacl(account_private(), &unused, &list, &unused)
                   : !InitializeAcl(&empty, sizeof(empty), ACL_REVISION))
        return wide_fail();

    const SECURITY_INFORMATION inheritance =
        is_private ? PROTECTED_DACL_SECURITY_INFORMATION : UNPROTECTED_DACL_SECURITY_INFORMATION;
    errno = wide_errno(SetSecurityInfo(descriptor_handle(same), SE_FILE_OBJECT,
                                       DACL_SECURITY_INFORMATION | inheritance, NULL, NULL, list,
                                       NULL));
    return errno == 0 ? 0 : -1;
}

int fchmodat(int folder, const char *path, mode_t mode, int flags)
{
    AUTO_CLOSE int fd = open_for(READ_CONTROL, folder, path, flags);

    return fd < 0 ? -1 : fchmod(fd, mode);
}

int chmod(const char *path, mode_t mode)
{
    return fchmodat(AT_FDCWD, path, mode, 0);
}

int futimens(int fd, const struct timespec times[2])
{
    struct timespec now;
    FILE_BASIC_INFO basic = {0};

    if (clock_gettime(CLOCK_REALTIME, &now) != 0)
        return -1;
    basic.LastAccessTime = to_ticks(times != NULL ? times[0] : now);
    basic.LastWriteTime = to_ticks(times != NULL ? times[1] : now);
    return SetFileInformationByHandle(descriptor_handle(fd), FileBasicInfo, &basic, sizeof(basic))
               ? 0
               : wide_fail();
}

int utimensat(int folder, const char *path, const struct timespec times[2], int flags)
{
    AUTO_CLOSE int fd = open_for(FILE_WRITE_ATTRIBUTES, folder, path, flags);

    return fd < 0 ? -1 : futimens(fd, times);
}
