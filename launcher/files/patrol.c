/*
 * Keeps a running sandbox's guards in place. A mount comes off when the host replaces the file
 * under it, and a name that does not exist cannot be mounted on at all.
 *
 * Closing an inotify descriptor that has had watches costs milliseconds, so a young run looks at
 * its guards on a fast timer instead. Both ways compare the same state, so the change-over loses
 * nothing, and the timer carries on wherever inotify is not to be had.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/files/parts.h"
#include "launcher/files/tree.h"
#include "logs/message.h"
#include "policy/time/loop.h"

enum {
    YOUNG_PAUSE_MS = 2,
    YOUNG_LOOKS = 25,
    /* With more guards than this, a few looks cost as much as inotify does. */
    YOUNG_GUARDS_MAX = 256,
    OLD_PAUSE_MS = 20,
    EVENTS_BYTES = 16384,
    MOVES_TOLD_MAX = 16,
};

struct patrol {
    struct site *site;
    void (*on_breach)(void *context, const char *why);
    struct event_base *base;
    struct event *timer, *changes;
    int root, mounts, inotify;
    size_t looks, moves;
    struct list paths; /* of the guards that can slip, and the forbidden ones */
};

/* Fills in `aside` only if there was something to move. */
static bool move_aside(const char *path, char aside[NAME_MAX + 1])
{
    char parent_path[PATH_MAX];
    struct stat status;

    (void)slice_copy(slice_of(path), parent_path, sizeof(parent_path));
    (void)path_up(parent_path);
    if (lstat(path, &status) != 0 && errno == ENOENT)
        return true;

    AUTO_CLOSE int parent = tree_open_host(parent_path);
    if (parent < 0)
        return errno == ENOENT;
    tree_unlock(parent);
    if (fstatat(parent, path_name(path), &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT;
    if (tree_move_aside(parent, path_name(path), aside))
        return true;
    aside[0] = '\0';
    return errno == ENOENT;
}

bool patrol_move_forbidden(const struct site *site, struct fault *fault)
{
    const struct list *forbidden = &site->plan->forbidden;
    bool all = true;

    for (size_t i = 0; i < forbidden->count; i++) {
        char aside[NAME_MAX + 1] = "";
        /* One that cannot be moved must not shield the rest. */
        if (!move_aside(forbidden->at[i], aside))
            all = fault_errno(fault,
                              "remove %s before you run git there: it can make git run code, and "
                              "moving it aside failed",
                              forbidden->at[i]);
        if (aside[0] != '\0' && (site->patrol == NULL || site->patrol->moves++ < MOVES_TOLD_MAX))
            site_notice(site, "moved the new %s aside, to %s, since it can make git run code",
                        forbidden->at[i], aside);
    }
    return all;
}

static bool restore(const struct patrol *patrol, struct fault *fault)
{
    const struct plan *plan = patrol->site->plan;

    for (size_t i = 0; patrol->root >= 0 && i < plan->count; i++) {
        if (!cover_has_slipped(patrol->root, &plan->entries[i]))
            continue;
        if (cover_again(plan, patrol->root, patrol->mounts))
            break;
        if (errno == ESTALE)
            return fault_set(fault, "a folder above %s was moved, so it cannot be covered again",
                             plan->entries[i].path);
        return fault_errno(fault, "%s was replaced, and cannot be covered again",
                           plan->entries[i].path);
    }
    return patrol_move_forbidden(patrol->site, fault);
}

static void look(struct patrol *patrol)
{
    struct fault fault;

    if (restore(patrol, &fault))
        return;
    (void)event_del(patrol->timer);
    if (patrol->changes != NULL)
        (void)event_del(patrol->changes);
    patrol->on_breach(patrol->site->request.context, fault.text);
}

/* Every folder above a path is watched, since the host may replace any of them. */
static bool add_watches(const struct patrol *patrol)
{
    const char *previous = "";
    char folder[PATH_MAX];

    for (size_t i = 0; i < patrol->paths.count; i++) {
        (void)slice_copy(slice_of(patrol->paths.at[i]), folder, sizeof(folder));
        while (path_up(folder) && !path_beneath(previous, folder)) {
            if (inotify_add_watch(patrol->inotify, folder,
                                  IN_CREATE | IN_MOVED_TO | IN_ONLYDIR | IN_DONT_FOLLOW) < 0 &&
                errno != ENOENT && errno != ENOTDIR)
                return false;
        }
        previous = patrol->paths.at[i];
    }
    return true;
}

static bool concerns(const struct patrol *patrol, const char *name)
{
    const size_t length = strlen(name);

    for (size_t i = 0; i < patrol->paths.count; i++) {
        for (const char *at = patrol->paths.at[i]; (at = strstr(at + 1, name)) != NULL;) {
            if (at[-1] == '/' && (at[length] == '/' || at[length] == '\0'))
                return true;
        }
    }
    return false;
}

static void keep_looking(struct patrol *patrol)
{
    if (!loop_timer(patrol->timer, OLD_PAUSE_MS))
        patrol->on_breach(patrol->site->request.context,
                          "cannot keep watching the sandbox's files");
}

static void on_changes(evutil_socket_t fd, short what, void *context)
{
    struct patrol *patrol = context;
    char bytes[EVENTS_BYTES];
    struct inotify_event event;
    const ssize_t length = read(fd, bytes, sizeof(bytes));
    bool concerned = false;

    (void)what;
    for (size_t at = 0; !concerned && (ssize_t)(at + sizeof(event)) <= length; at += event.len) {
        memcpy(&event, bytes + at, sizeof(event));
        at += sizeof(event);
        concerned = event.len == 0 || concerns(patrol, bytes + at);
    }
    if (!concerned)
        return;
    if (!add_watches(patrol))
        keep_looking(patrol);
    look(patrol);
}

static bool start_inotify(struct patrol *patrol)
{
    patrol->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (patrol->inotify < 0)
        return false;
    patrol->changes = loop_watch(patrol->base, patrol->inotify, EV_READ, on_changes, patrol);
    return patrol->changes != NULL && add_watches(patrol);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct patrol *patrol = context;

    (void)fd;
    (void)what;
    if (++patrol->looks == YOUNG_LOOKS) {
        if (start_inotify(patrol))
            (void)event_del(patrol->timer);
        else
            keep_looking(patrol);
    }
    look(patrol);
}

static bool receive_view(struct site *site, struct patrol *patrol)
{
    struct message_fds fds = {0};
    char own_proc = 0;

    storage_close(&site->channel[1]);
    if (message_receive(site->channel[0], &own_proc, 1, &fds) != 1 || fds.count != 2) {
        message_fds_close(&fds);
        return false;
    }
    storage_close(&site->channel[0]);
    patrol->root = fds.at[0];
    patrol->mounts = fds.at[1];
    site->own_proc = own_proc != 0;
    return true;
}

static void list_paths(struct patrol *patrol)
{
    const struct plan *plan = patrol->site->plan;

    for (size_t i = 0; patrol->root >= 0 && i < plan->count; i++) {
        if (cover_can_slip(&plan->entries[i]))
            list_add(&patrol->paths, slice_of(plan->entries[i].path));
    }
    for (size_t i = 0; i < plan->forbidden.count; i++)
        list_add(&patrol->paths, slice_of(plan->forbidden.at[i]));
}

bool site_watch(struct site *site, struct event_base *base,
                void (*on_breach)(void *context, const char *why), struct fault *fault)
{
    struct patrol *patrol = malloc(sizeof(*patrol));

    if (patrol == NULL)
        return fault_memory(fault);
    *patrol = (struct patrol){.site = site,
                              .on_breach = on_breach,
                              .base = base,
                              .root = -1,
                              .mounts = -1,
                              .inotify = -1};
    site->patrol = patrol;
    if (!site->request.fallback && !receive_view(site, patrol))
        return fault_errno(fault, "cannot watch the sandbox's files");
    list_paths(patrol);
    patrol->timer = event_new(base, -1, EV_PERSIST, on_timer, patrol);
    if (patrol->paths.failed || patrol->timer == NULL)
        return fault_memory(fault);
    if (patrol->paths.count > YOUNG_GUARDS_MAX)
        patrol->looks = YOUNG_LOOKS - 1;
    return patrol->paths.count == 0 || loop_timer(patrol->timer, YOUNG_PAUSE_MS) ||
           fault_set(fault, "cannot watch the sandbox's files");
}

void patrol_free(struct patrol *patrol)
{
    if (patrol == NULL)
        return;
    loop_drop(&patrol->timer);
    loop_drop(&patrol->changes);
    storage_close(&patrol->inotify);
    storage_close(&patrol->root);
    storage_close(&patrol->mounts);
    list_free(&patrol->paths);
    free(patrol);
}
