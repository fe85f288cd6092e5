#include <malloc.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "policy/base/self.h"

enum {
    HEAP_KEPT = 1024 * 1024
};

bool self_program(char path[PATH_MAX])
{
    return realpath("/proc/self/exe", path) != NULL;
}

bool self_hide_memory(bool hidden)
{
    return prctl(PR_SET_DUMPABLE, hidden ? 0 : 1) == 0;
}

uint64_t self_raise_descriptor_limit(void)
{
    struct rlimit limit = {0};

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        return limit.rlim_max;
    return limit.rlim_cur;
}

void self_keep_heap(void)
{
#ifdef M_TRIM_THRESHOLD
    (void)mallopt(M_TRIM_THRESHOLD, HEAP_KEPT);
    (void)mallopt(M_MMAP_THRESHOLD, HEAP_KEPT / 2);
#endif
}

pid_t self_peer(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.pid : 0;
}
