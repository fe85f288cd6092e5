#include "launcher/workspace/changes/changeset.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "launcher/workspace/changes/inventory.h"
#include "policy/base/clock.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

#define WORKSPACE_FILE ".workspace"
#define TEMPORARY ".temporary-"
#define RUNNING "running"
#define MADE "made"

enum {
    LIST_BYTES_MAX = 64 << 20,
    LOCK_WAIT_MS = 30000,
    LOCK_PAUSE_US = 5000,
};

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool lock(int fd, int kind)
{
    const int64_t deadline = clock_now_ms() + clock_limit("DRAFT", LOCK_WAIT_MS);

    while (flock(fd, kind | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK || clock_now_ms() > deadline)
            return false;
        (void)usleep(LOCK_PAUSE_US);
    }
    return true;
}

static bool fail_to_lock(const struct changeset *set, struct fault *fault)
{
    if (errno != EWOULDBLOCK)
        return fault_errno(fault, "cannot lock %s", set->path);
    return fault_set(fault, "another postern is copying, applying or removing %s: wait for it",
                     set->name);
}

bool changeset_find_group(const struct places *places, char group[PATH_MAX], struct fault *fault)
{
    AUTO_ROUTE struct route state = {0};

    if (places->workspace == NULL)
        return fault_set(fault, "there is no workspace here: change to a project's folder, or "
                                "name one with --workspace");
    if (!path_resolve("/", places->state_folder, &state))
        return fault_errno(fault, "cannot find %s", places->state_folder);
    return snprintf(group, PATH_MAX, "%s/" CHANGESET_GROUPS "/%s", state.real,
                    places->workspace_id) < PATH_MAX / 2 ||
           fault_set(fault, "the path of the state folder is too long");
}

bool changeset_make_group(const char *group, const char *workspace, struct fault *fault)
{
    char file[PATH_MAX];

    return path_join(file, group, WORKSPACE_FILE) &&
           (access(file, F_OK) == 0 || (storage_make_folder(group, fault) &&
                                        storage_replace(file, slice_of(workspace), 0600, fault)));
}

bool changeset_read_workspace(const char *group, struct buffer *workspace)
{
    char file[PATH_MAX];
    struct fault ignored;

    return path_join(file, group, WORKSPACE_FILE) &&
           storage_read(file, PATH_MAX, workspace, &ignored);
}

uint64_t changeset_run_number(const char *name)
{
    uint64_t number = 0;

    return slice_starts(slice_of(name), CHANGESET_RUN) &&
                   slice_number(slice_of(name + strlen(CHANGESET_RUN)), UINT32_MAX, &number)
               ? number
               : 0;
}

/* A name becomes part of a ref's. */
static bool is_well_formed(const char *name)
{
    static const char allowed[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                  "0123456789_-";

    return name[0] != '\0' && name[0] != '-' && name[strspn(name, allowed)] == '\0' &&
           strlen(name) <= CHANGESET_NAME_MAX;
}

static bool check_form(const char *name, struct fault *fault)
{
    errno = EINVAL;
    return is_well_formed(name) ||
           fault_set(fault, "\"%.100s\" cannot name a draft: use up to %d letters, digits, _ and -",
                     name, CHANGESET_NAME_MAX);
}

bool changeset_check_name(const char *name, struct fault *fault)
{
    if (changeset_run_number(name) != 0 || strcmp(name, CHANGESET_PARTIAL) == 0)
        return fault_set(fault, "postern uses the name %s itself: choose another", name);
    return check_form(name, fault);
}

static int compare_names(const void *left, const void *right)
{
    const char *one = *(const char *const *)left, *other = *(const char *const *)right;
    const uint64_t first = changeset_run_number(one), second = changeset_run_number(other);

    return first != second ? (first > second) - (first < second) : strcmp(one, other);
}

void changeset_list(const char *group, struct list *names)
{
    AUTO_LIST struct list children = {0};

    path_list_children(group, &children);
    for (size_t i = 0; i < children.count; i++) {
        if (is_well_formed(path_name(children.at[i])))
            list_add(names, slice_of(path_name(children.at[i])));
    }
    names->failed |= children.failed;
    if (names->count > 1)
        qsort(names->at, names->count, sizeof(*names->at), compare_names);
}

/* Whoever held the lock may have removed it. */
static bool is_still_there(const struct changeset *set)
{
    struct stat named, held;

    errno = ENOENT;
    return fstatat(set->group, set->name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           fstat(set->folder, &held) == 0 && named.st_ino == held.st_ino;
}

/* Whatever is missing is made: a changeset counts as whole only once it has its list of paths. */
static bool open_parts(struct changeset *set)
{
    (void)mkdirat(set->folder, MADE, S_IRWXU);
    (void)mkdirat(set->folder, "tree", S_IRWXU);
    (void)mkdirat(set->folder, "base", S_IRWXU);

    AUTO_CLOSE int top = tree_open(set->folder, "tree");
    tree_unlock(top);
    return (set->tree = open_folder(set->folder, "tree")) >= 0 &&
           (set->base = open_folder(set->folder, "base")) >= 0 &&
           (set->running = openat(set->folder, RUNNING, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) >= 0;
}

bool changeset_open(struct changeset *set, const char *group, const char *name,
                    enum changeset_access access, struct fault *fault)
{
    changeset_close(set);
    if (!check_form(name, fault))
        return false;
    (void)slice_copy(slice_of(name), set->name, sizeof(set->name));
    (void)path_join(set->path, group, name);
    set->run = changeset_run_number(name);
    set->group = open_folder(AT_FDCWD, group);
    if (set->group >= 0 && access == CHANGESET_MAKE && mkdirat(set->group, name, S_IRWXU) != 0 &&
        errno != EEXIST)
        return fault_errno(fault, "cannot make %s", set->path);
    set->folder = set->group < 0 ? -1 : open_folder(set->group, name);
    if (set->folder >= 0 && access != CHANGESET_READ &&
        !(access == CHANGESET_TRY_LOCK ? flock(set->folder, LOCK_EX | LOCK_NB) == 0
                                       : lock(set->folder, LOCK_EX)))
        return fail_to_lock(set, fault);
    if (set->folder >= 0 && is_still_there(set) && open_parts(set))
        return true;
    if (errno != ENOENT)
        return fault_errno(fault, "cannot open %s", set->path);
    return fault_set(fault, "this workspace has no draft called %s (see: postern drafts)", name);
}

bool changeset_make_run(struct changeset *set, const char *group, struct fault *fault)
{
    AUTO_CLOSE int guard = open_folder(AT_FDCWD, group);
    AUTO_LIST struct list names = {0};
    char name[CHANGESET_NAME_MAX + 1];

    if (guard < 0 || !lock(guard, LOCK_EX))
        return fault_errno(fault, "cannot lock %s", group);
    changeset_list(group, &names);
    if (names.failed)
        return fault_memory(fault);
    (void)snprintf(name, sizeof(name), CHANGESET_RUN "%" PRIu64,
                   names.count > 0 ? changeset_run_number(names.at[names.count - 1]) + 1 : 1);
    return changeset_open(set, group, name, CHANGESET_MAKE, fault);
}

bool changeset_start(struct changeset *set, struct fault *fault)
{
    return (lock(set->running, LOCK_SH) && futimens(set->running, NULL) == 0 &&
            flock(set->folder, LOCK_UN) == 0) ||
           fail_to_lock(set, fault);
}

bool changeset_stop(struct changeset *set, struct fault *fault)
{
    return (lock(set->folder, LOCK_EX) && futimens(set->running, NULL) == 0 &&
            flock(set->running, LOCK_UN) == 0) ||
           fail_to_lock(set, fault);
}

bool changeset_try_lock(const struct changeset *set)
{
    return flock(set->folder, LOCK_EX | LOCK_NB) == 0;
}

void changeset_unlock(const struct changeset *set)
{
    (void)flock(set->folder, LOCK_UN);
}

bool changeset_read_list(int folder, const char *name, struct list *list)
{
    AUTO_CLOSE int fd = tree_open_file(folder, name);
    AUTO_BUFFER struct buffer bytes = {0};

    if (fd < 0 || !storage_read_fd(fd, LIST_BYTES_MAX, &bytes))
        return fd < 0 && errno == ENOENT;
    for (struct slice rest = buffer_slice(&bytes), item; slice_cut(&rest, '\0', &item);)
        list_add(list, item);
    errno = ENOMEM;
    return !list->failed;
}

bool changeset_write_list(int folder, const char *name, const struct list *list)
{
    AUTO_BUFFER struct buffer bytes = {0};

    for (size_t i = 0; i < list->count; i++)
        buffer_add(&bytes, (struct slice){list->at[i], strlen(list->at[i]) + 1});
    errno = ENOMEM;
    return !list->failed && !bytes.failed && tree_write(folder, name, buffer_slice(&bytes), 0600);
}

bool changeset_is_running(const struct changeset *set)
{
    AUTO_CLOSE int probe = openat(set->folder, RUNNING, O_RDWR | O_CLOEXEC);

    return probe < 0 || flock(probe, LOCK_EX | LOCK_NB) != 0;
}

bool changeset_has(const struct changeset *set, const char *name)
{
    return faccessat(set->folder, name, F_OK, 0) == 0;
}

struct timespec changeset_birth(const struct changeset *set)
{
    struct stat status;

    return fstatat(set->folder, MADE, &status, 0) == 0 ? status.st_mtim : (struct timespec){0};
}

void changeset_renew(const struct changeset *set)
{
    (void)utimensat(set->folder, MADE, NULL, 0);
}

static int64_t last_use_ns(const char *group, const char *name)
{
    char path[PATH_MAX];
    struct stat status;

    (void)snprintf(path, sizeof(path), "%s/%s/" RUNNING, group, name);
    return stat(path, &status) == 0 ? stamp_of(&status).ctime_ns : 0;
}

bool changeset_choose(const char *group, enum changeset_choice choice, struct buffer *name,
                      struct fault *fault)
{
    AUTO_LIST struct list names = {0};
    AUTO_BUFFER struct buffer drafts = {0};
    size_t count = 0;
    int64_t latest_ns = 0;

    changeset_list(group, &names);
    for (; count < names.count && changeset_run_number(names.at[count]) == 0; count++) {
        const int64_t used_ns = last_use_ns(group, names.at[count]);
        latest_ns = used_ns > latest_ns ? used_ns : latest_ns;
        buffer_printf(&drafts, "%s%s", count > 0 ? ", " : "", names.at[count]);
    }

    const char *run = count < names.count ? names.at[names.count - 1] : NULL;
    if (run != NULL &&
        (choice == CHOOSE_RUN || (choice == CHOOSE_EITHER && last_use_ns(group, run) >= latest_ns)))
        buffer_add_text(name, run);
    else if (choice == CHOOSE_RUN)
        return fault_set(fault,
                         "there is nothing to undo: no run here was started with --undoable");
    else if (count == 1 || list_has(&names, CHANGESET_DEFAULT))
        buffer_add_text(name, count == 1 ? names.at[0] : CHANGESET_DEFAULT);
    else if (count == 0)
        return fault_set(fault, "this workspace has no draft; start one with: postern run --draft");
    else
        return fault_set(fault, "choose a draft with --draft=NAME: %s", buffer_text(&drafts));
    return (!name->failed && !names.failed) || fault_memory(fault);
}

bool changeset_remove(struct changeset *set, struct fault *fault)
{
    char name[sizeof(TEMPORARY "18446744073709551615")];
    struct stat status;
    uint64_t size = 0;

    if (fstat(set->folder, &status) != 0)
        return fault_errno(fault, "cannot remove %s", set->path);
    (void)snprintf(name, sizeof(name), TEMPORARY "%" PRIu64, (uint64_t)status.st_ino);
    return (renameat(set->group, set->name, set->group, name) == 0 &&
            tree_remove(set->group, name, &size)) ||
           fault_errno(fault, "cannot remove %s", set->path);
}

/* A temporary folder is locked while it is in use, and the group's lock covers its making. */
void changeset_sweep(const char *group)
{
    AUTO_CLOSE int guard = open_folder(AT_FDCWD, group);
    AUTO_LIST struct list children = {0};
    uint64_t size = 0;

    if (guard < 0 || flock(guard, LOCK_EX | LOCK_NB) != 0)
        return;
    path_list_children(group, &children);
    (void)flock(guard, LOCK_UN);
    for (size_t i = 0; i < children.count; i++) {
        const char *name = path_name(children.at[i]);
        AUTO_CLOSE int fd = slice_starts(slice_of(name), TEMPORARY) ? open_folder(guard, name) : -1;
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            (void)tree_remove(guard, name, &size);
    }
}

void changeset_close(struct changeset *set)
{
    storage_close(&set->running);
    storage_close(&set->base);
    storage_close(&set->tree);
    storage_close(&set->folder);
    storage_close(&set->group);
}

bool scratch_make(struct scratch *scratch, const struct changeset *set, struct fault *fault)
{
    if (scratch->folder >= 0)
        return true;

    AUTO_CLOSE int guard = open_folder(set->group, ".");
    (void)snprintf(scratch->path, sizeof(scratch->path), "%.*s" TEMPORARY "XXXXXX",
                   (int)(path_name(set->path) - set->path), set->path);
    if (guard >= 0 && lock(guard, LOCK_EX) && mkdtemp(scratch->path) != NULL)
        scratch->folder = open_folder(AT_FDCWD, scratch->path);
    return (scratch->folder >= 0 && lock(scratch->folder, LOCK_EX)) ||
           fault_errno(fault, "cannot make a temporary folder beside %s", set->path);
}

void scratch_remove(struct scratch *scratch)
{
    uint64_t size = 0;

    if (scratch->folder >= 0)
        (void)tree_remove(AT_FDCWD, scratch->path, &size);
    storage_close(&scratch->folder);
}
