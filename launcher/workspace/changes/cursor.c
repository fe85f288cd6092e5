#include "launcher/workspace/changes/cursor.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "policy/base/clone.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

enum {
    COMPARE_STEP = 32768
};

struct place cursor_find(struct cursor *cursor, const char *path)
{
    const char *name = path_name(path);
    const size_t length = name > path ? (size_t)(name - path) - 1 : 0;

    if (cursor->folder < 0 || length != cursor->length || memcmp(path, cursor->path, length) != 0) {
        cursor_close(cursor);
        cursor->length = length;
        errno = ENAMETOOLONG;
        if (slice_copy((struct slice){path, length}, cursor->path, sizeof(cursor->path)))
            cursor->folder = tree_open(cursor->root, cursor->path);
    }
    return (struct place){cursor->folder, name};
}

struct place cursor_make(struct cursor *cursor, const char *path, mode_t folder_mode)
{
    const struct place found = cursor_find(cursor, path);
    char above[PATH_MAX];

    if (found.folder >= 0 || errno != ENOENT)
        return found;
    for (const char *end = strchr(path, '/'); end != NULL; end = strchr(end + 1, '/')) {
        (void)slice_copy((struct slice){path, (size_t)(end - path)}, above, sizeof(above));
        const struct place next = cursor_find(cursor, above);
        if (next.folder < 0 ||
            (mkdirat(next.folder, next.name, folder_mode) != 0 && errno != EEXIST))
            return found;
    }
    return cursor_find(cursor, path);
}

void cursor_close(struct cursor *cursor)
{
    storage_close(&cursor->folder);
}

bool place_look(struct place place, struct node *node)
{
    struct stat status;

    node->mode = 0;
    node->original = (struct stamp){0};
    if (place.folder < 0 || fstatat(place.folder, place.name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    node->mode = node_mode(status.st_mode);
    node->original = stamp_of(&status);
    return true;
}

int place_open(struct place place, struct stat *status)
{
    AUTO_CLOSE int fd = place.folder < 0
                            ? -1
                            : openat(place.folder, place.name,
                                     O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd < 0 || fstat(fd, status) != 0)
        return -1;
    if (S_ISREG(status->st_mode))
        return storage_take(&fd);
    errno = EINVAL;
    return -1;
}

bool place_read(struct place place, size_t most, struct buffer *content)
{
    struct stat status;
    AUTO_CLOSE int fd = place_open(place, &status);

    return fd >= 0 && storage_read_fd(fd, most, content);
}

static bool read_link(struct place place, char target[PATH_MAX])
{
    const ssize_t length =
        place.folder < 0 ? -1 : readlinkat(place.folder, place.name, target, PATH_MAX - 1);

    if (length >= 0)
        target[length] = '\0';
    return length >= 0;
}

bool place_same(struct place one, struct place other, uint16_t mode)
{
    char left[COMPARE_STEP] UNZEROED, right[COMPARE_STEP] UNZEROED;
    struct stat first, second;

    if (S_ISLNK(mode))
        return read_link(one, left) && read_link(other, right) && strcmp(left, right) == 0;

    AUTO_CLOSE int left_fd = place_open(one, &first);
    AUTO_CLOSE int right_fd = left_fd < 0 ? -1 : place_open(other, &second);
    if (right_fd < 0 || first.st_size != second.st_size)
        return false;
    for (off_t at = 0; at < first.st_size;) {
        const ssize_t got = pread(left_fd, left, sizeof(left), at);
        if (got <= 0 || pread(right_fd, right, (size_t)got, at) != got ||
            memcmp(left, right, (size_t)got) != 0)
            return false;
        at += got;
    }
    return true;
}

static bool copy_link(struct place from, struct place to, struct node *stamps)
{
    char target[PATH_MAX] UNZEROED;
    struct node source, made;

    if (!place_look(from, &source) || !read_link(from, target) ||
        symlinkat(target, to.folder, to.name) != 0 || !place_look(to, &made))
        return false;
    stamps->original = source.original;
    stamps->copy = made.original;
    return true;
}

bool place_copy(struct place from, struct place to, uint16_t mode, enum place_time time,
                struct node *stamps)
{
    struct stat source, made;

    if (from.folder < 0 || to.folder < 0)
        return false;
    if (S_ISLNK(mode))
        return copy_link(from, to, stamps);

    AUTO_CLOSE int in = place_open(from, &source);
    if (in < 0)
        return false;

    AUTO_CLOSE int out =
        time == TIME_KEPT ? clone_by_name(in, &source, to.folder, to.name, mode & ACCESSPERMS) : -1;
    const bool is_filled = out >= 0;
    if (!is_filled)
        out =
            openat(to.folder, to.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & ACCESSPERMS);
    if (out < 0)
        return false;
    /* A network file system may report a full disk only when the file is closed. */
    if ((is_filled || clone_content(in, &source, out)) &&
        (time == TIME_NOW ||
         futimens(out, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, source.st_mtim}) == 0) &&
        fstat(out, &made) == 0 && close(storage_take(&out)) == 0) {
        stamps->original = stamp_of(&source);
        stamps->copy = stamp_of(&made);
        return true;
    }

    const int error = errno;
    (void)unlinkat(to.folder, to.name, 0);
    errno = error;
    return false;
}

bool place_keep(struct place from, struct cursor *to, const char *path, uint16_t mode,
                struct node *stamps)
{
    /* It lies beside the tree, where no path of the workspace can have its name. */
    const struct place unfinished = {to->root, "../unfinished"};
    const struct place place = from.folder < 0 ? from : cursor_make(to, path, S_IRWXU);

    if (place.folder < 0)
        return false;
    (void)unlinkat(unfinished.folder, unfinished.name, 0);
    return place_copy(from, unfinished, (mode & S_IFMT) | S_IRUSR | S_IWUSR, TIME_KEPT, stamps) &&
           renameat(unfinished.folder, unfinished.name, place.folder, place.name) == 0;
}
