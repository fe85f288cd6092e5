#include "launcher/workspace/changes/walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "policy/base/list.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

enum {
    BLOCK_BYTES = 512
};

struct child {
    struct stamp stamp;
    uint64_t disk_bytes;
    size_t name; /* where it starts in the level's `names` */
    uint16_t mode;
};

/* A folder is read whole and closed, so that depth costs no descriptors. */
struct walk_level {
    struct buffer names;
    struct child *children;
    size_t count, capacity, next;
    size_t path_length;
};

static int compare_children(const void *left, const void *right, void *names)
{
    return strcmp((const char *)names + ((const struct child *)left)->name,
                  (const char *)names + ((const struct child *)right)->name);
}

static bool add_child(struct walk_level *level, int folder, const char *name)
{
    struct stat status;

    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return true;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT;
    if (node_mode(status.st_mode) == 0)
        return true;

    struct child *grown =
        list_grow(level->children, level->count, &level->capacity, sizeof(*grown));
    if (grown == NULL)
        return false;
    level->children = grown;
    grown[level->count++] =
        (struct child){stamp_of(&status), (uint64_t)status.st_blocks * BLOCK_BYTES,
                       level->names.length, node_mode(status.st_mode)};
    buffer_add(&level->names, (struct slice){name, strlen(name) + 1});
    return !level->names.failed;
}

static bool read_level(struct walk_level *level, int root, const char *path)
{
    AUTO_CLOSE int fd = tree_open_file(root, path[0] != '\0' ? path : ".");
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    const struct dirent *item;

    if (folder == NULL)
        return false;
    (void)storage_take(&fd);
    do {
        errno = 0;
        item = readdir(folder);
    } while (item != NULL && add_child(level, dirfd(folder), item->d_name));

    const int error = item != NULL && errno == 0 ? ENOMEM : errno;
    (void)closedir(folder);
    if (level->count > 1 && error == 0)
        qsort_r(level->children, level->count, sizeof(*level->children), compare_children,
                level->names.at);
    errno = error;
    return error == 0;
}

static void leave_level(struct walk *walk)
{
    const int error = errno;
    struct walk_level *level = &walk->levels[--walk->depth];

    buffer_free(&level->names);
    free(level->children);
    errno = error;
}

bool walk_enter(struct walk *walk, const char *path)
{
    const size_t length = strlen(path);
    struct walk_level *grown =
        list_grow(walk->levels, walk->depth, &walk->capacity, sizeof(*grown));

    if (grown != NULL)
        walk->levels = grown;
    if (grown == NULL || length > WALK_FOLDER_PATH_MAX) {
        errno = grown == NULL ? ENOMEM : ENAMETOOLONG;
        return false;
    }
    memmove(walk->path, path, length + 1);
    grown[walk->depth++] = (struct walk_level){.path_length = length};
    if (read_level(&grown[walk->depth - 1], walk->root, walk->path))
        return true;
    leave_level(walk);
    return false;
}

const struct node *walk_next(struct walk *walk)
{
    for (; walk->depth > 0; leave_level(walk)) {
        struct walk_level *level = &walk->levels[walk->depth - 1];
        if (level->next == level->count)
            continue;

        const struct child *child = &level->children[level->next++];
        size_t length = level->path_length;
        if (length > 0)
            walk->path[length++] = '/';
        (void)slice_copy(slice_of(level->names.at + child->name), walk->path + length,
                         sizeof(walk->path) - length);
        walk->node =
            (struct node){.original = child->stamp, .mode = child->mode, .path = walk->path};
        walk->disk_bytes = child->disk_bytes;
        return &walk->node;
    }
    return NULL;
}

bool walk_is_barred(int error)
{
    return error == EACCES || error == ENAMETOOLONG || error == ENOENT || error == ENOTDIR ||
           error == ELOOP;
}

void walk_free(struct walk *walk)
{
    while (walk->depth > 0)
        leave_level(walk);
    free(walk->levels);
    walk->levels = NULL;
    walk->capacity = 0;
}
