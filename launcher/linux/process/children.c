#include "launcher/linux/process/children.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/linux/process/channel.h"
#include "launcher/linux/process/procfs.h"
#include "policy/base/clock.h"

enum {
    REAP_PAUSE_US = 200
};

struct attempted {
    struct fault fault;
    int error;
};

bool children_orphans_are_reaped(void)
{
    const ino_t first_namespace = 0xeffffffcU; /* fixed by the kernel */
    struct stat about;

    return stat("/proc/self/ns/pid", &about) == 0 && about.st_ino == first_namespace;
}

/*
 * Kills only direct children, since a child's id cannot be reused until it is reaped here. The
 * grandchildren are then adopted, and killed in the next pass. The child's process group, which
 * lies wholly inside, is killed too, to outrun a process that keeps forking.
 */
static void kill_if_child(void *context, pid_t pid)
{
    siginfo_t unused;

    (void)context;
    if (waitid(P_PID, (id_t)pid, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
        return;
    kill(pid, SIGKILL);
    const pid_t group = getpgid(pid);
    if (group > 1 && group != getpgrp())
        kill(-group, SIGKILL);
}

size_t children_end_all(bool subreaper)
{
    for (size_t count = 0;;) {
        pid_t reaped;

        while ((reaped = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
            count++;
        if (reaped < 0)
            return count;
        if (!subreaper && getpid() == 1)
            kill(-1, SIGKILL);
        else if (!procfs_each_process(kill_if_child, NULL))
            return count;
        /*
         * A blocking wait could hang: the death of a traced child is reported to its tracer first.
         */
        usleep(REAP_PAUSE_US);
    }
}

static bool signal_process(void *context, pid_t process)
{
    kill(process, *(const int *)context);
    return true;
}

void children_signal_all(bool subreaper, int number)
{
    if (!subreaper && getpid() == 1)
        kill(-1, number);
    else
        procfs_each_descendant(getpid(), signal_process, &number);
}

bool children_await(pid_t child, int *status)
{
    const int64_t deadline = clock_now_ms() + clock_limit("SETUP", CHANNEL_PATIENCE_S * 1000L);

    while (waitpid(child, status, WNOHANG) == 0) {
        if (clock_now_ms() >= deadline)
            return false;
        usleep(REAP_PAUSE_US);
    }
    return true;
}

pid_t children_clone(unsigned long flags)
{
    if (flags == 0)
        return fork();
#ifdef __s390__
    return (pid_t)syscall(SYS_clone, NULL, flags | SIGCHLD, NULL, NULL, NULL);
#else
    return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
#endif
}

bool children_try(unsigned long flags, bool (*attempt)(const void *context, struct fault *fault),
                  const void *context, struct fault *fault)
{
    struct attempted *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status = -1;

    if (shared == MAP_FAILED)
        return fault_memory(fault);
    fault_format(&shared->fault, 0, "the process that tried it was killed");
    const pid_t child = children_clone(flags);
    if (child == 0) {
        const bool worked = attempt(context, &shared->fault);

        shared->error = errno;
        _exit(worked ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    if (child < 0) {
        shared->error = errno;
        fault_format(&shared->fault, errno,
                     flags != 0 ? "cannot create namespaces" : "cannot fork");
    }
    const bool hangs = child > 0 && !children_await(child, &status);
    struct attempted outcome = *shared;
    munmap(shared, sizeof(*shared));
    if (hangs) {
        kill(child, SIGKILL);
        (void)children_await(child, NULL);
        outcome.error = ETIMEDOUT;
        fault_format(&outcome.fault, 0, "the process that tried it did not end within %d s",
                     CHANNEL_PATIENCE_S);
    } else if (child > 0 && WIFSIGNALED(status)) {
        /* A seccomp filter kills with SIGSYS, and a lack of memory with SIGKILL. */
        outcome.error = WTERMSIG(status) == SIGKILL ? ENOMEM : EPERM;
    }
    *fault = outcome.fault;
    errno = outcome.error;
    return status == 0;
}
