/*
 * Lets the command remove and make anew a single file that has a private copy. git replaces a file
 * in that way, and the kernel refuses it, since the copy is a mount. So a removal empties the copy
 * and takes its permissions away, and a later creation gives it back. The removal of an empty
 * folder that is such a mount succeeds, and leaves it there.
 *
 * No guard depends on this: whatever goes on in the kernel meets the mount.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher/linux/broker/handlers.h"
#include "launcher/linux/process/procfs.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"

enum {
    NONE = -1,
    STATUS_MAX = 65536,
    FLAGS_KEPT = O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC,
};

/* Which argument holds what. The path comes right after `base`, and the mode after `flags`. */
static const struct form {
    int number;
    int base;
    int flags; /* NONE for a removal */
    bool is_for_folder;
} forms[] = {
#ifdef SYS_open
    {SYS_open, NONE, 1, false}, {SYS_unlink, NONE, NONE, false}, {SYS_rmdir, NONE, NONE, true},
#endif
    {SYS_openat, 0, 2, false},  {SYS_unlinkat, 0, NONE, false},
};

void broker_name_copy(const char *path, const struct stat *status, struct list *copies)
{
    list_add(copies, slice_of(path_name(path)));
    list_printf(copies, "/%ju/%ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
}

/* -1 unless the call names one of the copies. Most calls are told apart by the name alone. */
static int open_copy(const struct broker *broker, const struct call *call, const struct form *form,
                     struct stat *status)
{
    const int base = form->base == NONE ? AT_FDCWD : call_int(call, (size_t)form->base);
    AUTO_LIST struct list names = {0};
    char path[PATH_MAX] UNZEROED;

    if (!call_read_path(call, call->arguments[form->base + 1], path))
        return -1;
    while (slice_ends(slice_of(path), "/") && path_up(path))
        continue;
    if (!list_has(&broker->file_copies, path_name(path)))
        return -1;

    AUTO_CLOSE int fd = call_open(call, base, path, false);
    if (fd < 0 || fstat(fd, status) != 0)
        return -1;
    broker_name_copy(path, status, &names);
    return !names.failed && list_has(&broker->file_copies, names.at[1]) ? storage_take(&fd) : -1;
}

static mode_t umask_of(pid_t thread)
{
    static const char label[] = "\nUmask:";
    AUTO_BUFFER struct buffer text = {0};
    char name[PROCFS_NAME_SIZE];
    AUTO_CLOSE int fd = open(procfs_name(thread, "status", name), O_RDONLY | O_CLOEXEC);
    const char *line = fd >= 0 && storage_read_fd(fd, STATUS_MAX, &text)
                           ? strstr(buffer_text(&text), label)
                           : NULL;

    return line != NULL ? (mode_t)strtoul(line + strlen(label), NULL, 8) : S_IRWXG | S_IRWXO;
}

/* Empties the copy, and returns a descriptor with `flags`. The copy then has `mode`. */
static int renew(int copy, int flags, mode_t mode)
{
    char link[PROCFS_NAME_SIZE];

    procfs_descriptor(0, copy, link);

    AUTO_CLOSE int fd =
        chmod(link, S_IRUSR | S_IWUSR) == 0 ? open(link, flags | O_TRUNC | O_CLOEXEC) : -1;
    return fd >= 0 && chmod(link, mode) == 0 ? storage_take(&fd) : -1;
}

static bool holds_only_mounts(const struct broker *broker, int folder)
{
    AUTO_LIST struct list children = {0};
    char link[PROCFS_NAME_SIZE];

    path_list_children(procfs_descriptor(0, folder, link), &children);
    return children.count == 0 ||
           (children.count == 1 && list_has(&broker->file_copies, path_name(children.at[0])));
}

static int answer(const struct broker *broker, const struct call *call, const struct form *form)
{
    const int flags = form->flags == NONE ? O_WRONLY : call_int(call, (size_t)form->flags);
    const bool removes = form->flags == NONE;
    const bool is_for_folder = form->is_for_folder || (removes && form->base != NONE &&
                                                       (call_int(call, 2) & AT_REMOVEDIR));
    struct stat status;
    int given;

    if (!removes && !(flags & O_CREAT))
        return CALL_CONTINUE;

    AUTO_CLOSE int copy = open_copy(broker, call, form, &status);
    if (copy < 0 || is_for_folder != S_ISDIR(status.st_mode))
        return CALL_CONTINUE;
    if (is_for_folder)
        return holds_only_mounts(broker, copy) ? 0 : ENOTEMPTY;
    if (!removes && ((status.st_mode & ALLPERMS) != 0 || status.st_size != 0))
        return CALL_CONTINUE;

    const mode_t mode =
        removes ? 0 : (mode_t)call_int(call, (size_t)form->flags + 1) & ~umask_of(call->thread);
    AUTO_CLOSE int fd = renew(copy, flags & FLAGS_KEPT, mode & ACCESSPERMS);
    if (fd < 0)
        return errno;
    return removes ? 0 : call_give(call, fd, (flags & O_CLOEXEC) != 0, &given);
}

bool broker_replace_copy(const struct broker *broker, const struct call *call, int *result)
{
    for (size_t i = 0; broker->guards.copies != COPIES_NONE && i < COUNT_OF(forms); i++) {
        if (forms[i].number == call->number) {
            *result = answer(broker, call, &forms[i]);
            return true;
        }
    }
    return false;
}
