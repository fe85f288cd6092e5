/* Mounts guards over files, at launch and again when the host has replaced one. */
#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/files/mount.h"
#include "launcher/files/parts.h"
#include "launcher/files/tree.h"

/*
 * git diff dies on a tracked file that it cannot read, but takes a link in its stride. Where git
 * is writable it would commit that link, so there a failure is the better outcome.
 */
static const char *mask_for(const struct plan *plan, const struct entry *guard, mode_t type)
{
    const char *workspace = plan->policy->places.workspace;

    if (S_ISDIR(type))
        return MOUNT_EMPTY;
    if (workspace != NULL && path_within(guard->path, workspace) && !plan->git_writable &&
        plan->policy->sandbox.mode != MODE_NETWORK)
        return MOUNT_HIDDEN_LINK;
    return MOUNT_HIDDEN;
}

/* By its whole path, a file that was carried off in the private home would pass for missing. */
int cover_open(int root, const struct entry *entry)
{
    const struct entry *anchor = layout_anchor(entry);
    struct stat status;

    if (anchor == NULL || anchor->inode == 0)
        return tree_open(root, entry->path);

    AUTO_CLOSE int top = tree_open(root, anchor->path);
    if (top < 0 || fstat(top, &status) != 0 || status.st_dev != anchor->device ||
        status.st_ino != anchor->inode) {
        errno = ESTALE;
        return -1;
    }
    return tree_open(top, path_after(entry->path, anchor->path));
}

bool cover_apply(const struct plan *plan, int root, const struct entry *guard)
{
    AUTO_CLOSE int target = cover_open(root, guard);
    struct stat status;

    if (target < 0)
        return errno == ENOENT || errno == ENOTDIR ||
               (guard->type == 0 && (errno == ELOOP || errno == EACCES));
    if (guard->kind == ENTRY_PROTECT)
        return mount_bind(target, target, MOUNT_READ_ONLY | MOUNT_DEVICES);
    if (fstat(target, &status) != 0)
        return false;

    AUTO_CLOSE int mask = tree_open(root, mask_for(plan, guard, status.st_mode));
    return mount_bind(mask, target, MOUNT_READ_ONLY);
}

bool cover_can_slip(const struct entry *entry)
{
    return !entry->idle && (entry->kind == ENTRY_HIDE || entry->kind == ENTRY_PROTECT) &&
           entry_shows_host(entry->above);
}

/* A folder on the way that has been locked must not keep a slip from being seen. */
bool cover_has_slipped(int root, const struct entry *guard)
{
    if (!cover_can_slip(guard))
        return false;

    AUTO_CLOSE int fd = cover_open(root, guard);
    struct statx status;
    if (fd < 0)
        return errno != ENOENT && errno != ENOTDIR && errno != ELOOP &&
               (errno != EACCES || guard->type != 0);
    return statx(fd, "", AT_EMPTY_PATH, 0, &status) != 0 ||
           (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0;
}

/* The folders between a writable entry and what covers the host's files in it, each after those
 * above it. */
static void list_parents(const struct plan *plan, const struct entry *writable,
                         struct list *parents)
{
    for (const struct entry *entry = writable + 1; entry < plan->entries + plan->count; entry++) {
        if (entry->above != writable || entry->idle || entry->kind == ENTRY_BLOCK)
            continue;
        const char *relative = path_after(entry->path, writable->path);
        for (const char *slash = strchr(relative, '/'); slash != NULL;
             slash = strchr(slash + 1, '/')) {
            const size_t length = (size_t)(slash - relative);
            const char *last = parents->count > 0 ? parents->at[parents->count - 1] : "";
            if (strncmp(last, relative, length) != 0 ||
                (last[length] != '\0' && last[length] != '/'))
                list_add(parents, (struct slice){relative, length});
        }
    }
}

static bool pin_under(const struct plan *plan, const struct entry *writable, int root, int own)
{
    AUTO_LIST struct list parents = {0};
    char place[sizeof("pins/18446744073709551615")];

    list_parents(plan, writable, &parents);
    errno = ENOMEM;
    if (parents.count == 0 || parents.failed)
        return !parents.failed;
    (void)snprintf(place, sizeof(place), "pins/%zu", (size_t)(writable - plan->entries));

    AUTO_CLOSE int empty = tree_open(root, MOUNT_EMPTY);
    AUTO_CLOSE int source =
        writable->above == NULL ? tree_open(root, "/") : tree_open_host(writable->path);
    AUTO_CLOSE int target = tree_make(own, place, true);
    AUTO_CLOSE int copy = source < 0 ? -1 : mount_clone(source, MOUNT_READ_ONLY);
    if (!mount_attach(copy, target))
        return false;
    for (size_t i = parents.count; i-- > 0;) {
        AUTO_CLOSE int parent = tree_open(copy, parents.at[i]);
        if (!mount_bind(empty, parent, MOUNT_READ_ONLY) && errno != ENOENT && errno != EINVAL &&
            errno != ENOTDIR && errno != EACCES)
            return false;
    }
    return true;
}

/*
 * Renaming a parent would carry a guarded file out of the next run's rules. The kernel refuses to
 * rename a folder that is a mount point anywhere in the namespace, so each parent is made one in a
 * copy that is then covered. In the tree that is used, files still move freely between folders.
 */
bool cover_pin_parents(const struct plan *plan, int root, int own)
{
    for (const struct entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        if (entry->kind == ENTRY_WRITE && !entry->idle && !pin_under(plan, entry, root, own))
            return false;
    }

    AUTO_CLOSE int pins = tree_open(own, "pins");
    AUTO_CLOSE int empty = pins < 0 ? -1 : tree_open(root, MOUNT_EMPTY);
    return pins < 0 ? errno == ENOENT : mount_bind(empty, pins, MOUNT_READ_ONLY);
}

/* The covered copy is out of reach by now, so a new parent becomes a mount point in plain view. */
static bool pin_late(int root, const struct entry *guard)
{
    char parent[PATH_MAX];

    (void)slice_copy(slice_of(guard->path), parent, sizeof(parent));
    while (guard->above->kind == ENTRY_WRITE && path_up(parent) &&
           path_beneath(parent, guard->above->path)) {
        AUTO_CLOSE int fd = tree_open(root, parent);
        AUTO_CLOSE int above = fd < 0 ? -1 : openat(fd, "..", O_PATH | O_CLOEXEC);
        /* Removing a full folder fails either way, but as busy only if it is pinned. */
        if (above >= 0 && unlinkat(above, path_name(parent), AT_REMOVEDIR) != 0 &&
            errno == ENOTEMPTY && !mount_bind(fd, fd, MOUNT_DEVICES))
            return false;
    }
    return true;
}

static bool enter_and_cover(const struct plan *plan, int root, int mounts)
{
    AUTO_CLOSE int users = ioctl(mounts, NS_GET_USERNS);

    if (users < 0 || setns(users, CLONE_NEWUSER) != 0 || setns(mounts, CLONE_NEWNS) != 0)
        return false;
    for (const struct entry *guard = plan->entries; guard < plan->entries + plan->count; guard++) {
        if (cover_has_slipped(root, guard) &&
            !(cover_apply(plan, root, guard) && pin_late(root, guard)))
            return false;
    }
    return true;
}

/* The owner of a user namespace has every capability in it, so init need keep none for this. */
bool cover_again(const struct plan *plan, int root, int mounts)
{
    const pid_t child = fork();
    int status = 0;

    if (child == 0)
        _exit(enter_and_cover(plan, root, mounts) ? 0 : errno);
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) != child)
        return false;
    errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
    return errno == 0;
}
