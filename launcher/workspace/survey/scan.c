#include "launcher/workspace/survey/scan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "policy/base/fd.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"
#include "policy/files/known.h"

enum {
    BILLION = 1000000000,
    /* A change within one tick of the clock would leave the change time as it was. */
    FINE_TICK_NS = 20000000,
    COARSE_TICK_SECONDS = 2,
    PLAIN_FOLDER = '-', /* beside enum scan_type: one to enter, but not to report */
};

/* The memory is the stamp, then for each folder this head and `size` bytes of type, name, NUL. */
struct head {
    uint64_t inode;
    uint64_t changed_ns;
    uint64_t size;
};

struct walk {
    struct scan *scan;
    int root;
    dev_t device;
    bool times_hold;
    uint64_t started_ns;
    size_t *slots; /* offsets of heads in the old memory, hashed by inode; 0 for none */
    size_t slot_count;
    struct buffer queue; /* paths from the root, NUL after each */
    struct buffer memory;
    struct buffer names;
};

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * BILLION + (uint64_t)time.tv_nsec;
}

/* False unless a whole record starts at `offset`. */
static bool read_head(const struct buffer *memory, size_t offset, struct head *head)
{
    if (memory->length - offset < sizeof(*head))
        return false;
    memcpy(head, memory->at + offset, sizeof(*head));
    offset += sizeof(*head);
    return head->size <= memory->length - offset &&
           (head->size == 0 || memory->at[offset + head->size - 1] == '\0');
}

static size_t first_slot(const struct walk *walk, uint64_t inode)
{
    return (size_t)((inode * UINT64_C(0x9e3779b97f4a7c15)) >> 32) % walk->slot_count;
}

static bool index_memory(struct walk *walk)
{
    const struct buffer *memory = &walk->scan->memory;
    const size_t start = sizeof(walk->scan->stamp);
    struct head head;

    if (memory->length <= start || memcmp(memory->at, &walk->scan->stamp, start) != 0)
        return true;
    walk->slot_count = 2 * (memory->length / sizeof(head)) + 1;
    walk->slots = calloc(walk->slot_count, sizeof(*walk->slots));
    if (walk->slots == NULL)
        return false;
    for (size_t at = start; read_head(memory, at, &head); at += sizeof(head) + head.size) {
        size_t slot = first_slot(walk, head.inode);
        while (walk->slots[slot] != 0)
            slot = (slot + 1) % walk->slot_count;
        walk->slots[slot] = at;
    }
    return true;
}

static bool recall(const struct walk *walk, const char *path, struct stat *folder,
                   struct slice *names)
{
    const struct buffer *memory = &walk->scan->memory;
    struct head head;

    if (walk->slots == NULL || fstatat(walk->root, path, folder, AT_SYMLINK_NOFOLLOW) != 0 ||
        folder->st_dev != walk->device)
        return false;
    for (size_t slot = first_slot(walk, folder->st_ino); walk->slots[slot] != 0;
         slot = (slot + 1) % walk->slot_count) {
        if (read_head(memory, walk->slots[slot], &head) && head.inode == folder->st_ino &&
            head.changed_ns == nanoseconds(folder->st_ctim)) {
            *names = (struct slice){memory->at + walk->slots[slot] + sizeof(head), head.size};
            return true;
        }
    }
    return false;
}

static void remember(struct walk *walk, const struct stat *folder, struct slice names)
{
    const struct head head = {folder->st_ino, nanoseconds(folder->st_ctim), names.length};
    const uint64_t tick =
        folder->st_ctim.tv_nsec != 0 ? FINE_TICK_NS : (uint64_t)COARSE_TICK_SECONDS * BILLION;

    if (!walk->times_hold || folder->st_dev != walk->device ||
        head.changed_ns + tick > walk->started_ns ||
        walk->memory.length + sizeof(head) + names.length > SCAN_MEMORY_MAX)
        return;
    buffer_add(&walk->memory, (struct slice){(const char *)&head, sizeof(head)});
    buffer_add(&walk->memory, names);
}

static void note_name(void *context, int folder, const struct dirent *item)
{
    struct walk *walk = context;
    const char *name = item->d_name;
    unsigned type = item->d_type;
    struct stat status;

    walk->scan->names_read++;
    if (name[0] == '.' && (name[1] == '\0' || strcmp(name, "..") == 0))
        return;
    if (type == DT_UNKNOWN && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        type = IFTODT(status.st_mode);

    const bool wanted = walk->scan->wants(walk->scan->context, name);
    if (type == DT_DIR)
        buffer_add_byte(&walk->names, wanted ? (char)SCAN_FOLDER : (char)PLAIN_FOLDER);
    else if (wanted)
        buffer_add_byte(&walk->names, type == DT_LNK ? (char)SCAN_LINK : (char)SCAN_FILE);
    else
        return;
    buffer_add(&walk->names, (struct slice){name, strlen(name) + 1});
}

/* False with errno set. */
static bool read_names(struct walk *walk, const char *path, struct stat *folder,
                       struct slice *names)
{
    AUTO_CLOSE int fd = openat(walk->root, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0 || fstat(fd, folder) != 0)
        return false;
    buffer_truncate(&walk->names, 0);
    if (!fd_list(fd, note_name, walk))
        return false;
    *names = buffer_slice(&walk->names);
    return true;
}

static void follow_names(struct walk *walk, const char *folder, struct slice names)
{
    struct scan *scan = walk->scan;
    char path[PATH_MAX];

    while (names.length > 0) {
        struct slice item;
        (void)slice_cut(&names, '\0', &item);
        if (item.length < 2)
            continue;
        const char type = item.at[0];
        if (!path_join(path, folder, item.at + 1)) {
            scan->complete = false;
            continue;
        }
        if (type != PLAIN_FOLDER)
            scan->found(scan->context, path, (enum scan_type)type);
        if ((type == PLAIN_FOLDER || type == SCAN_FOLDER) &&
            !known_has(known_unscanned, item.at + 1))
            buffer_add(&walk->queue, (struct slice){path, strlen(path) + 1});
    }
}

/* A sandbox can lock a folder, or one above it, just while the scan passes, and then unlock it. */
static void note_unread(struct walk *walk, const char *path)
{
    struct stat status;

    if (errno != EACCES)
        walk->scan->complete &= errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    else if (fstatat(walk->root, path, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
             status.st_uid == geteuid())
        walk->scan->found(walk->scan->context, path, SCAN_LOCKED);
}

static void visit(struct walk *walk, const char *folder)
{
    const char *path = folder[0] == '\0' ? "." : folder;
    struct stat status;
    struct slice names;

    if (strlen(walk->scan->root) + 1 + strlen(folder) > SCAN_PATH_MAX) {
        walk->scan->found(walk->scan->context, path, SCAN_TOO_DEEP);
    } else if (!recall(walk, path, &status, &names) && !read_names(walk, path, &status, &names)) {
        note_unread(walk, path);
    } else if (path_is_locked(&status)) {
        walk->scan->found(walk->scan->context, path, SCAN_LOCKED);
    } else {
        remember(walk, &status, names);
        follow_names(walk, folder, names);
    }
}

static void visit_all(struct walk *walk)
{
    char folder[PATH_MAX];
    size_t visited = 0;

    buffer_add(&walk->memory, (struct slice){(const char *)&walk->scan->stamp, sizeof(uint64_t)});
    buffer_add_byte(&walk->queue, '\0');
    for (size_t at = 0; at < walk->queue.length; at += strlen(folder) + 1) {
        if (visited++ == walk->scan->most_folders || walk->queue.length > SCAN_MEMORY_MAX) {
            walk->scan->complete = false;
            return;
        }
        (void)slice_copy(slice_of(walk->queue.at + at), folder, sizeof(folder));
        visit(walk, folder);
    }
}

bool scan_run(struct scan *scan)
{
    AUTO_CLOSE int root = open(scan->root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    struct timespec now;

    if (root < 0 || fstatat(root, ".", &status, 0) != 0 || clock_gettime(CLOCK_REALTIME, &now) != 0)
        return false;

    struct walk walk = {.scan = scan,
                        .root = root,
                        .device = status.st_dev,
                        .times_hold = tree_keeps_change_times(root),
                        .started_ns = nanoseconds(now)};
    if (!index_memory(&walk))
        return false;
    scan->names_read = 0;
    scan->complete = true;
    visit_all(&walk);

    const bool failed = walk.queue.failed || walk.names.failed || walk.memory.failed;
    buffer_free(&scan->memory);
    scan->memory = walk.memory;
    buffer_free(&walk.queue);
    buffer_free(&walk.names);
    free(walk.slots);
    errno = ENOMEM;
    return !failed;
}
