/* Builds the sandbox's root from a plan, entry by entry, parents first. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/files/mount.h"
#include "launcher/files/parts.h"
#include "launcher/files/tree.h"
#include "logs/message.h"

struct build {
    struct site *site;
    const struct plan *plan;
    int root;
    int own;
};

static bool holds_entries(const struct plan *plan, const struct entry *folder)
{
    for (const struct entry *entry = folder + 1;
         entry < plan->entries + plan->count && path_within(entry->path, folder->path); entry++) {
        if (!entry->idle)
            return true;
    }
    return false;
}

/* Nothing is ever made among the host's files: only in what belongs to the sandbox. */
static int open_target(const struct build *build, const struct entry *entry, bool folder)
{
    if (entry_shows_host(entry->above))
        return cover_open(build->root, entry);

    AUTO_CLOSE int above = tree_open(build->root, entry->above->path);
    return above < 0 ? -1 : tree_make(above, path_after(entry->path, entry->above->path), folder);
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

static int mount_memory(const struct build *build, int target, const char *mode, bool roomy)
{
    const uint64_t limit = room_for_files(build->plan->policy);
    char size[sizeof("18446744073709551615")] = "25%";
    const char *const options[] = {"mode", mode, "size", roomy ? size : "64m", NULL};

    if (limit > 0)
        (void)snprintf(size, sizeof(size), "%" PRIu64, limit);

    AUTO_CLOSE int tree = target < 0 ? -1 : mount_new("tmpfs", options, MOUNT_WRITABLE);
    return mount_attach(tree, target) ? storage_take(&tree) : -1;
}

static bool place_memory(const struct build *build, const struct entry *entry)
{
    const bool temporary = entry->kind == ENTRY_TEMPORARY;
    AUTO_CLOSE int target = open_target(build, entry, true);
    AUTO_CLOSE int tree = mount_memory(build, target, temporary ? "1777" : "755",
                                       temporary || entry->kind == ENTRY_DEVICES);

    return tree >= 0 && (entry->kind != ENTRY_DEVICES || furnish_devices(tree));
}

static bool place_host(const struct build *build, const struct entry *entry, const char *path)
{
    AUTO_CLOSE int source = tree_open_host(path);
    const bool writable = entry->kind == ENTRY_WRITE || entry->kind == ENTRY_HOME;
    struct stat status;

    if (source < 0)
        return entry->reason == REASON_SYSTEM && (errno == ENOENT || errno == EACCES);
    if (fstat(source, &status) != 0)
        return false;
    errno = ELOOP;
    if (S_ISLNK(status.st_mode))
        return false;

    AUTO_CLOSE int target = open_target(build, entry, S_ISDIR(status.st_mode));
    return mount_bind(source, target,
                      (writable ? 0U : MOUNT_READ_ONLY) |
                          (path_within(path, "/dev") ? MOUNT_DEVICES : 0U));
}

static bool place_link(const struct build *build, const struct entry *entry)
{
    AUTO_CLOSE int above = tree_open(build->root, entry->above->path);
    char target[PATH_MAX] = "";

    if (readlink(entry->path, target, sizeof(target) - 1) < 0)
        return errno == ENOENT;
    return above >= 0 && tree_link(above, path_after(entry->path, entry->above->path), target);
}

/* The kernel gives no fresh /proc where parts of the host's are masked, as in most containers. */
static bool place_processes(const struct build *build)
{
    static const char *const options[] = {NULL};
    static const char *const controls[] = {"sys", "sysrq-trigger", "irq",  "bus",
                                           "fs",  "acpi",          "scsi", "driver"};
    AUTO_CLOSE int target = tree_open(build->root, "/proc");
    AUTO_CLOSE int fresh = mount_new("proc", options, MOUNT_WRITABLE);

    build->site->own_proc = fresh >= 0;
    if (fresh < 0)
        return mount_bind(target, target, MOUNT_READ_ONLY);
    if (!mount_attach(fresh, target))
        return false;
    /* Root may write these as their owner, with no capability. */
    for (size_t i = 0; build->site->as_root && i < COUNT_OF(controls); i++) {
        AUTO_CLOSE int control = tree_open(fresh, controls[i]);
        if (!mount_bind(control, control, MOUNT_READ_ONLY) && errno != ENOENT)
            return false;
    }
    return true;
}

static bool place_block(const struct build *build, const struct entry *entry)
{
    AUTO_BUFFER struct buffer script = {0};
    struct fault why;
    char path[PATH_MAX];

    (void)plan_blocks(build->plan, entry->text, &why);
    buffer_add_text(&script, "#!/bin/sh\nprintf 'postern: %s\\n' ");
    buffer_add_shell_word(&script, why.text);
    buffer_printf(&script, " >&2\nexit %d\n", STATUS_BLOCKED);
    if (script.failed || !path_join(path, "blocked", entry->text) ||
        (faccessat(build->own, path, F_OK, 0) != 0 &&
         !tree_write(build->own, path, buffer_slice(&script), 0555)))
        return false;

    AUTO_CLOSE int source = tree_open(build->own, path);
    AUTO_CLOSE int target = tree_open(build->root, entry->path);
    return mount_bind(source, target, MOUNT_READ_ONLY) || errno == ENOENT;
}

static bool place_guard(const struct build *build, const struct entry *entry)
{
    if (entry->kind == ENTRY_HIDE && holds_entries(build->plan, entry))
        return place_memory(build, entry);

    AUTO_CLOSE int made = entry_shows_host(entry->above) ? -1 : open_target(build, entry, true);
    return (made >= 0 || entry_shows_host(entry->above)) &&
           cover_apply(build->plan, build->root, entry);
}

static bool place(const struct build *build, const struct entry *entry)
{
    switch (entry->kind) {
    case ENTRY_TEMPORARY:
    case ENTRY_DEVICES:
        return place_memory(build, entry);
    case ENTRY_HOME:
        return place_host(build, entry, build->site->home);
    case ENTRY_PROCESSES:
        return place_processes(build);
    case ENTRY_LINK:
        return place_link(build, entry);
    case ENTRY_READ:
    case ENTRY_SOCKET:
    case ENTRY_WRITE:
        return place_host(build, entry, entry->path);
    case ENTRY_BLOCK:
        return place_block(build, entry);
    case ENTRY_PROTECT:
    case ENTRY_HIDE:
        return place_guard(build, entry);
    case ENTRY_RUN:
    case ENTRY_COPY:
        break;
    }
    return true;
}

/* The new root goes on top of the old, where this process's own paths do not lead into it. */
static bool start_root(struct build *build)
{
    const bool open = build->plan->entries[0].kind == ENTRY_WRITE;
    AUTO_CLOSE int old = tree_open_host("/");

    if (old < 0 || !mount_isolate())
        return false;
    build->root = mount_clone(old, open ? MOUNT_DEVICES : MOUNT_READ_ONLY);
    return mount_attach(build->root, old);
}

/* This comes before the entries, since the masks are made from it. */
static bool start_run_folder(struct build *build)
{
    AUTO_CLOSE int target = tree_open(build->root, "/run");
    AUTO_CLOSE int run = mount_memory(build, target, "755", false);
    AUTO_CLOSE int own = run < 0 ? -1 : tree_make(run, path_name(MOUNT_OWN), true);

    if (own < 0)
        return false;
    build->own = mount_memory(build, own, "755", false);
    return build->own >= 0 && furnish_masks(build->own) && furnish_own(build->site, build->own);
}

static bool finish_root(const struct build *build)
{
    const struct plan *plan = build->plan;

    for (const struct entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        if (entry->kind != ENTRY_HIDE || entry->idle || !holds_entries(plan, entry))
            continue;
        AUTO_CLOSE int folder = tree_open(build->root, entry->path);
        if (folder < 0 || !mount_seal(folder))
            return false;
    }
    if (plan->policy->sandbox.mode == MODE_NETWORK) {
        AUTO_CLOSE int devices = tree_open(build->root, "/dev");
        if (devices < 0 || !furnish_terminals(devices))
            return false;
    }
    return mount_seal(build->own);
}

static bool hand_over(const struct build *build)
{
    AUTO_CLOSE int mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    const int fds[] = {build->root, mounts};
    const char own_proc = (char)build->site->own_proc;

    return mounts >= 0 &&
           message_send(build->site->channel[1], (struct slice){&own_proc, 1}, fds, COUNT_OF(fds));
}

static bool build_root(struct build *build, struct fault *fault)
{
    const struct plan *plan = build->plan;

    if (!start_root(build))
        return fault_errno(fault, "cannot mount the sandbox's root");
    if (!start_run_folder(build))
        return fault_errno(fault, "cannot mount the sandbox's /run");
    if (!cover_pin_parents(plan, build->root, build->own))
        return fault_errno(fault, "cannot pin the folders above hidden and protected files");
    /* Before the guards, which must be able to hide these too. */
    if (!furnish_system(build->site, build->root, build->own, fault))
        return false;
    for (const struct entry *entry = plan->entries + 1; entry < plan->entries + plan->count;
         entry++) {
        if (!entry->idle && !place(build, entry))
            return fault_errno(fault, "cannot %s %s in the sandbox",
                               entry_is_guard(entry) ? "cover" : "mount", entry->path);
    }
    if (!finish_root(build))
        return fault_errno(fault, "cannot finish the sandbox's root");
    if (!hand_over(build) || !mount_pivot(build->root))
        return fault_errno(fault, "cannot move into the sandbox's root");
    return true;
}

bool site_build_root(struct site *site, struct fault *fault)
{
    struct build build = {.site = site, .plan = site->plan, .root = -1, .own = -1};
    const bool built = build_root(&build, fault);

    storage_close(&build.root);
    storage_close(&build.own);
    storage_close(&site->channel[1]);
    return built;
}
