#include "policy/base/fd.h"

#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/windows/account.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/wide.h"

enum {
    PIPE_BYTES = 65536
};

static int without_blocking(int fd)
{
    if (fd >= 0 && fcntl(fd, F_SETFL, O_NONBLOCK) != 0)
        storage_close(&fd);
    return fd;
}

int fd_socket(int family, int type)
{
    return without_blocking(socket(family, type, 0));
}

int fd_accept(int listener, struct sockaddr *peer, socklen_t *length)
{
    return without_blocking(accept(listener, peer, length));
}

/* Writing always blocks. */
bool fd_pipe(int ends[2], int flags)
{
    HANDLE reader, writer;

    if (!CreatePipe(&reader, &writer, NULL, PIPE_BYTES))
        return wide_fail() == 0;
    ends[0] = descriptor_adopt(reader);
    ends[1] = descriptor_adopt(writer);
    if (ends[0] >= 0 && ends[1] >= 0 && fcntl(ends[0], F_SETFL, flags) == 0)
        return true;
    storage_close(&ends[0]);
    storage_close(&ends[1]);
    return false;
}

/* The file has a name for a moment, so it is not made in TEMP, which could be in a workspace. */
int fd_scratch(void)
{
    char folder[PATH_MAX], path[PATH_MAX];

    if (!account_folder(ACCOUNT_LOCAL, folder) || !path_join(path, folder, "postern-XXXXXX"))
        return -1;

    AUTO_CLOSE int fd = mkostemp(path, 0);
    return fd >= 0 && unlink(path) == 0 ? storage_take(&fd) : -1;
}

int fd_spare(void)
{
    return descriptor_adopt(CreateEventW(NULL, FALSE, FALSE, NULL));
}

/* A child gets only the handles that it is meant to have, and the others are Windows' own. */
void fd_close_span(int first, int last)
{
    (void)first;
    (void)last;
}

/* Windows cannot tell whether another program's pipe has room, so this may wait. */
ssize_t fd_write_now(int fd, struct slice bytes)
{
    return write(fd, bytes.at, bytes.length);
}

int fd_poll_terminal(int fd, int wait_ms)
{
    (void)wait_ms;
    return isatty(fd) ? POLLOUT : POLLOUT | POLLHUP;
}

void fd_mark_local(int socket)
{
    (void)socket;
}

bool fd_list(int folder, void (*visit)(void *context, int folder, const struct dirent *item),
             void *context)
{
    AUTO_CLOSE int copy = dup(folder);
    DIR *listing = copy < 0 ? NULL : fdopendir(copy);
    const struct dirent *item;

    if (listing == NULL)
        return false;
    (void)storage_take(&copy);
    for (errno = 0; (item = readdir(listing)) != NULL; errno = 0)
        visit(context, folder, item);

    const int error = errno;
    (void)closedir(listing);
    errno = error;
    return error == 0;
}
