#include "launcher/linux/files/watcher.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "launcher/linux/files/internal.h"
#include "policy/base/tree.h"
#include "policy/files/forbidden.h"

enum {
    /*
     * Closing an inotify descriptor takes the kernel about 12 ms, three times a whole short run. So
     * a run looks at its guards on a fast timer at first, unless it has very many.
     */
    FIRST_PAUSE_MS = 2,
    FIRST_LOOKS = 25,
    FIRST_ENTRIES_MAX = 512,
    /* Where the user has run out of inotify's instances or watches. */
    POLLING_PAUSE_MS = 20,
    EVENTS_BYTES = 16384,
};

static bool is_watched(const struct files *files, const struct entry *entry)
{
    if (entry->redundant || !access_is_guard(entry->access) || entry->access == ACCESS_BLOCK)
        return false;
    return entry->access == ACCESS_FORBID || !files->request.fallback;
}

/* Watches each folder between `base` and `entry`, but for those that `previous` lies in. */
static void watch_parents(struct watcher *watcher, const struct entry *base,
                          const struct entry *entry, const char *previous)
{
    char folder[PATH_MAX];
    char path[PATH_MAX + sizeof("/proc/self/fd/2147483647/.")];

    (void)slice_copy(slice_of(entry->path), folder, sizeof(folder));
    while (watcher->pause_ms < 0 && path_up(folder) && path_within(folder, base->path) &&
           !path_beneath(previous, folder)) {
        (void)snprintf(path, sizeof(path), "/proc/self/fd/%d/./%s",
                       *files_folder(watcher->files, base), path_after(folder, base->path));
        if (watcher->inotify < 0)
            watcher->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
        if (inotify_add_watch(watcher->inotify, path, IN_CREATE | IN_MOVED_TO | IN_ONLYDIR) < 0 &&
            errno != ENOENT && errno != ENOTDIR)
            watcher->pause_ms = POLLING_PAUSE_MS;
    }
}

static bool renew_guard(struct watcher *watcher, const struct entry *base,
                        const struct entry *guard, struct fault *fault)
{
    if (guard->access == ACCESS_FORBID)
        return base != guard->above || forbidden_move_aside(*files_folder(watcher->files, base),
                                                            path_after(guard->path, base->path),
                                                            guard->path, &watcher->notices, fault);
    return guards_apply(watcher->files, base, guard, true) ||
           fault_errno(fault, "%s was replaced, and cannot be covered again", guard->path);
}

/*
 * Each guard is looked for from every base above it: if the host swaps a shown folder for another,
 * the sandbox sees both the old one and the new. Watching comes first, so that no change is missed.
 */
static bool renew_all(struct watcher *watcher, struct fault *fault)
{
    const struct files *files = watcher->files;
    const struct entry *previous = NULL;
    bool all = true;

    VIEW_EACH (guard, files->view) {
        if (!is_watched(files, guard))
            continue;
        const struct entry *base = guards_base(files, guard);
        const bool same_base = previous != NULL && guards_base(files, previous) == base;
        for (; base != NULL; base = guards_base(files, base)) {
            watch_parents(watcher, base, guard, same_base ? previous->path : "");
            all &= renew_guard(watcher, base, guard, fault);
        }
        previous = guard;
    }
    return all;
}

bool watcher_start(struct watcher *watcher, struct files *files, struct fault *fault)
{
    *watcher = (struct watcher){.files = files, .inotify = -1, .pause_ms = -1};
    VIEW_EACH (entry, files->view) {
        if (!files->request.fallback || entry->access != ACCESS_FORBID ||
            *files_folder(files, entry->above) >= 0)
            continue;
        *files_folder(files, entry->above) = tree_open_host(entry->above->path);
        if (*files_folder(files, entry->above) < 0)
            return fault_errno(fault, "cannot watch %s", entry->above->path);
    }
    if (files->view->count > FIRST_ENTRIES_MAX)
        return renew_all(watcher, fault);
    watcher->pause_ms = FIRST_PAUSE_MS;
    watcher->first_looks = FIRST_LOOKS;
    return true;
}

static bool is_on_a_watched_path(const struct files *files, const char *name)
{
    const size_t length = strlen(name);

    VIEW_EACH (entry, files->view) {
        for (const char *at = entry->path;
             is_watched(files, entry) && (at = strstr(at + 1, name)) != NULL;) {
            if (at[-1] == '/' && (at[length] == '/' || at[length] == '\0'))
                return true;
        }
    }
    return false;
}

bool watcher_renew(struct watcher *watcher, struct fault *fault)
{
    char bytes[EVENTS_BYTES] UNZEROED;
    struct inotify_event event;
    const ssize_t length = read(watcher->inotify, bytes, sizeof(bytes));
    bool concerned = watcher->pause_ms >= 0;

    if (watcher->first_looks > 0 && --watcher->first_looks == 0)
        watcher->pause_ms = -1;
    /* An event with no name says that others were lost, or that a watched folder has gone. */
    for (size_t at = 0; !concerned && (ssize_t)(at + sizeof(event)) <= length; at += event.len) {
        memcpy(&event, bytes + at, sizeof(event));
        at += sizeof(event);
        concerned = event.len == 0 || is_on_a_watched_path(watcher->files, bytes + at);
    }
    return !concerned || renew_all(watcher, fault);
}
