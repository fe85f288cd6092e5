/* Mounts guards over the host's files, and keeps the folders above them from being renamed. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "launcher/linux/files/internal.h"
#include "launcher/linux/files/mount.h"
#include "policy/base/tree.h"

#define PINS "pins"

const struct entry *guards_base(const struct files *files, const struct entry *entry)
{
    for (entry = entry->above; entry != NULL && access_shows_host(entry->access);
         entry = entry->above) {
        if (*files_folder(files, entry) >= 0)
            return entry;
    }
    return NULL;
}

int guards_open(const struct files *files, const struct entry *base, const struct entry *entry)
{
    errno = ENOENT;
    return base == NULL
               ? -1
               : tree_open(*files_folder(files, base), path_after(entry->path, base->path));
}

static bool is_mount_point(int fd)
{
    struct statx status;

    return statx(fd, "", AT_EMPTY_PATH, 0, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

/* After a failure: whether nothing is at that path now. The host may just have replaced it. */
static bool is_missing(void)
{
    return errno == ENOENT || errno == ENOTDIR;
}

/*
 * git diff dies on a tracked file that it cannot read, but takes a link in its stride. Where git
 * is writable it would commit that link, so there a failure is the better outcome.
 */
static const char *mask_for(const struct view *view, const struct entry *guard, mode_t type)
{
    const char *workspace = view->policy->places.workspace;

    if (S_ISDIR(type))
        return MOUNT_EMPTY;
    if (workspace != NULL && path_within(guard->path, workspace) && !view->git_writable &&
        view->policy->sandbox.mode != MODE_NETWORK)
        return MOUNT_HIDDEN_LINK;
    return MOUNT_HIDDEN;
}

/* Each entry that needs one has a place among the pins, under its number. */
static void name_copy(const struct files *files, const struct entry *entry, char name[NAME_MAX])
{
    (void)snprintf(name, NAME_MAX, "%td", entry - files->view->entries);
}

int guards_make_place(struct files *files, const struct entry *entry, bool folder)
{
    char name[NAME_MAX];

    name_copy(files, entry, name);
    if (files->pins < 0)
        files->pins = tree_make(files->own, PINS, true);
    return files->pins < 0 ? -1 : tree_make(files->pins, name, folder);
}

/* The host's files are out of reach by the time that a guard is renewed. */
bool guards_keep_source(struct files *files, const struct entry *entry)
{
    AUTO_CLOSE int place = guards_make_place(files, entry, entry->type == S_IFDIR);
    char name[NAME_MAX];

    name_copy(files, entry, name);
    if (entry->access == ACCESS_REPLACE_BY_LINK)
        return place >= 0 && tree_link(files->pins, name, entry->source);

    AUTO_CLOSE int source = tree_open_host(entry->source);
    return mount_bind(source, place,
                      entry->access == ACCESS_REPLACE ? MOUNT_READ_ONLY : MOUNT_WRITABLE);
}

/* -1 if the host now has a folder where the source is a file, or the other way round. */
static int open_source(const struct files *files, const struct entry *entry, mode_t type)
{
    char name[NAME_MAX];

    name_copy(files, entry, name);
    return S_ISDIR(type) == (entry->type == S_IFDIR) ? tree_open(files->pins, name) : -1;
}

bool guards_apply(const struct files *files, const struct entry *base, const struct entry *guard,
                  bool unless_there)
{
    AUTO_CLOSE int target = guards_open(files, base, guard);
    struct stat status;

    /* A link on the way leads to a path that has its own entry, or that the survey never saw. */
    if (target < 0)
        return is_missing() || (errno == ELOOP && (unless_there || guard->type == 0)) ||
               (errno == EACCES && guard->type == 0);
    if (unless_there && is_mount_point(target))
        return true;
    if (fstat(target, &status) != 0 || (unless_there && !guards_pin_parents(files, guard)))
        return false;
    if (guard->access == ACCESS_PROTECT)
        return mount_bind(target, target, MOUNT_READ_ONLY | MOUNT_DEVICES) || is_missing();

    AUTO_CLOSE int source =
        access_replaces(guard->access) ? open_source(files, guard, status.st_mode) : -1;
    if (source >= 0 && mount_bind(source, target, MOUNT_WRITABLE))
        return true;

    AUTO_CLOSE int mask =
        tree_open(files->own, path_name(mask_for(files->view, guard, status.st_mode)));
    return mask >= 0 && (mount_bind(mask, target, MOUNT_READ_ONLY) || is_missing());
}

/*
 * Renaming a parent would carry a guarded file out of the next run's rules. The kernel refuses to
 * rename a folder that is a mount point anywhere in the namespace, so each parent is made one in a
 * second copy of the writable folder. In the copy that is used, files still move freely between
 * folders. The second copies have no guards, so they are covered: only init can reach them.
 */
bool guards_start_pins(struct files *files, const struct entry *writable, int copy)
{
    AUTO_CLOSE int target = guards_make_place(files, writable, true);

    return mount_attach(copy, target);
}

bool guards_cover_pins(const struct files *files)
{
    AUTO_CLOSE int empty = files->pins < 0 ? -1 : tree_open(files->own, path_name(MOUNT_EMPTY));

    return files->pins < 0 || mount_bind(empty, files->pins, MOUNT_READ_ONLY);
}

bool guards_pin_parents(const struct files *files, const struct entry *entry)
{
    struct slice rest = slice_of(path_after(entry->path, entry->above->path));
    struct slice word;
    char name[NAME_MAX + 1];

    if (entry->above->access != ACCESS_WRITE || !slice_has(rest, '/'))
        return true;
    name_copy(files, entry->above, name);

    AUTO_CLOSE int folder = tree_open(files->pins, name);
    while (folder >= 0 && slice_cut(&rest, '/', &word) && slice_copy(word, name, sizeof(name))) {
        int child = tree_open(folder, name);
        if (child >= 0 && !is_mount_point(child)) {
            AUTO_CLOSE int plain = child;
            child = mount_bind(plain, plain, MOUNT_READ_ONLY) ? tree_open(folder, name) : -1;
        }
        storage_close(&folder);
        folder = child;
    }
    return folder >= 0 || is_missing() || errno == EACCES || errno == ELOOP;
}
