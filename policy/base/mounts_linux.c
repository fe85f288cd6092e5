#include "policy/base/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "policy/base/path.h"
#include "policy/base/storage.h"

enum {
    TABLE_MAX = 64 << 20,
    ESCAPE_LENGTH = 4,
};

struct mount_point {
    const char *device;
    const char *root; /* the folder of that device's file system which is mounted */
    const char *path;
};

/* The kernel writes a blank, a line break and a backslash as an octal escape. */
static void keep_field(struct mounts *mounts, struct slice *line)
{
    AUTO_BUFFER struct buffer text = {0};
    struct slice field;

    (void)slice_cut(line, ' ', &field);
    while (field.length > 0) {
        const char *at = field.at;
        const bool is_escape = at[0] == '\\' && field.length >= ESCAPE_LENGTH;
        buffer_add_byte(
            &text, (char)(is_escape ? (at[1] & 7) << 6 | (at[2] & 7) << 3 | (at[3] & 7) : at[0]));
        field = slice_skip(field, is_escape ? ESCAPE_LENGTH : 1);
    }
    mounts->texts.failed |= text.failed;
    list_add(&mounts->texts, buffer_slice(&text));
}

static bool add_mount(struct mounts *mounts, struct slice line)
{
    struct mount_point *grown =
        list_grow(mounts->at, mounts->count, &mounts->capacity, sizeof(*grown));
    struct slice id;

    if (grown == NULL)
        return false;
    mounts->at = grown;
    (void)slice_cut(&line, ' ', &id);
    (void)slice_cut(&line, ' ', &id);
    for (int field = 0; field < 3; field++)
        keep_field(mounts, &line);
    if (mounts->texts.failed)
        return false;

    char *const *fields = &mounts->texts.at[mounts->texts.count - 3];
    const struct mount_point added = {fields[0], fields[1], fields[2]};
    for (size_t i = 0; i < mounts->count && !mounts->has_aliases; i++)
        mounts->has_aliases =
            strcmp(grown[i].device, added.device) == 0 &&
            (path_within(grown[i].root, added.root) || path_within(added.root, grown[i].root));
    grown[mounts->count++] = added;
    return true;
}

bool mounts_read(struct mounts *mounts)
{
    AUTO_CLOSE int fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer table = {0};
    struct slice line;

    if (fd < 0 || !storage_read_fd(fd, TABLE_MAX, &table))
        return false;
    errno = ENOMEM;
    for (struct slice rest = buffer_slice(&table); slice_cut(&rest, '\n', &line);)
        if (!add_mount(mounts, line))
            return false;
    return true;
}

/* The deepest mount on the way, and of several at one path the last. NULL only in a chroot. */
static const struct mount_point *find_mount(const struct mounts *mounts, const char *path)
{
    const struct mount_point *found = NULL;

    for (size_t i = 0; i < mounts->count; i++)
        if (path_within(path, mounts->at[i].path) &&
            (found == NULL || path_within(mounts->at[i].path, found->path)))
            found = &mounts->at[i];
    return found;
}

/* Gives a path within `from` the same place within `to`. */
static bool move_path(char out[PATH_MAX], const char *path, const char *from, const char *to)
{
    const char *rest = path_after(path, from);

    return rest[0] == '\0' ? slice_copy(slice_of(to), out, PATH_MAX) : path_join(out, to, rest);
}

void mounts_list_aliases(const struct mounts *mounts, const char *real, struct list *aliases)
{
    const struct mount_point *own = mounts->has_aliases ? find_mount(mounts, real) : NULL;
    char on_device[PATH_MAX];
    char alias[PATH_MAX];

    if (own == NULL || !move_path(on_device, real, own->path, own->root))
        return;
    for (const struct mount_point *each = mounts->at; each < mounts->at + mounts->count; each++)
        if (each != own && strcmp(each->device, own->device) == 0 &&
            path_within(on_device, each->root) &&
            move_path(alias, on_device, each->root, each->path) &&
            find_mount(mounts, alias) == each)
            list_add(aliases, slice_of(alias));
}

void mounts_free(struct mounts *mounts)
{
    free(mounts->at);
    list_free(&mounts->texts);
}
