#include "policy/base/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/base/path.h"
#include "policy/base/storage.h"

enum {
    DEPTH_MAX = 64,
    REMOVE_PASSES_MAX = 4096,
    BLOCK_BYTES = 512,
};

bool tree_remove_empty(int folder, const char *name)
{
    struct stat status;

    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT;
    if (S_ISREG(status.st_mode) && status.st_size > 0) {
        errno = EEXIST;
        return false;
    }
    return unlinkat(folder, name, S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0) == 0 ||
           errno == ENOENT;
}

/* The suffix is random, or a sandbox could take every name that would be tried. */
bool tree_move_aside(int folder, const char *name, char aside[NAME_MAX + 1])
{
    struct stat status;
    uint64_t suffix;

    (void)snprintf(aside, NAME_MAX + 1, "%.200s.aside", name);
    if (fstatat(folder, aside, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        if (getentropy(&suffix, sizeof(suffix)) != 0)
            return false;
        (void)snprintf(aside, NAME_MAX + 1, "%.200s.aside-%016" PRIx64, name, suffix);
    }
    return renameat(folder, name, folder, aside) == 0;
}

static bool clear_away(int folder, const char *name)
{
    char aside[NAME_MAX + 1];

    return tree_remove_empty(folder, name) || tree_move_aside(folder, name, aside);
}

static void unlock(int fd, const struct stat *status)
{
    if (S_ISDIR(status->st_mode) && (status->st_mode & S_IRWXU) != S_IRWXU)
        (void)tree_set_mode(fd, (status->st_mode & ALLPERMS) | S_IRWXU);
}

void tree_unlock(int folder)
{
    struct stat status;

    if (fstat(folder, &status) == 0)
        unlock(folder, &status);
}

static bool make_file(int parent, const char *name)
{
    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    return fd >= 0;
}

static int make_name(int parent, const char *name, bool folder)
{
    AUTO_CLOSE int fd = tree_open(parent, name);
    struct stat status;

    if (fd >= 0 && fstat(fd, &status) != 0)
        return -1;
    if (fd >= 0)
        unlock(fd, &status);
    if (fd >= 0 || (errno != ENOENT && tree_stat(parent, name, &status))) {
        if (folder ? S_ISDIR(status.st_mode) : S_ISREG(status.st_mode))
            return storage_take(&fd);
        if (!clear_away(parent, name))
            return -1;
    }
    if (!(folder ? mkdirat(parent, name, 0700) == 0 : make_file(parent, name)) && errno != EEXIST)
        return -1;
    return tree_open(parent, name);
}

static int make_parent(int base, const char *path)
{
    AUTO_CLOSE int fd = fcntl(base, F_DUPFD_CLOEXEC, 0);
    struct slice rest = slice_of(path);
    struct slice word;
    char name[NAME_MAX + 1];

    while (fd >= 0 && slice_cut(&rest, '/', &word)) {
        if (word.length == 0)
            continue;
        if (!slice_copy(word, name, sizeof(name))) {
            errno = ENAMETOOLONG;
            return -1;
        }
        const int next = make_name(fd, name, true);
        storage_close(&fd);
        fd = next;
    }
    return storage_take(&fd);
}

int tree_make(int base, const char *path, bool folder)
{
    AUTO_CLOSE int parent = make_parent(base, path);

    return parent < 0 ? -1 : make_name(parent, path_name(path), folder);
}

bool tree_link(int base, const char *path, const char *target)
{
    AUTO_CLOSE int parent = make_parent(base, path);
    const char *name = path_name(path);
    char old[PATH_MAX];

    if (parent < 0)
        return false;
    if (symlinkat(target, parent, name) == 0)
        return true;

    const ssize_t length = readlinkat(parent, name, old, sizeof(old));
    if (length > 0 && slice_is((struct slice){old, (size_t)length}, target))
        return true;
    return clear_away(parent, name) && (symlinkat(target, parent, name) == 0 || errno == EEXIST);
}

bool tree_write(int base, const char *path, struct slice content, mode_t mode)
{
    AUTO_CLOSE int parent = make_parent(base, path);
    char draft[sizeof(".postern-2147483647")];

    if (parent < 0)
        return false;
    (void)snprintf(draft, sizeof(draft), ".postern-%d", (int)getpid());
    (void)unlinkat(parent, draft, 0);

    AUTO_CLOSE int fd = openat(parent, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return false;
    if (storage_write_fd(fd, content) && fchmod(fd, mode) == 0 &&
        renameat(parent, draft, parent, path_name(path)) == 0)
        return true;

    const int error = errno;
    (void)unlinkat(parent, draft, 0);
    errno = error;
    return false;
}

/* Holds a bounded number of folders open: what lies deeper is moved to the top for a later pass. */
struct removal {
    DIR *open[DEPTH_MAX];
    char names[DEPTH_MAX][NAME_MAX + 1]; /* the first is not used */
    size_t depth;
    uint64_t size;
    uint64_t steps; /* things removed or moved */
    int error;
};

static void remove_name(struct removal *removal, int folder, const char *name)
{
    char lifted[sizeof("deep-18446744073709551615")];
    struct stat status;
    bool done = tree_stat(path_is_absolute(name) ? AT_FDCWD : folder, name, &status);
    AUTO_CLOSE int fd = -1;

    if (done && S_ISDIR(status.st_mode)) {
        fd = path_is_absolute(name) ? tree_open_host(name) : tree_open(folder, name);
        done = fd >= 0;
    }
    if (fd >= 0)
        tree_unlock(fd);
    if (done && !S_ISDIR(status.st_mode)) {
        done = unlinkat(folder, name, 0) == 0;
        removal->size += done ? (uint64_t)status.st_blocks * BLOCK_BYTES : 0;
    } else if (done && removal->depth == DEPTH_MAX) {
        (void)snprintf(lifted, sizeof(lifted), "deep-%llu", (unsigned long long)status.st_ino);
        done = renameat(folder, name, dirfd(removal->open[0]), lifted) == 0;
    } else if (done) {
        AUTO_CLOSE int inner = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        removal->open[removal->depth] = inner < 0 ? NULL : fdopendir(inner);
        if (removal->open[removal->depth] != NULL) {
            (void)storage_take(&inner);
            (void)slice_copy(slice_of(name), removal->names[removal->depth++], NAME_MAX + 1);
            return;
        }
        done = false;
    }
    removal->steps += done;
    removal->error = done ? removal->error : errno;
}

static void remove_pass(struct removal *removal, int top, const char *name)
{
    remove_name(removal, top, name);
    while (removal->depth > 0) {
        DIR *folder = removal->open[removal->depth - 1];
        const struct dirent *item = readdir(folder);
        if (item != NULL) {
            if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
                remove_name(removal, dirfd(folder), item->d_name);
            continue;
        }
        (void)closedir(folder);
        removal->depth--;
        const int parent = removal->depth > 0 ? dirfd(removal->open[removal->depth - 1]) : top;
        if (unlinkat(parent, removal->depth > 0 ? removal->names[removal->depth] : name,
                     AT_REMOVEDIR) == 0)
            removal->steps++;
        else if (removal->error == 0)
            removal->error = errno;
    }
}

bool tree_remove(int folder, const char *name, uint64_t *size)
{
    struct removal removal = {.steps = 1};
    struct stat status;

    for (size_t pass = 0; fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0; pass++) {
        if (removal.steps == 0 || pass == REMOVE_PASSES_MAX) {
            errno = removal.error != 0 ? removal.error : ENOTEMPTY;
            return false;
        }
        removal.steps = 0;
        remove_pass(&removal, folder, name);
    }
    *size += removal.size;
    return errno == ENOENT;
}
