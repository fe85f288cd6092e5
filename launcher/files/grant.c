/* Turns a plan into rights on files, which an isolation hands to Landlock. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/files/parts.h"
#include "launcher/files/tree.h"
#include "policy/files/carve.h"

struct granting {
    const struct site *site;
    site_granter *granter;
    void *context;
    struct fault *fault;
};

/* What is missing or out of the user's reach needs no right, and a link is judged by its target. */
static bool grant_opened(const struct granting *granting, int opened, const char *path,
                         enum site_right right)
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

static bool grant(const struct granting *granting, const char *path, enum site_right right)
{
    return grant_opened(granting, tree_open_host(path), path, right);
}

/* For fixed paths of the system, whose links are its own. */
static bool grant_system(const struct granting *granting, const char *path, enum site_right right)
{
    return grant_opened(granting, open(path, O_PATH | O_CLOEXEC), path, right);
}

/* The mounts hide and protect. These rights stop what they cannot, such as writing to a FIFO. */
static bool grant_mounted(const struct granting *granting, const struct entry *entry)
{
    switch (entry->kind) {
    case ENTRY_TEMPORARY:
    case ENTRY_HOME:
    case ENTRY_WRITE:
        return grant(granting, entry->path, SITE_WRITE);
    case ENTRY_DEVICES:
        return grant(granting, entry->path, SITE_DEVICE) && grant(granting, "/dev/shm", SITE_WRITE);
    case ENTRY_PROCESSES:
        return grant(granting, entry->path, SITE_DEVICE);
    default:
        return entry->above != NULL || grant(granting, entry->path, SITE_READ);
    }
}

enum carving {
    CARVING_NONE,
    CARVING_LISTABLE, /* something beneath is left out, but its names may be seen */
    CARVING_CLOSED,
    CARVING_EXCLUDED,
};

static enum carving carving_at(const struct plan *plan, const struct entry *granted,
                               const char *path)
{
    enum carving carving = CARVING_NONE;

    for (const struct entry *entry = granted + 1;
         entry < plan->entries + plan->count && path_within(entry->path, granted->path); entry++) {
        if (!path_within(entry->path, path) || !carve_excludes(entry))
            continue;
        if (strcmp(entry->path, path) == 0)
            return CARVING_EXCLUDED;
        const bool listable = entry->kind == ENTRY_PROTECT || entry->kind == ENTRY_PROCESSES ||
                              entry->type == S_IFREG || entry->reason >= REASON_OWN_FOLDER;
        if (carving != CARVING_CLOSED)
            carving = listable ? CARVING_LISTABLE : CARVING_CLOSED;
    }
    return carving;
}

static bool grant_carved(const struct granting *granting, const struct entry *entry,
                         enum site_right right)
{
    AUTO_LIST struct list paths = {0};

    list_add(&paths, slice_of(entry->path));
    for (size_t i = 0; i < paths.count; i++) {
        const enum carving carving = carving_at(granting->site->plan, entry, paths.at[i]);
        if (carving == CARVING_EXCLUDED)
            continue;
        if (carving != CARVING_CLOSED &&
            !grant(granting, paths.at[i], carving == CARVING_NONE ? right : SITE_LIST))
            return false;
        if (carving != CARVING_NONE)
            path_list_children(paths.at[i], &paths);
    }
    return !paths.failed || fault_memory(granting->fault);
}

static bool grant_unmounted(const struct granting *granting, const struct entry *entry)
{
    switch (entry->kind) {
    case ENTRY_WRITE:
        return grant_carved(granting, entry, SITE_WRITE);
    case ENTRY_READ:
    case ENTRY_PROTECT:
    case ENTRY_PROCESSES:
        return grant_carved(granting, entry, SITE_READ);
    default:
        return true;
    }
}

static bool grant_private(const struct granting *granting)
{
    const struct site *site = granting->site;
    char temporary[PATH_MAX];

    for (const char *const *device = known_devices; *device != NULL; device++) {
        if (!grant_system(granting, *device, SITE_DEVICE))
            return false;
    }
    return grant_system(granting, "/dev/ptmx", SITE_DEVICE) &&
           (site->plan->policy->network.tier != TIER_OPEN ||
            grant_system(granting, "/etc/resolv.conf", SITE_READ)) &&
           (site->home[0] == '\0' || grant(granting, site->home, SITE_WRITE)) &&
           grant(granting, site->own, SITE_READ) &&
           path_join(temporary, site->temporary, PARTS_TEMPORARY) &&
           grant(granting, temporary, SITE_WRITE);
}

bool site_grant(const struct site *site, site_granter *granter, void *context, struct fault *fault)
{
    const struct granting granting = {site, granter, context, fault};
    const struct plan *plan = site->plan;
    const bool fallback = site->request.fallback;

    for (const struct entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        if (!entry->idle && !(fallback ? grant_unmounted : grant_mounted)(&granting, entry))
            return false;
    }
    for (size_t i = 0; i < plan->sockets.count; i++) {
        if (!grant(&granting, plan->sockets.at[i], SITE_CONNECT))
            return false;
    }
    return !fallback || grant_private(&granting);
}

bool site_may_write(const struct site *site, const char *path)
{
    char temporary[PATH_MAX];

    if (site->home[0] != '\0' && path_within(path, site->home))
        return true;
    if (site->temporary[0] != '\0' && path_within(path, site->temporary))
        return path_join(temporary, site->temporary, PARTS_TEMPORARY) &&
               path_within(path, temporary);
    return carve_may_write(site->plan, path);
}
