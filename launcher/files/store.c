/* Makes postern's own folders, and keeps the records of a workspace that outlast a run. */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/files/parts.h"
#include "launcher/files/tree.h"
#include "policy/time/clock.h"

enum {
    /* Reading fewer names than this costs less than saving them. */
    SCAN_WORTH_SAVING = 500,
    LOCK_WAIT_MS = 30000,
    LOCK_PAUSE_US = 10000,
};

static bool make_own_folders(const struct plan *plan, struct fault *fault)
{
    const struct policy *policy = plan->policy;
    char parent[PATH_MAX];

    /* A config folder that cannot be made matters only if the sandbox could make it later. */
    (void)slice_copy(slice_of(plan->reach.config), parent, sizeof(parent));
    (void)path_up(parent);
    if (!storage_make_folder(plan->reach.config, fault) && errno != EROFS &&
        reach_could_write(&plan->reach, parent))
        return false;
    for (const struct entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        if ((entry->reason == REASON_STATE || entry->reason == REASON_CACHE) &&
            entry->type == S_IFDIR && !storage_make_folder(entry->path, fault))
            return false;
    }
    /* Root could make the system's file, and in `network` mode so could its sandbox. */
    if (policy->sandbox.mode == MODE_NETWORK && geteuid() == 0)
        (void)mkdir(policy->places.system_folder, 0755);
    return storage_make_folder(plan->folder, fault);
}

/* A later run, under another policy, must still doubt what this one leaves in these. */
static bool record_writable(const struct plan *plan, struct fault *fault)
{
    char record[PATH_MAX];

    for (const struct entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        if (entry->kind != ENTRY_WRITE ||
            (entry->reason != REASON_LINE && entry->reason != REASON_CACHE &&
             entry->reason != REASON_REPOSITORY))
            continue;
        if (!reach_workspace_folder(&plan->reach, entry->path, record))
            return fault_errno(fault, "cannot record that %s is writable", entry->path);
        if (!storage_make_folder(record, fault))
            return false;
    }
    return true;
}

/* The folder's name is a hash, so the path is kept in it for `clean` to show. */
static bool claim_folder(struct site *site, struct fault *fault)
{
    const struct plan *plan = site->plan;
    const char *workspace = plan->policy->places.workspace;

    site->lock = open(plan->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (site->lock < 0)
        return fault_errno(fault, "cannot open %s", plan->folder);
    if (workspace != NULL && faccessat(site->lock, REACH_PATH_FILE, F_OK, 0) != 0 &&
        !tree_write(site->lock, REACH_PATH_FILE, slice_of(workspace), 0600))
        return fault_errno(fault, "cannot write in %s", plan->folder);
    return true;
}

/* A sandbox could fill the workspace with folders to push a credential past the next scan's end. */
static bool accept_partial_scan(const struct site *site, struct fault *fault)
{
    const struct plan *plan = site->plan;

    if (plan->scan.root == NULL || plan->scan.complete ||
        faccessat(site->lock, PARTS_PARTIAL_FILE, F_OK, 0) == 0)
        return true;
    if (faccessat(site->lock, PARTS_HOME, F_OK, 0) == 0 ||
        faccessat(site->lock, PARTS_STRICT_HOME, F_OK, 0) == 0)
        return fault_set(fault,
                         "the workspace could be searched for credentials before, and now cannot: "
                         "remove the folders that were added, or accept this with \"postern clean "
                         "--here\"");
    return tree_write(site->lock, PARTS_PARTIAL_FILE, slice_of(""), 0600) ||
           fault_errno(fault, "cannot write in %s", plan->folder);
}

/* A file system without locks only loses the guard against `clean`. */
bool store_share(const struct site *site, struct fault *fault)
{
    const int64_t deadline = clock_now_ms() + clock_limit("CLEAN", LOCK_WAIT_MS);

    do {
        if (flock(site->lock, LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return true;
        (void)usleep(LOCK_PAUSE_US);
    } while (clock_now_ms() <= deadline);
    return fault_set(fault, "%s stays locked: wait for \"postern clean\" to end",
                     site->plan->folder);
}

bool store_prepare(struct site *site, struct fault *fault)
{
    const struct plan *plan = site->plan;

    if (!make_own_folders(plan, fault) || !record_writable(plan, fault) ||
        !claim_folder(site, fault) || !store_share(site, fault))
        return false;
    if (plan->scan.names_read >= SCAN_WORTH_SAVING)
        (void)tree_write(site->lock, LAYOUT_SCAN_FILE, buffer_slice(&plan->scan.memory), 0600);
    return plan->policy->sandbox.mode == MODE_NETWORK || accept_partial_scan(site, fault);
}
