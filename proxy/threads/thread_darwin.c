#include <unistd.h>

#include "proxy/threads/thread.h"

void thread_name(const char *name)
{
    (void)pthread_setname_np(name);
}

size_t thread_cores(void)
{
    const long cores = sysconf(_SC_NPROCESSORS_ONLN);

    return cores > 0 ? (size_t)cores : 1;
}
