#include "policy/base/fd_posix.h"

#include <errno.h>
#include <sys/un.h>
#include <unistd.h>

static bool close_listed(int first, int last)
{
    DIR *folder = opendir(fd_folder);
    uint64_t fd;

    if (folder == NULL)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;)
        if (slice_number(slice_of(entry->d_name), (uint64_t)last, &fd) && (int)fd >= first &&
            (int)fd != dirfd(folder))
            (void)close((int)fd);
    (void)closedir(folder);
    return true;
}

void fd_close_span(int first, int last)
{
    /* The list comes before the limit on descriptors, since one can lie above that. */
    if (first > last || fd_close_range(first, last) || close_listed(first, last))
        return;
    const long limit = sysconf(_SC_OPEN_MAX);
    for (long fd = first; fd <= last && fd < limit; fd++)
        (void)close((int)fd);
}

bool fd_reach(int socket, bool binds, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const struct sockaddr *plain = (const struct sockaddr *)&address;

    if (!slice_copy(slice_of(path), address.sun_path, sizeof(address.sun_path))) {
        errno = ENAMETOOLONG;
        return false;
    }
    return (binds ? bind(socket, plain, sizeof(address))
                  : connect(socket, plain, sizeof(address))) == 0;
}
