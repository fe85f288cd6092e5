#include "launcher/workspace/changes/inventory.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "policy/base/path.h"
#include "policy/base/storage.h"

#define HEADING "postern files 1\n"

enum {
    STORED_BYTES = offsetof(struct node, path)
};

struct stamp stamp_of(const struct stat *status)
{
    return (struct stamp){status->st_ino,
                          status->st_ctim.tv_sec * INT64_C(1000000000) + status->st_ctim.tv_nsec,
                          (uint64_t)status->st_size};
}

bool stamp_matches(const struct stamp *one, const struct stamp *other)
{
    return one->ctime_ns != 0 && one->ctime_ns == other->ctime_ns && one->inode == other->inode &&
           one->size == other->size;
}

uint16_t node_mode(mode_t mode)
{
    if (S_ISLNK(mode))
        return S_IFLNK | ACCESSPERMS;
    return S_ISREG(mode) || S_ISDIR(mode) ? (uint16_t)(mode & (S_IFMT | ACCESSPERMS)) : 0;
}

static bool open_stream(struct inventory *inventory, int folder, const char *name, int flags)
{
    AUTO_CLOSE int fd = openat(folder, name, flags | O_CLOEXEC, 0600);

    inventory->folder = folder;
    inventory->file = fd < 0 ? NULL : fdopen(fd, flags == O_RDONLY ? "r" : "w");
    if (inventory->file != NULL)
        (void)storage_take(&fd);
    return inventory->file != NULL;
}

bool inventory_open(struct inventory *inventory, int folder, const char *name)
{
    char heading[sizeof(HEADING)] = "";

    if (!open_stream(inventory, folder, name, O_RDONLY))
        return false;
    if (fread(heading, strlen(HEADING), 1, inventory->file) != 1 || strcmp(heading, HEADING) != 0)
        inventory->error = EBADMSG;
    return inventory_is_sound(inventory);
}

/* The last node has no path, which tells a whole file from one that was cut short. */
const struct node *inventory_next(struct inventory *inventory)
{
    struct node *node = &inventory->node;

    if (inventory->file == NULL || inventory->error != 0)
        return NULL;
    if (fread(node, STORED_BYTES, 1, inventory->file) != 1 || node->length >= PATH_MAX ||
        fread(inventory->path, 1, node->length, inventory->file) != node->length) {
        inventory->error = EBADMSG;
        return NULL;
    }
    if (node->length == 0) {
        inventory_close(inventory);
        return NULL;
    }
    inventory->path[node->length] = '\0';
    node->path = inventory->path;
    return node;
}

bool inventory_is_sound(const struct inventory *inventory)
{
    if (inventory->error != 0)
        errno = inventory->error;
    return inventory->error == 0;
}

bool inventory_create(struct inventory *inventory, int folder, const char *name)
{
    (void)snprintf(inventory->path, sizeof(inventory->path), "%s.new", name);
    inventory->name = name;
    return open_stream(inventory, folder, inventory->path, O_WRONLY | O_CREAT | O_TRUNC) &&
           fputs(HEADING, inventory->file) >= 0;
}

void inventory_add(struct inventory *inventory, const struct node *node)
{
    struct node stored = *node;

    stored.length = (uint16_t)strlen(node->path);
    if (fwrite(&stored, STORED_BYTES, 1, inventory->file) != 1 ||
        fwrite(node->path, 1, stored.length, inventory->file) != stored.length)
        inventory->error = errno;
}

bool inventory_commit(struct inventory *inventory)
{
    inventory_add(inventory, &(struct node){.path = ""});
    return inventory_is_sound(inventory) && fflush(inventory->file) == 0 &&
           renameat(inventory->folder, inventory->path, inventory->folder, inventory->name) == 0;
}

void inventory_close(struct inventory *inventory)
{
    const int error = errno;

    if (inventory->file != NULL)
        (void)fclose(inventory->file);
    inventory->file = NULL;
    errno = error;
}

bool inventory_merge(int folder, const char *name, const char *updates)
{
    AUTO_INVENTORY struct inventory older = {0}, newer = {0}, merged = {0};

    if (!inventory_open(&older, folder, name) || !inventory_open(&newer, folder, updates) ||
        !inventory_create(&merged, folder, name))
        return false;

    const struct node *kept = inventory_next(&older);
    for (const struct node *update; (update = inventory_next(&newer)) != NULL;) {
        for (; kept != NULL && path_compare(kept->path, update->path) <= 0;
             kept = inventory_next(&older)) {
            if (strcmp(kept->path, update->path) != 0)
                inventory_add(&merged, kept);
        }
        if (update->mode != 0)
            inventory_add(&merged, update);
    }
    for (; kept != NULL; kept = inventory_next(&older))
        inventory_add(&merged, kept);
    return inventory_is_sound(&older) && inventory_is_sound(&newer) && inventory_commit(&merged) &&
           unlinkat(folder, updates, 0) == 0;
}
