#include "launcher/workspace/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/base/clock.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

enum {
    /* Reading fewer names than this costs less than saving them. */
    SCAN_WORTH_SAVING = 500,
    LOCK_WAIT_MS = 30000,
    LOCK_PAUSE_US = 10000,
};

const char *store_home_name(const struct policy *policy)
{
    return policy->sandbox.mode == MODE_STRICT ? STORE_STRICT_HOME : STORE_HOME;
}

static bool make_own_folders(const struct workspace *workspace, struct fault *fault)
{
    const struct survey *survey = &workspace->survey;
    const struct policy *policy = survey->policy;
    char parent[PATH_MAX];

    /* A config folder that cannot be made matters only if the sandbox could make it later. */
    (void)slice_copy(slice_of(survey->reach.config), parent, sizeof(parent));
    (void)path_up(parent);
    if (!storage_make_folder(survey->reach.config, fault) && errno != EROFS &&
        reach_could_write(&survey->reach, parent))
        return false;
    VIEW_EACH (entry, workspace->view) {
        if ((entry->reason == REASON_STATE || entry->reason == REASON_CACHE ||
             entry->reason == REASON_GIT_COPIES) &&
            entry->type == S_IFDIR && !storage_make_folder(entry->path, fault))
            return false;
    }
    /* Root could make the system's file, and in `network` mode so could its sandbox. */
    if (policy->sandbox.mode == MODE_NETWORK && geteuid() == 0)
        (void)mkdir(policy->places.system_folder, 0755);
    return storage_make_folder(survey->folder, fault);
}

static int open_parent(const char *path)
{
    char folder[PATH_MAX];

    (void)slice_copy(slice_of(path), folder, sizeof(folder));
    return path_up(folder) ? tree_open_host(folder) : -1;
}

bool store_make_worktree_folders(const struct workspace *workspace, struct fault *fault)
{
    VIEW_EACH (entry, workspace->view) {
        AUTO_CLOSE int parent =
            entry->reason == REASON_GIT_WORKTREES ? open_parent(entry->path) : -1;
        if (entry->reason == REASON_GIT_WORKTREES &&
            mkdirat(parent, path_name(entry->path), ACCESSPERMS) != 0 && errno != EEXIST)
            return fault_errno(fault, "cannot make %s", entry->path);
    }
    return true;
}

/* Removing a folder takes its mount from every sandbox, so the last one to end does it. */
void store_finish(const struct workspace *workspace)
{
    VIEW_EACH (entry, workspace->view) {
        AUTO_CLOSE int parent = entry->reason == REASON_GIT_WORKTREES && entry->type == 0
                                    ? open_parent(entry->path)
                                    : -1;
        if (parent >= 0 && flock(workspace->lock, LOCK_EX | LOCK_NB) == 0)
            (void)unlinkat(parent, path_name(entry->path), AT_REMOVEDIR);
    }
}

/* A later run, under another policy, must still doubt what this one leaves in these. */
static bool record_writable(const struct workspace *workspace, struct fault *fault)
{
    const struct survey *survey = &workspace->survey;
    char record[PATH_MAX];

    VIEW_EACH (entry, workspace->view) {
        if (entry->access != ACCESS_WRITE ||
            (entry->reason != REASON_WRITE_LINE && entry->reason != REASON_CACHE &&
             entry->reason != REASON_REPOSITORY))
            continue;
        if (!reach_workspace_folder(&survey->reach, entry->path, record))
            return fault_errno(fault, "cannot record that %s is writable", entry->path);
        if (!storage_make_folder(record, fault))
            return false;
    }
    return true;
}

/* The folder's name is a hash, so the path is kept in it for `clean` to show. */
static bool claim_folder(struct workspace *workspace, struct fault *fault)
{
    const struct survey *survey = &workspace->survey;
    const char *root = survey->policy->places.workspace;

    workspace->lock = open(survey->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (workspace->lock < 0)
        return fault_errno(fault, "cannot open %s", survey->folder);

    struct stat status;
    if (futimens(workspace->lock, NULL) == 0 && fstat(workspace->lock, &status) == 0)
        workspace->started = status.st_ctim;
    if (root != NULL && faccessat(workspace->lock, ROOT_PATH_FILE, F_OK, 0) != 0 &&
        !tree_write(workspace->lock, ROOT_PATH_FILE, slice_of(root), 0600))
        return fault_errno(fault, "cannot write in %s", survey->folder);
    return !survey->policy->places.is_work_tree ||
           faccessat(workspace->lock, ROOT_PIN_FILE, F_OK, 0) == 0 ||
           tree_write(workspace->lock, ROOT_PIN_FILE, slice_of(""), 0600) ||
           fault_errno(fault, "cannot write in %s", survey->folder);
}

/* A sandbox could fill the workspace with folders to push a credential past the next scan's end. */
static bool accept_partial_scan(const struct workspace *workspace, struct fault *fault)
{
    const struct survey *survey = &workspace->survey;

    if (survey->scan.root == NULL || survey->scan.complete ||
        faccessat(workspace->lock, STORE_PARTIAL, F_OK, 0) == 0)
        return true;
    if (faccessat(workspace->lock, STORE_HOME, F_OK, 0) == 0 ||
        faccessat(workspace->lock, STORE_STRICT_HOME, F_OK, 0) == 0)
        return fault_set(fault,
                         "the workspace could be searched for credentials before, and now cannot: "
                         "remove the folders that were added, or accept this with \"postern clean "
                         "--here --force\"");
    return tree_write(workspace->lock, STORE_PARTIAL, slice_of(""), 0600) ||
           fault_errno(fault, "cannot write in %s", survey->folder);
}

/* A file system without locks only loses the guard against `clean`. */
bool store_share(const struct workspace *workspace, struct fault *fault)
{
    const int64_t deadline = clock_now_ms() + clock_limit("CLEAN", LOCK_WAIT_MS);

    do {
        if (flock(workspace->lock, LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return true;
        (void)usleep(LOCK_PAUSE_US);
    } while (clock_now_ms() <= deadline);
    return fault_set(fault, "%s stays locked: wait for \"postern clean\" to end",
                     workspace->survey.folder);
}

bool store_prepare(struct workspace *workspace, struct fault *fault)
{
    const struct survey *survey = &workspace->survey;

    if (!make_own_folders(workspace, fault) || !record_writable(workspace, fault) ||
        !claim_folder(workspace, fault) || !store_share(workspace, fault) ||
        !store_make_worktree_folders(workspace, fault))
        return false;
    if (survey->git_settings.asks > 0)
        (void)tree_write(workspace->lock, STORE_GIT_SETTINGS,
                         buffer_slice(&survey->git_settings.answers), 0600);
    if (survey->scan.names_read >= SCAN_WORTH_SAVING)
        (void)tree_write(workspace->lock, STORE_SCAN, buffer_slice(&survey->scan.memory), 0600);
    return survey->policy->sandbox.mode == MODE_NETWORK || accept_partial_scan(workspace, fault);
}
