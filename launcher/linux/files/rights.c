/* Turns a view into rights on files, which an isolation hands to Landlock. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/linux/files/carve.h"
#include "launcher/linux/files/internal.h"
#include "policy/base/tree.h"
#include "policy/files/known.h"

struct granting {
    const struct files *files;
    files_granter *granter;
    void *context;
    struct fault *fault;
};

/* What is missing or out of the user's reach needs no right, and a link is judged by its target. */
static bool grant_opened(const struct granting *granting, int opened, const char *path,
                         enum files_right right)
{
    AUTO_CLOSE int fd = opened;
    struct stat status;

    if (fd < 0 && (errno == ENOENT || errno == EACCES || errno == ENOTDIR))
        return true;
    if (fd < 0 || fstat(fd, &status) != 0 ||
        (!S_ISLNK(status.st_mode) &&
         !granting->granter(granting->context, fd, S_ISDIR(status.st_mode), right)))
        return fault_errno(granting->fault, "cannot open %s to the sandbox", path);
    return true;
}

static bool grant(const struct granting *granting, const char *path, enum files_right right)
{
    return grant_opened(granting, tree_open_host(path), path, right);
}

/* For fixed paths of the system, whose links are its own. */
static bool grant_system(const struct granting *granting, const char *path, enum files_right right)
{
    return grant_opened(granting, open(path, O_PATH | O_CLOEXEC), path, right);
}

/* The mounts hide and protect. These rights stop what they cannot, such as writing to a FIFO. */
static bool grant_mounted(const struct granting *granting, const struct entry *entry)
{
    switch (entry->access) {
    case ACCESS_TEMPORARY:
    case ACCESS_HOME:
    case ACCESS_OVERLAY:
    case ACCESS_WRITE:
        return grant(granting, entry->path, FILES_WRITE);
    case ACCESS_DEVICES:
        return grant(granting, entry->path, FILES_DEVICE) &&
               grant(granting, "/dev/shm", FILES_WRITE);
    case ACCESS_PROCESSES:
        return grant(granting, entry->path, FILES_DEVICE);
    default:
        return entry->above != NULL || grant(granting, entry->path, FILES_READ);
    }
}

enum carving {
    CARVING_NONE,
    CARVING_LISTABLE, /* something beneath is left out, but its names may be seen */
    CARVING_CLOSED,
    CARVING_EXCLUDED,
};

static enum carving carving_at(const struct view *view, const struct entry *granted,
                               const char *path)
{
    enum carving carving = CARVING_NONE;

    for (const struct entry *entry = granted + 1;
         entry < view->entries + view->count && path_within(entry->path, granted->path); entry++) {
        if (!path_within(entry->path, path) || !carve_excludes(entry))
            continue;
        if (strcmp(entry->path, path) == 0)
            return CARVING_EXCLUDED;
        const bool listable = entry->access == ACCESS_PROTECT ||
                              entry->access == ACCESS_PROCESSES || entry->type == S_IFREG ||
                              access_rank(entry->reason) == RANK_OWN;
        if (carving != CARVING_CLOSED)
            carving = listable ? CARVING_LISTABLE : CARVING_CLOSED;
    }
    return carving;
}

static bool grant_carved(const struct granting *granting, const struct entry *entry,
                         enum files_right right)
{
    AUTO_LIST struct list paths = {0};

    list_add(&paths, slice_of(entry->path));
    for (size_t i = 0; i < paths.count; i++) {
        const enum carving carving = carving_at(granting->files->view, entry, paths.at[i]);
        if (carving == CARVING_EXCLUDED)
            continue;
        if (carving != CARVING_CLOSED &&
            !grant(granting, paths.at[i], carving == CARVING_NONE ? right : FILES_LIST))
            return false;
        if (carving != CARVING_NONE)
            path_list_children(paths.at[i], &paths);
    }
    return !paths.failed || fault_memory(granting->fault);
}

static bool grant_unmounted(const struct granting *granting, const struct entry *entry)
{
    /* A private home or a draft cannot take the place of the host's folder, and is used where it
     * is. */
    if (entry->source != NULL && entry->access != ACCESS_COPY && !access_replaces(entry->access))
        return grant(granting, entry->source,
                     entry->access == ACCESS_READ ? FILES_READ : FILES_WRITE);
    switch (entry->access) {
    case ACCESS_WRITE:
        return grant_carved(granting, entry, FILES_WRITE);
    case ACCESS_READ:
    case ACCESS_PROTECT:
    case ACCESS_PROCESSES:
        return grant_carved(granting, entry, FILES_READ);
    default:
        return true;
    }
}

static bool grant_private(const struct granting *granting)
{
    const struct files *files = granting->files;
    AUTO_LIST struct list listable = {0};
    char temporary[PATH_MAX];

    for (const char *const *device = known_devices; *device != NULL; device++) {
        if (!grant_system(granting, *device, FILES_DEVICE))
            return false;
    }
    setup_agent_folders(&files->setup, &listable);
    if (listable.failed)
        return fault_memory(granting->fault);
    for (size_t i = 0; i < listable.count; i++) {
        if (!grant(granting, listable.at[i], FILES_LIST))
            return false;
    }
    return grant_system(granting, "/dev/ptmx", FILES_DEVICE) &&
           (files->view->policy->network.tier != TIER_OPEN ||
            grant_system(granting, "/etc/resolv.conf", FILES_READ)) &&
           grant(granting, files->setup.own_path, FILES_READ) &&
           path_join(temporary, files->setup.temporary, SETUP_TEMPORARY) &&
           grant(granting, temporary, FILES_WRITE);
}

bool files_grant(const struct files *files, files_granter *granter, void *context,
                 struct fault *fault)
{
    const struct granting granting = {files, granter, context, fault};
    const struct view *view = files->view;
    const bool fallback = files->request.fallback;

    VIEW_EACH (entry, view) {
        if (!entry->redundant && !(fallback ? grant_unmounted : grant_mounted)(&granting, entry))
            return false;
    }
    for (size_t i = 0; i < view->sockets.count; i++) {
        if (!grant(&granting, view->sockets.at[i], FILES_CONNECT))
            return false;
    }
    return !fallback || grant_private(&granting);
}
