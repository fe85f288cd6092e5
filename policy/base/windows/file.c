#include "policy/base/windows/file.h"

#include "policy/base/naming.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/windows/account.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/wide.h"

#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)
#define STATUS_FILE_IS_A_DIRECTORY ((NTSTATUS)0xC00000BA)

enum {
    RANDOM_LETTERS = 6,
    RANDOM_TRIES = 100,
    OTHERS = 0077,
};

static int fail(int error)
{
    errno = error;
    return -1;
}

int file_fail(NTSTATUS status)
{
    return fail(status == STATUS_FILE_IS_A_DIRECTORY ? EISDIR
                                                     : wide_errno(RtlNtStatusToDosError(status)));
}

/* Other reparse points, such as OneDrive's, stand for the file's own content. */
bool file_is_link(DWORD attributes, DWORD tag)
{
    return (attributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 && IsReparseTagNameSurrogate(tag);
}

bool file_path(int fd, char out[PATH_MAX])
{
    wchar_t wide[PATH_MAX];

    if (descriptor_state(fd)->is_root)
        return slice_copy(slice_of("/"), out, PATH_MAX);

    const DWORD count = GetFinalPathNameByHandleW(descriptor_handle(fd), wide, PATH_MAX, 0);
    errno = count == 0 ? wide_errno(GetLastError()) : ENAMETOOLONG;
    return count > 0 && count < PATH_MAX && wide_to_path(wide, count, out);
}

/* Any handle serves, as only its flag is looked at. */
static int open_root(void)
{
    const int fd = descriptor_adopt(CreateEventW(NULL, FALSE, FALSE, NULL));

    if (fd >= 0)
        descriptor_state(fd)->is_root = true;
    return fd;
}

/* The kernel takes a name from a folder literally, so it has to be free of "." and "..". */
static bool name_from_folder(const char *path, wchar_t out[PATH_MAX])
{
    char names[PATH_MAX] = "";
    struct slice name;

    for (struct slice rest = slice_of(path); rest.length > 0;) {
        const size_t used = strlen(names);
        (void)slice_cut(&rest, '/', &name);
        if (name.length == 0 || slice_is(name, "."))
            continue;
        errno = ENOENT;
        if (slice_is(name, "..") || slice_has(name, ':') || slice_has(name, '\\'))
            return false;
        errno = ENAMETOOLONG;
        if (used + name.length + 1 >= PATH_MAX)
            return false;
        (void)snprintf(names + used, PATH_MAX - used, "%s%.*s", used > 0 ? "\\" : "",
                       SLICE_ARGS(name));
    }
    return wide_from_text(names, out, PATH_MAX);
}

static bool name_for_kernel(int folder, const char *path, wchar_t out[PATH_MAX], HANDLE *start)
{
    char above[PATH_MAX], whole[PATH_MAX];

    *start = NULL;
    if (strcmp(path, "/dev/null") == 0)
        return wide_from_text("\\??\\NUL", out, PATH_MAX);
    if (folder != AT_FDCWD && !path_is_absolute(path)) {
        if (!descriptor_state(folder)->is_root && strcmp(path, "..") != 0) {
            *start = descriptor_handle(folder);
            errno = EBADF;
            return *start != NULL && name_from_folder(path, out);
        }
        if (!file_path(folder, above) || !path_join(whole, above, path))
            return false;
        path = whole;
    }
    if (!wide_from_path(path, out))
        return false;
    out[1] = L'?'; /* the kernel's spelling of \\?\ */
    return true;
}

static int create(OBJECT_ATTRIBUTES *what, struct file_request request)
{
    IO_STATUS_BLOCK result;
    HANDLE handle;
    const NTSTATUS status =
        NtCreateFile(&handle, request.rights | FILE_READ_ATTRIBUTES | SYNCHRONIZE, what, &result,
                     NULL, FILE_ATTRIBUTE_NORMAL, SHARE_ALL, request.disposition,
                     request.options | FILE_SYNCHRONOUS_IO_NONALERT, NULL, 0);

    return NT_SUCCESS(status) ? descriptor_adopt(handle) : file_fail(status);
}

static FILE_ATTRIBUTE_TAG_INFO kind_of(int fd)
{
    FILE_ATTRIBUTE_TAG_INFO kind = {0};

    /* Only a device, or a file system that has no links, fails. */
    (void)GetFileInformationByHandleEx(descriptor_handle(fd), FileAttributeTagInfo, &kind,
                                       sizeof(kind));
    return kind;
}

int file_reopen(int fd, ACCESS_MASK rights, ULONG options)
{
    UNICODE_STRING same = {0};
    OBJECT_ATTRIBUTES what = {
        .Length = sizeof(what), .RootDirectory = descriptor_handle(fd), .ObjectName = &same};

    return create(&what, (struct file_request){
                             .rights = rights, .disposition = FILE_OPEN, .options = options});
}

bool file_junction_target(int fd, char out[PATH_MAX])
{
    char own[PATH_MAX];
    AUTO_CLOSE int target = file_path(fd, own) ? open(own, O_PATH) : -1;

    return target >= 0 && file_path(target, out);
}

/* A volume whose only place is this folder is mounted by a junction that leads to its own path. */
static bool is_mounted_volume(int fd, DWORD tag)
{
    char own[PATH_MAX], target[PATH_MAX];

    return tag == IO_REPARSE_TAG_MOUNT_POINT && file_path(fd, own) &&
           file_junction_target(fd, target) && strcmp(own, target) == 0;
}

/* Only a link is wanted as itself. Any other reparse point has to act, or the content is wrong. */
static int settle_reparse_point(int fd, struct file_request request)
{
    const FILE_ATTRIBUTE_TAG_INFO kind = kind_of(fd);

    if ((kind.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) == 0 ||
        (file_is_link(kind.FileAttributes, kind.ReparseTag) &&
         !is_mounted_volume(fd, kind.ReparseTag)))
        return fd;

    const int again =
        file_reopen(fd, request.rights, request.options & ~(ULONG)FILE_OPEN_REPARSE_POINT);
    /* The alias of a program from the Store, for one, can be opened in no other way. */
    if (again < 0 && (request.rights & (FILE_READ_DATA | FILE_APPEND_DATA)) == 0)
        return fd;
    storage_close(&fd);
    return again;
}

int file_open(int folder, const char *path, struct file_request request)
{
    wchar_t wide[PATH_MAX];
    UNICODE_STRING name;
    OBJECT_ATTRIBUTES what = {
        .Length = sizeof(what), .ObjectName = &name, .Attributes = OBJ_CASE_INSENSITIVE};

    if (path[0] == '\0')
        return fail(ENOENT);
    if (strcmp(path, "/") == 0 || (descriptor_state(folder)->is_root && strcmp(path, ".") == 0))
        return request.disposition == FILE_OPEN ? open_root() : fail(EEXIST);
    if (!name_for_kernel(folder, path, wide, &what.RootDirectory) ||
        (request.is_private && (what.SecurityDescriptor = account_private()) == NULL))
        return -1;
    RtlInitUnicodeString(&name, wide);
    request.options |= request.opens_link ? FILE_OPEN_REPARSE_POINT : 0;

    const int fd = create(&what, request);
    return fd >= 0 && request.opens_link ? settle_reparse_point(fd, request) : fd;
}

static struct file_request request_for(int flags, mode_t mode)
{
    struct file_request request = {.rights = READ_CONTROL,
                                   .disposition = FILE_OPEN,
                                   .is_private = (flags & O_CREAT) != 0 && (mode & OTHERS) == 0,
                                   .opens_link = (flags & (O_NOFOLLOW | O_EXCL)) != 0};

    if ((flags & (O_PATH | O_WRONLY)) == 0)
        request.rights |= FILE_GENERIC_READ;
    /* A handle that can only append writes at the end, whatever others do meanwhile. */
    if ((flags & (O_WRONLY | O_RDWR)) != 0) {
        request.rights |= FILE_GENERIC_WRITE & ~((flags & O_APPEND) != 0 ? FILE_WRITE_DATA : 0U);
        request.options |= FILE_NON_DIRECTORY_FILE;
    }
    if ((flags & O_CREAT) != 0) {
        request.disposition = (flags & O_EXCL) != 0 ? FILE_CREATE : FILE_OPEN_IF;
        request.options |= FILE_NON_DIRECTORY_FILE;
    }
    return request;
}

static int open_with_mode(int folder, const char *path, int flags, mode_t mode)
{
    struct file_request request = request_for(flags, mode);
    AUTO_CLOSE int fd = file_open(folder, path, request);

    if (fd < 0 || descriptor_state(fd)->is_root)
        return storage_take(&fd);

    const FILE_ATTRIBUTE_TAG_INFO kind = kind_of(fd);
    const bool is_link = request.opens_link && file_is_link(kind.FileAttributes, kind.ReparseTag);
    if (is_link && (flags & (O_PATH | O_DIRECTORY)) != O_PATH)
        return fail(ELOOP);
    if ((flags & O_DIRECTORY) != 0 && (kind.FileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0)
        return fail(ENOTDIR);
    if ((flags & O_TRUNC) != 0 && GetFileType(descriptor_handle(fd)) == FILE_TYPE_DISK &&
        ftruncate(fd, 0) != 0)
        return -1;
    return storage_take(&fd);
}

int openat(int folder, const char *path, int flags, ...)
{
    va_list values;

    va_start(values, flags);
    const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(values, mode_t) : 0;
    va_end(values);
    return open_with_mode(folder, path, flags, mode);
}

int open(const char *path, int flags, ...)
{
    va_list values;

    va_start(values, flags);
    const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(values, mode_t) : 0;
    va_end(values);
    return open_with_mode(AT_FDCWD, path, flags, mode);
}

int mkdirat(int folder, const char *path, mode_t mode)
{
    struct stat status;
    AUTO_CLOSE int fd = file_open(folder, path,
                                  (struct file_request){.disposition = FILE_CREATE,
                                                        .options = FILE_DIRECTORY_FILE,
                                                        .is_private = (mode & OTHERS) == 0});

    /* Windows says of a drive's root only that access is denied. */
    if (fd < 0 && errno == EACCES)
        return fail(fstatat(folder, path, &status, 0) == 0 ? EEXIST : EACCES);
    return fd < 0 ? -1 : 0;
}

int mkdir(const char *path, mode_t mode)
{
    return mkdirat(AT_FDCWD, path, mode);
}

int mknodat(int folder, const char *path, mode_t mode, dev_t device)
{
    (void)device;
    if (!S_ISREG(mode))
        return fail(ENOSYS);

    AUTO_CLOSE int fd = open_with_mode(folder, path, O_WRONLY | O_CREAT | O_EXCL, mode);
    return fd < 0 ? -1 : 0;
}

static bool choose_letters(char *pattern)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz234567";
    uint8_t random[RANDOM_LETTERS];
    const size_t length = strlen(pattern);

    errno = EINVAL;
    if (length < RANDOM_LETTERS || getentropy(random, sizeof(random)) != 0)
        return false;
    for (size_t i = 0; i < RANDOM_LETTERS; i++)
        pattern[length - 1 - i] = letters[random[i] % strlen(letters)];
    return true;
}

int mkostemp(char *pattern, int flags)
{
    for (size_t i = 0; i < RANDOM_TRIES && choose_letters(pattern); i++) {
        const int fd = open(pattern, flags | O_RDWR | O_CREAT | O_EXCL, 0600);
        if (fd >= 0 || errno != EEXIST)
            return fd;
    }
    return -1;
}

char *mkdtemp(char *pattern)
{
    for (size_t i = 0; i < RANDOM_TRIES && choose_letters(pattern); i++) {
        if (mkdir(pattern, 0700) == 0)
            return pattern;
        if (errno != EEXIST)
            break;
    }
    return NULL;
}
