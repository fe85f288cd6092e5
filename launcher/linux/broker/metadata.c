/* Changes a file's mode, owner or times for the command, where the command may write. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher/linux/broker/handlers.h"
#include "launcher/linux/guards/filter.h"
#include "launcher/linux/process/procfs.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"

enum change {
    CHANGE_MODE,
    CHANGE_OWNER,
    CHANGE_TIMES,
};

enum {
    NONE = -1
};

/* Which argument holds what. */
struct form {
    int number;
    enum change change;
    int base, path, value, flags;
    int fixed_flags;
};

static const struct form forms[] = {
#ifdef SYS_chmod
    {SYS_chmod, CHANGE_MODE, NONE, 0, 1, NONE, 0},
    {SYS_chown, CHANGE_OWNER, NONE, 0, 1, NONE, 0},
    {SYS_lchown, CHANGE_OWNER, NONE, 0, 1, NONE, AT_SYMLINK_NOFOLLOW},
#endif
    {SYS_fchmod, CHANGE_MODE, 0, NONE, 1, NONE, 0},
    {SYS_fchmodat, CHANGE_MODE, 0, 1, 2, NONE, 0},
    {NR_FCHMODAT2, CHANGE_MODE, 0, 1, 2, 3, 0},
    {SYS_fchown, CHANGE_OWNER, 0, NONE, 1, NONE, 0},
    {SYS_fchownat, CHANGE_OWNER, 0, 1, 2, 4, 0},
    {SYS_utimensat, CHANGE_TIMES, 0, 1, 2, 3, 0},
};

static const struct form *find_form(int number)
{
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (forms[i].number == number)
            return &forms[i];
    return NULL;
}

bool broker_handles_metadata(int number)
{
    return find_form(number) != NULL;
}

static int open_subject(const struct call *call, const struct form *form)
{
    const int base = form->base == NONE ? AT_FDCWD : call_int(call, (size_t)form->base);
    const int flags = form->flags == NONE ? form->fixed_flags : call_int(call, (size_t)form->flags);
    char path[PATH_MAX];

    /* futimens is utimensat with no path. */
    if (form->path == NONE || (form->change == CHANGE_TIMES && call->arguments[form->path] == 0)) {
        errno = EBADF;
        return base < 0 ? -1 : call_open(call, base, "", true);
    }
    if (!call_read_path(call, call->arguments[form->path], path))
        return -1;
    if (path[0] == '\0' && !(flags & AT_EMPTY_PATH)) {
        errno = ENOENT;
        return -1;
    }
    return call_open(call, base, path, !(flags & AT_SYMLINK_NOFOLLOW));
}

/* The path is proof enough: Landlock lets no file be moved into a writable folder from outside. */
bool broker_may_write(const struct broker *broker, int fd)
{
    char link[PROCFS_NAME_SIZE], path[PATH_MAX];
    struct stat about;

    if (!procfs_read_link(procfs_descriptor(0, fd, link), path) || fstat(fd, &about) < 0)
        return false;
    /* A pipe, a socket or a file with no name is reached through a descriptor or not at all. */
    if (path[0] != '/')
        return S_ISFIFO(about.st_mode) || S_ISSOCK(about.st_mode);
    for (size_t i = 0; i < broker->writable.count; i++)
        if (path_within(path, broker->writable.at[i]))
            return true;
    return S_ISREG(about.st_mode) && about.st_nlink == 0;
}

static int change_times(const struct call *call, const char *link, uint64_t address)
{
    struct timespec times[2];

    if (address != 0 && !call_read(call, address, times, sizeof(times)))
        return errno;
    return utimensat(AT_FDCWD, link, address != 0 ? times : NULL, 0) == 0 ? 0 : errno;
}

int broker_change_metadata(struct broker *broker, const struct call *call)
{
    const struct form *form = find_form(call->number);
    const size_t value = (size_t)form->value;
    AUTO_CLOSE int fd = open_subject(call, form);
    char link[PROCFS_NAME_SIZE];
    struct stat about;

    if (fd < 0 || fstat(fd, &about) < 0)
        return errno;
    /* As in `touch /dev/null`. A device's times mean nothing. */
    if (form->change == CHANGE_TIMES && S_ISCHR(about.st_mode))
        return 0;
    /* This name in /proc leads to the very file that was opened, even if that is a link. */
    procfs_descriptor(0, fd, link);
    if (!broker_may_write(broker, fd))
        return EPERM;
    if (form->change == CHANGE_OWNER)
        return fchownat(fd, "", (uid_t)call_int(call, value), (gid_t)call_int(call, value + 1),
                        AT_EMPTY_PATH) == 0
                   ? 0
                   : errno;
    if (form->change == CHANGE_TIMES)
        return change_times(call, link, call->arguments[value]);
    if (S_ISLNK(about.st_mode))
        return EOPNOTSUPP;
    return chmod(link, (mode_t)call_int(call, value) & ALLPERMS) == 0 ? 0 : errno;
}
