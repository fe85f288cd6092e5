#include "launcher/isolation/process/family.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/isolation/process/procfs.h"

enum {
    REAP_PAUSE_US = 200
};

struct outcome {
    struct fault fault;
    int error;
};

bool family_orphans_are_reaped(void)
{
    const ino_t first_namespace = 0xeffffffcU; /* fixed by the kernel */
    struct stat about;

    return stat("/proc/self/ns/pid", &about) == 0 && about.st_ino == first_namespace;
}

/*
 * Only children are killed: their ids cannot pass to a stranger before they are reaped. Each
 * generation becomes children in its turn. A child's group is in a session that was begun inside,
 * and killing it at once outruns a process that keeps forking.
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

size_t family_end_all(bool subreaper)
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
        /* A tracer holds back the news of its tracee's death, so no wait here may block. */
        usleep(REAP_PAUSE_US);
    }
}

pid_t family_clone(unsigned long flags)
{
    if (flags == 0)
        return fork();
#ifdef __s390__
    return (pid_t)syscall(SYS_clone, NULL, flags | SIGCHLD, NULL, NULL, NULL);
#else
    return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
#endif
}

bool family_try(unsigned long flags, bool (*attempt)(const void *context, struct fault *fault),
                const void *context, struct fault *fault)
{
    struct outcome *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status = -1;

    if (shared == MAP_FAILED)
        return fault_memory(fault);
    fault_format(&shared->fault, 0, "the process that tried it was killed");
    const pid_t child = family_clone(flags);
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
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    /* A seccomp filter kills with SIGSYS, and a lack of memory with SIGKILL. */
    if (child > 0 && WIFSIGNALED(status))
        shared->error = WTERMSIG(status) == SIGKILL ? ENOMEM : EPERM;
    const struct outcome outcome = *shared;
    munmap(shared, sizeof(*shared));
    *fault = outcome.fault;
    errno = outcome.error;
    return status == 0;
}
