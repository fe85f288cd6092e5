#include "policy/base/storage.h"

#include "policy/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/base/fd.h"

enum {
    READ_STEP = 4096,
    LINKS_MAX = 40
};

void storage_close(int *fd)
{
    const int saved = errno;

    if (*fd >= 0)
        (void)close(*fd);
    *fd = -1;
    errno = saved;
}

void storage_close_others(const int *kept, size_t count)
{
    for (int first = STDERR_FILENO + 1;;) {
        int next = INT_MAX;

        for (size_t i = 0; i < count; i++)
            if (kept[i] >= first && kept[i] < next)
                next = kept[i];
        fd_close_span(first, next - 1);
        if (next == INT_MAX)
            return;
        first = next + 1;
    }
}

int storage_take(int *fd)
{
    const int taken = *fd;

    *fd = -1;
    return taken;
}

bool storage_read_fd(int fd, size_t most, struct buffer *out)
{
    const size_t start = out->length;

    while (out->length - start <= most) {
        if (!buffer_reserve(out, READ_STEP)) {
            errno = ENOMEM;
            return false;
        }
        const ssize_t got = read(fd, out->at + out->length, out->capacity - out->length - 1);
        if (got == 0)
            return true;
        if (got < 0 && errno != EINTR)
            return false;
        if (got > 0) {
            out->length += (size_t)got;
            out->at[out->length] = '\0';
        }
    }
    errno = EFBIG;
    return false;
}

bool storage_read(const char *path, size_t most, struct buffer *out, struct fault *fault)
{
    AUTO_CLOSE int fd = -1;
    struct stat status;

    /* A sandbox may have chosen the path, and merely opening a device can act on it. */
    if (stat(path, &status) != 0)
        return fault_errno(fault, "cannot read %s", path);
    if (S_ISREG(status.st_mode)) {
        /* It may have become a FIFO since, which without O_NONBLOCK would wait for a writer. */
        fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        if (fd < 0 || fstat(fd, &status) != 0)
            return fault_errno(fault, "cannot read %s", path);
    }
    if (!S_ISREG(status.st_mode)) {
        errno = EINVAL;
        return fault_set(fault, "cannot read %s: it is not a regular file", path);
    }
    if (storage_read_fd(fd, most, out))
        return true;
    if (errno == EFBIG)
        return fault_set(fault, "cannot read %s: it is larger than %zu bytes", path, most);
    return fault_errno(fault, "cannot read %s", path);
}

bool storage_write_fd(int fd, struct slice bytes)
{
    while (bytes.length > 0) {
        const ssize_t written = write(fd, bytes.at, bytes.length);
        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0)
            bytes = slice_skip(bytes, (size_t)written);
    }
    return true;
}

/* Follows links in the last component. Unlike realpath, accepts one whose target is missing. */
static bool follow_links(const char *path, struct buffer *real)
{
    char target[PATH_MAX];

    buffer_add_text(real, path);
    for (size_t links = 0; links < LINKS_MAX && !real->failed; links++) {
        const ssize_t length = readlink(real->at, target, sizeof(target));
        if (length < 0)
            return errno == EINVAL || errno == ENOENT;

        const char *slash = strrchr(real->at, '/');
        const bool relative = !path_is_absolute(target) && slash != NULL;
        buffer_truncate(real, relative ? (size_t)(slash - real->at) + 1 : 0);
        buffer_add(real, (struct slice){target, (size_t)length});
    }
    errno = real->failed ? ENOMEM : ELOOP;
    return false;
}

bool storage_replace_nofollow(const char *path, struct slice content, mode_t mode,
                              struct fault *fault)
{
    AUTO_BUFFER struct buffer draft = {0};
    struct stat old;

    if (lstat(path, &old) == 0) {
        if (!S_ISREG(old.st_mode))
            return fault_set(fault, "cannot write %s: it is %s", path,
                             S_ISLNK(old.st_mode) ? "a symbolic link" : "not a regular file");
        mode = old.st_mode & 0777;
    }
    buffer_printf(&draft, "%s.XXXXXX", path);
    if (draft.failed)
        return fault_memory(fault);

    AUTO_CLOSE int fd = mkostemp(draft.at, O_CLOEXEC);
    if (fd < 0)
        return fault_errno(fault, "cannot write %s", path);
    if (fchmod(fd, mode) == 0 && storage_write_fd(fd, content) && fsync(fd) == 0 &&
        rename(draft.at, path) == 0)
        return true;

    const int error = errno;
    (void)unlink(draft.at);
    errno = error;
    return fault_errno(fault, "cannot write %s", path);
}

bool storage_replace(const char *path, struct slice content, mode_t mode, struct fault *fault)
{
    AUTO_BUFFER struct buffer real = {0};

    if (!follow_links(path, &real))
        return fault_errno(fault, "cannot write %s", path);
    return storage_replace_nofollow(real.at, content, mode, fault);
}

bool storage_make_folder(const char *path, struct fault *fault)
{
    char partial[PATH_MAX];
    struct stat status;

    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) || fault_set(fault, "%s is not a folder: move it", path);
    if (path[0] == '\0' || !slice_copy(slice_of(path), partial, sizeof(partial)))
        return fault_set(fault, "cannot make a folder: its name is empty or too long");
    for (char *end = partial + 1;; end++) {
        const char kept = *end;
        if (kept != '/' && kept != '\0')
            continue;
        *end = '\0';
        if (mkdir(partial, 0700) != 0 && errno != EEXIST)
            return fault_errno(fault, "cannot make the folder %s", partial);
        if (kept == '\0')
            return true;
        *end = kept;
    }
}
