#include <libproc.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/sysctl.h>
#include <sys/un.h>
#include <unistd.h>

#include "policy/base/self.h"

bool self_program(char path[PATH_MAX])
{
    return proc_pidpath(getpid(), path, PATH_MAX) > 0;
}

/*
 * Reading another process's memory already needs a debugger that the user has authorised. Core
 * dumps are off by default, so they are not turned on again.
 */
bool self_hide_memory(bool hidden)
{
    struct rlimit limit;

    return !hidden || (getrlimit(RLIMIT_CORE, &limit) == 0 &&
                       setrlimit(RLIMIT_CORE, &(struct rlimit){0, limit.rlim_max}) == 0);
}

/* The limit starts at 256. The hard one is often "unlimited", but a sysctl has the true one. */
uint64_t self_raise_descriptor_limit(void)
{
    struct rlimit limit = {0};
    int most = OPEN_MAX;
    size_t size = sizeof(most);

    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return 0;
    if (sysctlbyname("kern.maxfilesperproc", &most, &size, NULL, 0) != 0 || most <= 0)
        most = OPEN_MAX;

    const rlim_t wanted = limit.rlim_max < (rlim_t)most ? limit.rlim_max : (rlim_t)most;
    return limit.rlim_cur >= wanted ||
                   setrlimit(RLIMIT_NOFILE, &(struct rlimit){wanted, limit.rlim_max}) == 0
               ? wanted
               : limit.rlim_cur;
}

/* This allocator does so unasked. */
void self_keep_heap(void)
{
}

/* It is the process that last used the other end, and is known only while that is open. */
pid_t self_peer(int socket)
{
    pid_t peer = 0;
    socklen_t size = sizeof(peer);

    return getsockopt(socket, SOL_LOCAL, LOCAL_PEERPID, &peer, &size) == 0 ? peer : 0;
}
