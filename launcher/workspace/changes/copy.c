/*
 * Two passes. The first walks the tree and writes down what there is to copy. The second copies
 * it a batch at a time, on several threads, since making small files is bound by the processor.
 */
#include "launcher/workspace/changes/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "launcher/workspace/changes/cursor.h"
#include "launcher/workspace/changes/walk.h"
#include "policy/base/clock.h"
#include "policy/base/clone.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

#define PLAN "plan"
#define SECOND_NS INT64_C(1000000000)

enum {
    BATCH_NODES = 4096,
    TURN_NODES = 64,
    THREADS_MAX = 8,
    QUIET_MS = 1000,
    PROGRESS_STEP_MS = 200,
    TICK_PAUSE_US = 500,
    TICK_WAIT_MS = 2500,
};

struct copying {
    const struct copy_job *job;
    uint64_t files, bytes; /* to copy */
    char sample[PATH_MAX]; /* a file among them */
    size_t unread;
    char first_unread[PATH_MAX];
    struct node *nodes; /* the batch, whose paths are in `paths` */
    struct list paths;
    struct list narrow_folders; /* "MODE PATH" of each that its owner cannot write, in order */
    atomic_size_t next, copied;
    atomic_int error;
    const char *failed_path;
    int64_t next_progress_ms;
    bool showed_progress;
};

void copy_add_size(struct buffer *text, uint64_t bytes)
{
    static const char units[] = "kMGT";
    double amount = (double)bytes / 1000;
    size_t unit = 0;

    for (; amount >= 1000 && units[unit + 1] != '\0'; unit++)
        amount /= 1000;
    buffer_printf(text, amount < 10 ? "%.1f %cB" : "%.0f %cB", amount, units[unit]);
}

static void note_unread(struct copying *copying, const char *path)
{
    if (copying->unread++ == 0)
        (void)slice_copy(slice_of(path), copying->first_unread, PATH_MAX);
}

static bool remove_stale(const struct copy_job *job, const struct node *stale)
{
    AUTO_CURSOR struct cursor to = CURSOR(job->to);
    const struct place place = cursor_find(&to, stale->path);
    uint64_t size = 0;

    return place.folder < 0 ? walk_is_barred(errno)
                            : tree_remove(place.folder, place.name, &size) || errno == ENOTDIR;
}

static bool still_serves(const struct node *earlier, const struct node *node)
{
    return earlier->mode == node->mode && ((earlier->flags | node->flags) & NODE_LEFT_OUT) == 0 &&
           (S_ISDIR(node->mode) || stamp_matches(&earlier->original, &node->original));
}

/* Removes the copies before `node`, or with NULL all, and the one at it unless it still serves. */
static bool catch_up(const struct copy_job *job, struct inventory *earlier,
                     const struct node **next, struct node *node)
{
    for (; *next != NULL; *next = inventory_next(earlier)) {
        const int order = node != NULL ? path_compare((*next)->path, node->path) : -1;
        if (order > 0)
            break;
        const bool both_folders = order == 0 && S_ISDIR((*next)->mode) && S_ISDIR(node->mode) &&
                                  (node->flags & NODE_LEFT_OUT) == 0;
        if (order == 0 && still_serves(*next, node))
            node->flags &= (uint16_t)~NODE_PENDING;
        else if (!both_folders && !remove_stale(job, *next))
            return false;
    }
    return inventory_is_sound(earlier);
}

/* Sets the node's flags, and enters it if it is a folder to copy. */
static bool take_choice(struct copying *copying, struct walk *walk, enum copy_choice choice,
                        struct node *node)
{
    static const uint16_t flags[] = {[COPY_LEFT_OUT] = NODE_LEFT_OUT,
                                     [COPY_ONCE] = NODE_PENDING,
                                     [COPY_WITH_BASE] = NODE_PENDING | NODE_WITH_BASE,
                                     [COPY_FROM_GIT] =
                                         NODE_PENDING | NODE_WITH_BASE | NODE_FROM_GIT};

    node->flags = flags[choice];
    if (choice == COPY_LEFT_OUT || !S_ISDIR(node->mode) || walk_enter(walk, walk->path))
        return true;
    node->flags = NODE_LEFT_OUT;
    note_unread(copying, node->path);
    return walk_is_barred(errno);
}

static bool write_plan(struct copying *copying)
{
    const struct copy_job *job = copying->job;
    AUTO_WALK struct walk walk = {.root = job->from};
    AUTO_INVENTORY struct inventory earlier = {0}, plan = {0};
    char *after_prefix, path[PATH_MAX];

    if ((job->earlier != NULL && !inventory_open(&earlier, job->folder, job->earlier)) ||
        !inventory_create(&plan, job->folder, PLAN) || !walk_enter(&walk, ""))
        return false;
    after_prefix = stpcpy(path, job->prefix);

    const struct node *next = inventory_next(&earlier);
    for (const struct node *found; (found = walk_next(&walk)) != NULL;) {
        struct node node = *found;
        (void)slice_copy(slice_of(found->path), after_prefix, PATH_MAX - strlen(job->prefix));
        node.path = path;

        const enum copy_choice choice = job->choose(job->context, &node);
        if (choice == COPY_NOT_LISTED)
            continue;
        if (!take_choice(copying, &walk, choice, &node) || !catch_up(job, &earlier, &next, &node))
            return false;
        inventory_add(&plan, &node);
        if ((node.flags & NODE_PENDING) == 0)
            continue;
        copying->files++;
        copying->bytes += walk.disk_bytes * (choice >= COPY_WITH_BASE ? 2 : 1);
        if (copying->sample[0] == '\0' && S_ISREG(node.mode) && node.original.size > 0)
            (void)slice_copy(slice_of(after_prefix), copying->sample, PATH_MAX);
    }
    return catch_up(job, &earlier, &next, NULL) && inventory_commit(&plan);
}

static bool shares_blocks(const struct copying *copying)
{
    const struct copy_job *job = copying->job;
    AUTO_CLOSE int from = tree_open_file(job->from, copying->sample);

    return from >= 0 && clone_shares_blocks(from, job->folder);
}

static bool check_room(const struct copying *copying, struct fault *fault)
{
    AUTO_BUFFER struct buffer text = {0};
    struct statvfs disk;

    if (fstatvfs(copying->job->folder, &disk) != 0)
        return fault_errno(fault, "cannot measure the free space for the copy");

    const uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (disk.f_files > 0 && copying->files > disk.f_favail) {
        buffer_printf(&text, "%" PRIu64 " files, and the disk can take %" PRIu64, copying->files,
                      (uint64_t)disk.f_favail);
    } else if (disk.f_blocks > 0 && copying->bytes > room && !shares_blocks(copying)) {
        copy_add_size(&text, copying->bytes);
        buffer_add_text(&text, ", and the disk has ");
        copy_add_size(&text, room);
    } else {
        return true;
    }
    return fault_set(fault,
                     "a copy of the workspace will not fit: it needs %s. Free some space, leave "
                     "large folders out with a hide line, or set XDG_STATE_HOME to another disk",
                     buffer_text(&text));
}

/* A second write within one tick of the file clock, or a coarser file system's, won't show. */
static bool is_recent(const struct stamp *stamp, int64_t now_ns)
{
    return stamp->ctime_ns + (stamp->ctime_ns % SECOND_NS == 0 ? 2 * SECOND_NS : 0) >= now_ns;
}

struct cursors {
    struct cursor from, to, base;
};

static bool copy_file(const struct copy_job *job, struct cursors *at, struct node *node)
{
    const int64_t now_ns = clone_file_clock_ns();
    const uint16_t private_mode = (node->mode & S_IFMT) | S_IRUSR | S_IWUSR;
    const struct place from = cursor_find(&at->from, node->path + strlen(job->prefix));
    const struct place to = from.folder < 0 ? from : cursor_find(&at->to, node->path);
    struct node ignored;

    if (!place_copy(from, to, job->base < 0 ? private_mode : node->mode, TIME_KEPT, node)) {
        node->flags |= NODE_LEFT_OUT;
        if (errno != EACCES)
            node->mode = 0; /* it has gone since the walk, if this is no failure */
        return walk_is_barred(errno) || errno == EINVAL;
    }
    if (is_recent(&node->original, now_ns)) {
        node->original.ctime_ns = 0;
        node->flags |= NODE_WITH_BASE;
    }
    return job->base < 0 || (node->flags & NODE_WITH_BASE) == 0 ||
           place_copy(to, cursor_make(&at->base, node->path, S_IRWXU), private_mode, TIME_NOW,
                      &ignored);
}

/* On a terminal one line counts up. Elsewhere it is said once. */
static void show_progress(struct copying *copying)
{
    const bool on_terminal = isatty(STDERR_FILENO);

    if (clock_now_ms() < copying->next_progress_ms || (copying->showed_progress && !on_terminal))
        return;
    (void)fprintf(stderr, "%spostern: copying the workspace: %zu of %" PRIu64 " files%s",
                  on_terminal ? "\r" : "", atomic_load(&copying->copied), copying->files,
                  on_terminal ? "" : "\n");
    copying->showed_progress = true;
    copying->next_progress_ms = clock_now_ms() + PROGRESS_STEP_MS;
}

static void take_turns(struct copying *copying, bool shows_progress)
{
    const struct copy_job *job = copying->job;
    struct cursors at = {CURSOR(job->from), CURSOR(job->to), CURSOR(job->base)};
    const size_t count = copying->paths.count;

    for (size_t first; (first = atomic_fetch_add(&copying->next, TURN_NODES)) < count;) {
        for (size_t i = first; i < first + TURN_NODES && i < count && copying->error == 0; i++) {
            struct node *node = &copying->nodes[i];
            if ((node->flags & NODE_PENDING) == 0)
                continue;
            if (shows_progress && (i == first || node->original.size > (1U << 20)))
                show_progress(copying);
            if (!S_ISDIR(node->mode) && !copy_file(job, &at, node) &&
                atomic_exchange(&copying->error, errno) == 0)
                copying->failed_path = node->path;
            copying->copied++;
        }
    }
    cursor_close(&at.from);
    cursor_close(&at.to);
    cursor_close(&at.base);
}

static void *help_copy(void *copying)
{
    take_turns(copying, false);
    return NULL;
}

static bool copy_batch(struct copying *copying, size_t pending)
{
    const long processors = pending > TURN_NODES ? sysconf(_SC_NPROCESSORS_ONLN) : 1;
    pthread_t threads[THREADS_MAX - 1];
    size_t started = 0;

    copying->next = 0;
    while (started < COUNT_OF(threads) && (long)started + 1 < processors &&
           pthread_create(&threads[started], NULL, help_copy, copying) == 0)
        started++;
    take_turns(copying, true);
    while (started > 0)
        (void)pthread_join(threads[--started], NULL);
    errno = copying->error;
    return errno == 0;
}

static bool make_folder(struct copying *copying, struct cursor *to, struct node *node)
{
    const mode_t mode = copying->job->base < 0 ? S_IRWXU : node->mode & ACCESSPERMS;
    const struct place place = cursor_find(to, node->path);
    struct node there;

    copying->failed_path = node->path;
    if (place.folder >= 0 && mkdirat(place.folder, place.name, mode | S_IRWXU) == 0) {
        if ((mode & S_IRWXU) != S_IRWXU)
            list_printf(&copying->narrow_folders, "%03o %s", mode, node->path);
        return true;
    }
    /* An earlier job has made it. The inventory must agree with the mode that it has. */
    if (errno != EEXIST || !place_look(place, &there) || !S_ISDIR(there.mode))
        return false;
    if (copying->job->base >= 0)
        node->mode = there.mode;
    return true;
}

/* Fills the batch, and makes its folders. */
static bool read_batch(struct copying *copying, struct inventory *plan, size_t *pending)
{
    AUTO_CURSOR struct cursor to = CURSOR(copying->job->to);
    struct list *paths = &copying->paths;
    const struct node *next;

    copying->failed_path = NULL;
    list_free(paths);
    *pending = 0;
    while (paths->count < BATCH_NODES && (next = inventory_next(plan)) != NULL) {
        list_add(paths, slice_of(next->path));
        if (paths->failed)
            return false;

        struct node *node = &copying->nodes[paths->count - 1];
        *node = *next;
        node->path = paths->at[paths->count - 1];
        *pending += (node->flags & NODE_PENDING) != 0;
        if ((node->flags & NODE_PENDING) != 0 && S_ISDIR(node->mode) &&
            !make_folder(copying, &to, node))
            return false;
    }
    copying->failed_path = NULL;
    return inventory_is_sound(plan) && !copying->narrow_folders.failed;
}

static bool narrow_folders(const struct copying *copying)
{
    AUTO_CURSOR struct cursor to = CURSOR(copying->job->to);

    for (size_t i = copying->narrow_folders.count; i-- > 0;) {
        char *path;
        const mode_t mode = (mode_t)strtoul(copying->narrow_folders.at[i], &path, 8);
        const struct place place = cursor_find(&to, path + 1);
        if (place.folder < 0 || fchmodat(place.folder, place.name, mode, AT_SYMLINK_NOFOLLOW) != 0)
            return false;
    }
    return true;
}

/* A write to a copy must give it a later ctime than its stamp has, so let the clock move on. */
static bool wait_for_tick(int fd)
{
    const int64_t deadline = clock_now_ms() + TICK_WAIT_MS;
    struct stat first, now;

    if (futimens(fd, NULL) != 0 || fstat(fd, &first) != 0)
        return false;
    while (futimens(fd, NULL) == 0 && fstat(fd, &now) == 0) {
        if (stamp_of(&now).ctime_ns != stamp_of(&first).ctime_ns)
            return true;
        errno = ENOTSUP;
        if (clock_now_ms() > deadline)
            break;
        (void)usleep(TICK_PAUSE_US);
    }
    return false;
}

static bool follow_plan(struct copying *copying)
{
    const struct copy_job *job = copying->job;
    AUTO_INVENTORY struct inventory plan = {0}, done = {0};
    size_t pending;

    copying->nodes = calloc(BATCH_NODES, sizeof(*copying->nodes));
    if (copying->nodes == NULL || !inventory_open(&plan, job->folder, PLAN) ||
        !inventory_create(&done, job->folder, job->inventory))
        return false;
    do {
        if (!read_batch(copying, &plan, &pending) || !copy_batch(copying, pending))
            return false;
        for (size_t i = 0; i < copying->paths.count; i++) {
            struct node *node = &copying->nodes[i];
            if (node->mode == 0)
                continue;
            if ((node->flags & NODE_PENDING) != 0 && (node->flags & NODE_LEFT_OUT) != 0)
                note_unread(copying, node->path);
            node->flags &= (uint16_t)~NODE_PENDING;
            inventory_add(&done, node);
        }
    } while (copying->paths.count == BATCH_NODES);
    return narrow_folders(copying) && (job->base < 0 || wait_for_tick(fileno(done.file))) &&
           inventory_commit(&done) && unlinkat(job->folder, PLAN, 0) == 0;
}

bool copy_tree(const struct copy_job *job, struct fault *fault)
{
    struct copying copying = {.job = job,
                              .next_progress_ms = clock_now_ms() + clock_limit("COPY", QUIET_MS)};
    const mode_t mask = umask(0);
    const bool copied =
        (write_plan(&copying) || fault_errno(fault, "cannot list the workspace for a copy")) &&
        check_room(&copying, fault) &&
        (follow_plan(&copying) ||
         fault_errno(fault, "cannot copy %s",
                     copying.failed_path != NULL ? copying.failed_path : "the workspace"));

    (void)umask(mask);
    if (copying.showed_progress && isatty(STDERR_FILENO))
        (void)fputs("\r\033[K", stderr);
    if (copied && copying.unread == 1)
        fault_say("%s cannot be read, and is not in the copy", copying.first_unread);
    else if (copied && copying.unread > 1)
        fault_say("%s and %zu more paths cannot be read, and are not in the copy",
                  copying.first_unread, copying.unread - 1);
    free(copying.nodes);
    list_free(&copying.paths);
    list_free(&copying.narrow_folders);
    return copied;
}
