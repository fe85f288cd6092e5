/* The entries of a folder: listing, renaming and removing them, and reading links. */
#include <winioctl.h>

#include "policy/base/naming.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/file.h"
#include "policy/base/windows/wide.h"

enum {
    LISTING_BYTES = 32768,
    /* Since Windows 10 1809, NTFS can remove or replace a file that is open, as Unix does. */
    CLASS_REMOVE_AT_ONCE = 21,
    CLASS_RENAME_AT_ONCE = 22,
    REMOVE_AT_ONCE = 0x13, /* delete, with POSIX semantics, even if read-only */
    REPLACE_AT_ONCE = 0x43,
    RENAME_TRIES = 50,
    RENAME_PAUSE_MS = 10,
    LINK_IS_RELATIVE = 1,
};

struct open_folder {
    int fd;
    DWORD drives; /* for "/": those still to be listed */
    bool has_started;
    const FILE_ID_BOTH_DIR_INFO *next;
    struct dirent entry;
    _Alignas(FILE_ID_BOTH_DIR_INFO) char listing[LISTING_BYTES];
};

static int fail(int error)
{
    errno = error;
    return -1;
}

DIR *fdopendir(int fd)
{
    DIR *folder = calloc(1, sizeof(*folder));

    if (folder != NULL) {
        folder->fd = fd;
        folder->drives = descriptor_state(fd)->is_root ? GetLogicalDrives() : 0;
    }
    return folder;
}

DIR *opendir(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY);
    DIR *folder = fd >= 0 ? fdopendir(fd) : NULL;

    if (folder != NULL)
        (void)storage_take(&fd);
    return folder;
}

static struct dirent *next_drive(DIR *folder)
{
    if (folder->drives == 0)
        return NULL;
    folder->entry = (struct dirent){DT_DIR, {(char)('A' + __builtin_ctz(folder->drives)), ':'}};
    folder->drives &= folder->drives - 1;
    return &folder->entry;
}

static bool read_listing(DIR *folder)
{
    const FILE_INFO_BY_HANDLE_CLASS kind =
        folder->has_started ? FileIdBothDirectoryInfo : FileIdBothDirectoryRestartInfo;

    folder->has_started = true;
    if (GetFileInformationByHandleEx(descriptor_handle(folder->fd), kind, folder->listing,
                                     sizeof(folder->listing))) {
        folder->next = (const void *)folder->listing;
        return true;
    }
    if (GetLastError() != ERROR_NO_MORE_FILES && GetLastError() != ERROR_FILE_NOT_FOUND)
        (void)wide_fail();
    return false;
}

struct dirent *readdir(DIR *folder)
{
    if (descriptor_state(folder->fd)->is_root)
        return next_drive(folder);
    if (folder->next == NULL && !read_listing(folder))
        return NULL;

    const FILE_ID_BOTH_DIR_INFO *item = folder->next;
    folder->next = item->NextEntryOffset > 0
                       ? (const void *)((const char *)item + item->NextEntryOffset)
                       : NULL;
    /* A reparse point has its tag in the place of the size of extended attributes. */
    if (file_is_link(item->FileAttributes, item->EaSize))
        folder->entry.d_type = item->EaSize == IO_REPARSE_TAG_SYMLINK ? DT_LNK : DT_UNKNOWN;
    else
        folder->entry.d_type =
            (item->FileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? DT_DIR : DT_REG;
    return wide_to_text(item->FileName, item->FileNameLength / sizeof(wchar_t),
                        folder->entry.d_name, sizeof(folder->entry.d_name))
               ? &folder->entry
               : NULL;
}

int dirfd(DIR *folder)
{
    return folder->fd;
}

int closedir(DIR *folder)
{
    const int result = close(folder->fd);

    free(folder);
    return result;
}

static int open_entry(int folder, const char *path, ACCESS_MASK rights)
{
    return file_open(
        folder, path,
        (struct file_request){.rights = rights, .disposition = FILE_OPEN, .opens_link = true});
}

static bool change(int fd, int kind, void *value, size_t size)
{
    return SetFileInformationByHandle(descriptor_handle(fd), (FILE_INFO_BY_HANDLE_CLASS)kind, value,
                                      (DWORD)size) ||
           wide_fail() == 0;
}

/* After a change that FAT, or an older Windows, does not know. */
static bool was_unknown(void)
{
    return errno == EINVAL || errno == ENOTSUP || errno == ENOSYS;
}

int unlinkat(int folder, const char *path, int flags)
{
    AUTO_CLOSE int fd = open_entry(folder, path, DELETE);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0)
        return -1;
    if (S_ISDIR(status.st_mode) != ((flags & AT_REMOVEDIR) != 0))
        return fail(S_ISDIR(status.st_mode) ? EISDIR : ENOTDIR);
    return change(fd, CLASS_REMOVE_AT_ONCE, &(DWORD){REMOVE_AT_ONCE}, sizeof(DWORD)) ||
                   (was_unknown() &&
                    change(fd, FileDispositionInfo, &(BOOLEAN){TRUE}, sizeof(BOOLEAN)))
               ? 0
               : -1;
}

int unlink(const char *path)
{
    return unlinkat(AT_FDCWD, path, 0);
}

int rmdir(const char *path)
{
    return unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
}

static bool rename_open(int fd, const wchar_t *to, bool replaces)
{
    struct {
        DWORD flags; /* in the older call, only whether it replaces */
        HANDLE folder;
        DWORD length;
        wchar_t name[PATH_MAX];
    } target = {.flags = REPLACE_AT_ONCE, .length = (DWORD)(wcslen(to) * sizeof(wchar_t))};

    memcpy(target.name, to, target.length);
    if (replaces && change(fd, CLASS_RENAME_AT_ONCE, &target, sizeof(target)))
        return true;
    target.flags = replaces;
    return (!replaces || was_unknown()) && change(fd, FileRenameInfo, &target, sizeof(target));
}

/* A virus scanner or an editor may hold either file for a moment, in a way that bars this. */
bool file_rename(int from_folder, const char *from, int to_folder, const char *to, bool replaces)
{
    char above[PATH_MAX], whole[PATH_MAX];
    wchar_t wide[PATH_MAX];

    if (to_folder != AT_FDCWD && !path_is_absolute(to)) {
        if (!file_path(to_folder, above) || !path_join(whole, above, to))
            return false;
        to = whole;
    }
    if (!wide_from_path(to, wide))
        return false;
    for (size_t tries = 1;; tries++) {
        AUTO_CLOSE int fd = open_entry(from_folder, from, DELETE);
        if (fd >= 0 && rename_open(fd, wide, replaces))
            return true;
        if (tries == RENAME_TRIES || (errno != EBUSY && errno != EACCES))
            return false;
        Sleep(RENAME_PAUSE_MS);
    }
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    return file_rename(from_folder, from, to_folder, to, true) ? 0 : -1;
}

int rename(const char *from, const char *to)
{
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

/* Only an administrator or a developer's machine may make one. */
int symlinkat(const char *target, int folder, const char *path)
{
    (void)target;
    (void)folder;
    (void)path;
    return fail(ENOSYS);
}

/* What FSCTL_GET_REPARSE_POINT gives for a link. A junction's names start at `flags`. */
struct link_data {
    DWORD tag;
    WORD length, reserved;
    WORD target_offset, target_length, shown_offset, shown_length;
    DWORD flags;
    char names[MAXIMUM_REPARSE_DATA_BUFFER_SIZE];
};

static bool decode_link(const struct link_data *link, size_t size, char out[PATH_MAX])
{
    const bool is_junction = link->tag == IO_REPARSE_TAG_MOUNT_POINT;
    const size_t start = link->target_offset + (is_junction ? offsetof(struct link_data, flags)
                                                            : offsetof(struct link_data, names));
    const wchar_t *target = (const void *)((const char *)link + start);
    const size_t count = link->target_length / sizeof(wchar_t);

    errno = EINVAL;
    if ((!is_junction && link->tag != IO_REPARSE_TAG_SYMLINK) || start + link->target_length > size)
        return false;
    if (is_junction || (link->flags & LINK_IS_RELATIVE) == 0)
        return wide_to_path(target, count, out);
    if (!wide_to_text(target, count, out, PATH_MAX))
        return false;
    naming_use_slashes(out);
    /* It would start at the link's own drive. */
    errno = ENOTSUP;
    return out[0] != '/';
}

ssize_t readlinkat(int folder, const char *path, char *out, size_t size)
{
    AUTO_CLOSE int fd = open_entry(folder, path, 0);
    struct link_data link;
    char target[PATH_MAX];
    struct stat status;
    DWORD length;

    if (fd < 0 || fstat(fd, &status) != 0)
        return -1;
    if (!S_ISLNK(status.st_mode))
        return fail(EINVAL);
    if (!DeviceIoControl(descriptor_handle(fd), FSCTL_GET_REPARSE_POINT, NULL, 0, &link,
                         sizeof(link), &length, NULL))
        return wide_fail();
    /* A junction may name its volume by an identifier, and not by a drive's letter. */
    if (!decode_link(&link, length, target) &&
        (link.tag != IO_REPARSE_TAG_MOUNT_POINT || !file_junction_target(fd, target)))
        return -1;
    size = strnlen(target, size);
    memcpy(out, target, size);
    return (ssize_t)size;
}

ssize_t readlink(const char *path, char *out, size_t size)
{
    return readlinkat(AT_FDCWD, path, out, size);
}

char *realpath(const char *path, char out[PATH_MAX])
{
    AUTO_ROUTE struct route route = {0};
    char current[PATH_MAX] = "/";

    if ((naming_drive_length(path) == 0 && getcwd(current, sizeof(current)) == NULL) ||
        !path_resolve(current, path, &route))
        return NULL;
    errno = route.refused ? EACCES : ENOENT;
    return route.type != 0 && slice_copy(slice_of(route.real), out, PATH_MAX) ? out : NULL;
}

/* Windows keeps the current folder as it was typed: through links, in short names, in any case. */
char *getcwd(char *out, size_t size)
{
    wchar_t wide[PATH_MAX];
    char typed[PATH_MAX];
    const DWORD count = GetCurrentDirectoryW(PATH_MAX, wide);

    errno = count == 0 ? wide_errno(GetLastError()) : ENAMETOOLONG;
    if (count == 0 || count >= PATH_MAX || !wide_to_path(wide, count, typed))
        return NULL;

    AUTO_ROUTE struct route route = {0};
    if (!path_resolve("/", typed, &route))
        return NULL;
    errno = ERANGE;
    return slice_copy(slice_of(route.real), out, size) ? out : NULL;
}

int chdir(const char *path)
{
    wchar_t wide[PATH_MAX];

    if (!wide_from_plain_path(path, wide))
        return -1;
    return SetCurrentDirectoryW(wide) ? 0 : wide_fail();
}
