/* Builds the sandbox's root from a view, entry by entry, parents first. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "launcher/linux/files/internal.h"
#include "launcher/linux/files/mount.h"
#include "policy/base/status.h"
#include "policy/base/tree.h"
#include "policy/files/blocked.h"

/* Nothing is ever made among the host's files: only in what belongs to the sandbox. */
static int open_target(const struct files *files, const struct entry *entry, bool folder)
{
    const struct entry *above = entry->above;

    if (access_shows_host(above->access))
        return guards_open(files, guards_base(files, entry), entry);
    return tree_make(*files_folder(files, above), path_after(entry->path, above->path), folder);
}

/* Attaches `tree`, and keeps it if other entries lie beneath. */
static bool attach(struct files *files, const struct entry *entry, int *tree, bool folder)
{
    AUTO_CLOSE int target = *tree < 0 ? -1 : open_target(files, entry, folder);

    if (!mount_attach(*tree, target))
        return false;
    if (view_has_children(files->view, entry))
        *files_folder(files, entry) = storage_take(tree);
    return true;
}

/* What a tmpfs holds is memory, so the memory limit bounds it too. 0 for the default size. */
static uint64_t room_for_files(const struct policy *policy)
{
    const struct limit_value *limit = &policy->limits[LIMIT_MEMORY];

    /* Any amount is tighter than none, but the workspace's file must not gain room by it. */
    if (limit->origin.layer == LAYER_WORKSPACE &&
        limit->amount / (uint64_t)sysconf(_SC_PAGESIZE) > (uint64_t)sysconf(_SC_PHYS_PAGES) / 4)
        return 0;
    return limit->amount;
}

static int make_tmpfs(const struct files *files, const char *mode, bool roomy)
{
    const uint64_t limit = room_for_files(files->view->policy);
    char size[sizeof("18446744073709551615")] = "25%";
    const char *const options[] = {"mode", mode, "size", roomy ? size : "64m", NULL};

    if (limit > 0)
        (void)snprintf(size, sizeof(size), "%" PRIu64, limit);
    return mount_new("tmpfs", options, MOUNT_WRITABLE);
}

static bool place_tmpfs(struct files *files, const struct entry *entry)
{
    const bool temporary = entry->access == ACCESS_TEMPORARY;
    const bool devices = entry->access == ACCESS_DEVICES;
    AUTO_CLOSE int tree = make_tmpfs(files, temporary ? "1777" : "755", temporary || devices);
    const int attached = tree;

    return attach(files, entry, &tree, true) && (!devices || contents_devices(attached));
}

static bool start_pins(struct files *files, const struct entry *entry, int source)
{
    if (entry->access != ACCESS_WRITE || !view_has_children(files->view, entry))
        return true;

    AUTO_CLOSE int copy = mount_clone(source, MOUNT_READ_ONLY);
    return guards_start_pins(files, entry, copy);
}

static bool place_host(struct files *files, const struct entry *entry)
{
    const char *path = entry->source != NULL ? entry->source : entry->path;
    const bool writable = entry->access == ACCESS_WRITE || entry->access == ACCESS_HOME;
    AUTO_CLOSE int source = tree_open_host(path);
    struct stat status;

    /* Names come and go in the host's /run, and a draft may lack what the workspace has. */
    if (source < 0)
        return (errno == ENOENT || errno == EACCES) &&
               (entry->reason == REASON_HOST_RUN ||
                (entry->source != NULL && entry->reason == REASON_WRITE_LINE));
    if (fstat(source, &status) != 0)
        return false;
    errno = ELOOP;
    if (S_ISLNK(status.st_mode))
        return false;

    AUTO_CLOSE int tree = mount_clone(source, (writable ? 0U : MOUNT_READ_ONLY) |
                                                  (path_within(path, "/dev") ? MOUNT_DEVICES : 0U));
    return attach(files, entry, &tree, S_ISDIR(status.st_mode)) && start_pins(files, entry, source);
}

static bool place_link(const struct files *files, const struct entry *entry)
{
    char target[PATH_MAX] = "";

    if (readlink(entry->path, target, sizeof(target) - 1) < 0)
        return errno == ENOENT;
    return tree_link(*files_folder(files, entry->above),
                     path_after(entry->path, entry->above->path), target);
}

/* The kernel gives no fresh /proc where parts of the host's are masked, as in most containers. */
static bool place_processes(struct files *files, const struct entry *entry)
{
    static const char *const options[] = {NULL};
    static const char *const controls[] = {"sys", "sysrq-trigger", "irq",  "bus",
                                           "fs",  "acpi",          "scsi", "driver"};
    AUTO_CLOSE int target = open_target(files, entry, true);
    AUTO_CLOSE int fresh = mount_new("proc", options, MOUNT_WRITABLE);

    files->own_proc = fresh >= 0;
    if (fresh < 0)
        return mount_bind(target, target, MOUNT_READ_ONLY);
    if (!mount_attach(fresh, target))
        return false;
    /* Root may write these as their owner, with no capability. */
    for (size_t i = 0; files->as_root && i < COUNT_OF(controls); i++) {
        AUTO_CLOSE int control = tree_open(fresh, controls[i]);
        if (!mount_bind(control, control, MOUNT_READ_ONLY) && errno != ENOENT)
            return false;
    }
    return true;
}

static bool place_block(const struct files *files, const struct entry *entry)
{
    AUTO_BUFFER struct buffer script = {0};
    struct fault why;
    char path[PATH_MAX];

    (void)blocked_explain(files->view, entry->path, &why);
    buffer_add_text(&script, "#!/bin/sh\nprintf 'postern: %s\\n' ");
    buffer_add_shell_word(&script, why.text);
    buffer_printf(&script, " >&2\nexit %d\n", STATUS_BLOCKED);
    if (script.failed || !path_join(path, "blocked", path_name(entry->path)) ||
        (faccessat(files->own, path, F_OK, 0) != 0 &&
         !tree_write(files->own, path, buffer_slice(&script), 0555)))
        return false;

    AUTO_CLOSE int source = tree_open(files->own, path);
    AUTO_CLOSE int target = open_target(files, entry, false);
    return mount_bind(source, target, MOUNT_READ_ONLY) || errno == ENOENT;
}

static bool place_guard(struct files *files, const struct entry *entry)
{
    /* Something beneath a hidden folder is shown, so its mask must have room for that. */
    if (entry->access == ACCESS_HIDE && view_has_children(files->view, entry))
        return place_tmpfs(files, entry);
    if (access_shows_host(entry->above->access))
        return guards_apply(files, guards_base(files, entry), entry, false);

    AUTO_CLOSE int made = open_target(files, entry, true);
    return made >= 0 && guards_apply(files, entry->above, entry, false);
}

static bool place_replacement(struct files *files, const struct entry *entry)
{
    const struct entry *base = guards_base(files, entry);

    if (!guards_keep_source(files, entry) || !guards_apply(files, base, entry, false))
        return false;
    if (!view_has_children(files->view, entry))
        return true;
    *files_folder(files, entry) = guards_open(files, base, entry);
    return *files_folder(files, entry) >= 0;
}

/* Where the kernel has no overlays for the user, the folder stays read-only. */
static bool place_overlay(struct files *files, const struct entry *entry)
{
    AUTO_CLOSE int lower = open_target(files, entry, true);
    AUTO_CLOSE int tmpfs = lower < 0 ? -1 : make_tmpfs(files, "700", true);
    AUTO_CLOSE int place = tmpfs < 0 ? -1 : guards_make_place(files, entry, true);
    AUTO_CLOSE int upper = mount_attach(tmpfs, place) ? tree_make(tmpfs, "upper", true) : -1;
    AUTO_CLOSE int work = upper < 0 ? -1 : tree_make(tmpfs, "work", true);
    AUTO_CLOSE int overlay = work < 0 ? -1 : mount_overlay(lower, upper, work);

    return overlay < 0 || attach(files, entry, &overlay, true);
}

static bool place(struct files *files, const struct entry *entry)
{
    if (entry->access != ACCESS_BLOCK && !guards_pin_parents(files, entry))
        return false;
    switch (entry->access) {
    case ACCESS_TEMPORARY:
    case ACCESS_DEVICES:
        return place_tmpfs(files, entry);
    case ACCESS_PROCESSES:
        return place_processes(files, entry);
    case ACCESS_LINK:
        return place_link(files, entry);
    case ACCESS_HOME:
    case ACCESS_READ:
    case ACCESS_SOCKET:
    case ACCESS_WRITE:
        return place_host(files, entry);
    case ACCESS_OVERLAY:
        return place_overlay(files, entry);
    case ACCESS_REPLACE:
    case ACCESS_REPLACE_WRITABLE:
    case ACCESS_REPLACE_BY_LINK:
        return place_replacement(files, entry);
    case ACCESS_BLOCK:
        return place_block(files, entry);
    case ACCESS_PROTECT:
    case ACCESS_HIDE:
        return place_guard(files, entry);
    case ACCESS_NONE:
    case ACCESS_RUN:    /* by start_root */
    case ACCESS_COPY:   /* in the private home already */
    case ACCESS_FORBID: /* by the watcher */
        break;
    }
    return true;
}

/*
 * The new root goes on top of the old, where this process's own paths do not lead into it. /run
 * comes before the other entries, since their masks are made from postern's folder in it.
 */
static bool start_root(struct files *files)
{
    const struct entry *top = &files->view->entries[0];
    const struct entry *run = view_find(files->view, "/run");
    AUTO_CLOSE int old = tree_open_host("/");

    if (old < 0 || !mount_isolate())
        return false;

    const bool open = top->access == ACCESS_WRITE;
    const int root = *files_folder(files, top) =
        mount_clone(old, open ? MOUNT_DEVICES : MOUNT_READ_ONLY);
    AUTO_CLOSE int unguarded = open ? mount_clone(old, MOUNT_READ_ONLY) : -1;
    AUTO_CLOSE int target = mount_attach(root, old) ? tree_open(root, "/run") : -1;
    const int tmpfs = *files_folder(files, run) = target < 0 ? -1 : make_tmpfs(files, "755", false);
    AUTO_CLOSE int own = mount_attach(tmpfs, target) ? tree_make(tmpfs, "postern", true) : -1;

    files->own = own < 0 ? -1 : make_tmpfs(files, "755", false);
    return mount_attach(files->own, own) && contents_masks(files->own) &&
           setup_fill_own(&files->setup, files->own) &&
           (!open || guards_start_pins(files, top, unguarded));
}

static bool finish_root(const struct files *files, int root)
{
    VIEW_EACH (entry, files->view) {
        if (entry->access == ACCESS_HIDE && *files_folder(files, entry) >= 0 &&
            !mount_seal(*files_folder(files, entry)))
            return false;
    }
    if (files->view->policy->sandbox.mode == MODE_NETWORK) {
        AUTO_CLOSE int devices = tree_open(root, "/dev");
        if (devices < 0 || !contents_terminals(devices))
            return false;
    }
    return guards_cover_pins(files) && mount_seal(files->own);
}

bool files_build_root(struct files *files, struct fault *fault)
{
    if (!start_root(files))
        return fault_errno(fault, "cannot mount the sandbox's root");

    const int root = files->folders[0];
    /* Before the guards, which must be able to hide these too. */
    if (!contents_system(files, root, fault))
        return false;
    VIEW_EACH (entry, files->view) {
        if (entry->above != NULL && !entry->redundant && !place(files, entry))
            return fault_errno(fault, "cannot %s %s in the sandbox",
                               access_is_guard(entry->access) ? "cover" : "mount", entry->path);
    }
    if (!finish_root(files, root))
        return fault_errno(fault, "cannot finish the sandbox's root");
    return mount_pivot(root) || fault_errno(fault, "cannot move into the sandbox's root");
}
