/* What tree.h, clone.h and mounts.h leave to each system. */
#include "policy/base/tree.h"

#include "policy/base/clone.h"
#include "policy/base/content.h"
#include "policy/base/mounts.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/file.h"

/* One name at a time, each from the folder before it, so that none can be swapped for a link. */
static int open_without_links(int base, const char *path, int flags)
{
    AUTO_CLOSE int fd =
        openat(base, base == AT_FDCWD && path_is_absolute(path) ? "/" : ".", O_PATH);
    struct slice rest = slice_of(path + strspn(path, "/")), word;
    char name[NAME_MAX + 1];

    for (bool has_more = true; has_more && fd >= 0;) {
        has_more = slice_cut(&rest, '/', &word);
        errno = ENOENT;
        if (!slice_copy(word.length > 0 ? word : slice_of("."), name, sizeof(name)) ||
            (!descriptor_state(fd)->is_root && strchr(name, ':') != NULL))
            return -1;

        const int next = openat(fd, name, O_NOFOLLOW | (has_more ? O_PATH | O_DIRECTORY : flags));
        storage_close(&fd);
        fd = next;
    }
    return storage_take(&fd);
}

int tree_open(int base, const char *path)
{
    return open_without_links(base, path, O_PATH);
}

int tree_open_host(const char *path)
{
    return open_without_links(AT_FDCWD, path, O_PATH);
}

int tree_open_file(int base, const char *path)
{
    return open_without_links(path_is_absolute(path) ? AT_FDCWD : base, path, O_RDONLY);
}

bool tree_stat(int base, const char *path, struct stat *status)
{
    AUTO_CLOSE int fd = tree_open(base, path);

    return fd >= 0 && fstat(fd, status) == 0;
}

bool tree_set_mode(int fd, mode_t mode)
{
    return fchmod(fd, mode) == 0;
}

/* Whoever may write a file can set all of its times. */
bool tree_keeps_change_times(int fd)
{
    (void)fd;
    return false;
}

bool clone_content(int from, const struct stat *status, int to)
{
    return content_copy_range(from, to, 0, status->st_size);
}

int clone_by_name(int from, const struct stat *status, int folder, const char *name, mode_t mode)
{
    (void)from;
    (void)status;
    (void)folder;
    (void)name;
    (void)mode;
    errno = ENOSYS;
    return -1;
}

bool clone_shares_blocks(int from, int folder)
{
    (void)from;
    (void)folder;
    errno = ENOSYS;
    return false;
}

bool clone_rename_new(int folder, const char *from, const char *to)
{
    return file_rename(folder, from, folder, to, false);
}

/* Only an administrator may flush a volume. */
bool clone_flush(int fd)
{
    (void)fd;
    errno = ENOSYS;
    return false;
}

long long clone_file_clock_ns(void)
{
    struct timespec now = {0};

    (void)clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* A volume's second place is a junction, and so counts as a link. */
bool mounts_read(struct mounts *mounts)
{
    mounts->has_aliases = false;
    return true;
}

void mounts_list_aliases(const struct mounts *mounts, const char *real, struct list *aliases)
{
    (void)mounts;
    (void)real;
    (void)aliases;
}

void mounts_free(struct mounts *mounts)
{
    list_free(&mounts->texts);
}
