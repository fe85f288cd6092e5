#include <sched.h>
#include <sys/prctl.h>

#include "proxy/threads/thread.h"

void thread_name(const char *name)
{
    (void)prctl(PR_SET_NAME, name);
}

size_t thread_cores(void)
{
    cpu_set_t cores;

    return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
}
