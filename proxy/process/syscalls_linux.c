#include "proxy/process/syscalls_linux.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "policy/base/slice.h"

#define WHOLE UINT32_MAX
#define FCNTL (sizeof(void *) == 4 ? SCMP_SYS(fcntl64) : SCMP_SYS(fcntl))
#define OPEN_CHANGES (O_ACCMODE | O_CREAT | O_TRUNC)

/* libseccomp leaves out a call that this architecture lacks. */
/* clang-format off */
static const int unconditional[] = {
    /* Carrying bytes. */
    SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(close), SCMP_SYS(splice),
    SCMP_SYS(pipe2), SCMP_SYS(recvfrom), SCMP_SYS(recvmsg), SCMP_SYS(sendto), SCMP_SYS(sendmsg),
    SCMP_SYS(accept4), SCMP_SYS(connect), SCMP_SYS(shutdown), SCMP_SYS(getsockname),
    SCMP_SYS(getpeername), SCMP_SYS(getsockopt), SCMP_SYS(setsockopt), SCMP_SYS(accept),
    /* Waiting. */
    SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_pwait2),
    SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(eventfd2), SCMP_SYS(futex), SCMP_SYS(clock_gettime),
    SCMP_SYS(gettimeofday), SCMP_SYS(restart_syscall), SCMP_SYS(epoll_create1),
    /* Memory and threads. */
    SCMP_SYS(brk), SCMP_SYS(mmap), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(mprotect),
    SCMP_SYS(madvise), SCMP_SYS(set_robust_list), SCMP_SYS(rseq), SCMP_SYS(rt_sigprocmask),
    SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(getrandom), SCMP_SYS(exit), SCMP_SYS(exit_group),
    SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigreturn), SCMP_SYS(sched_getaffinity),
    /* The C library's resolver. It binds a netlink socket to list this host's addresses. */
    SCMP_SYS(fstat), SCMP_SYS(stat), SCMP_SYS(newfstatat), SCMP_SYS(statx), SCMP_SYS(lseek),
    SCMP_SYS(pread64), SCMP_SYS(access), SCMP_SYS(faccessat), SCMP_SYS(uname), SCMP_SYS(sendmmsg),
    SCMP_SYS(bind),
#if __SIZEOF_POINTER__ == 4
    SCMP_SYS(mmap2), SCMP_SYS(_llseek), SCMP_SYS(fstat64), SCMP_SYS(stat64), SCMP_SYS(fstatat64),
    SCMP_SYS(send), SCMP_SYS(recv), SCMP_SYS(futex_time64), SCMP_SYS(clock_gettime64),
    SCMP_SYS(ppoll_time64),
#endif
#ifdef POSTERN_SANITIZED
    SCMP_SYS(sigaltstack), SCMP_SYS(sched_yield), SCMP_SYS(readlink),
    SCMP_SYS(nanosleep), SCMP_SYS(getuid), SCMP_SYS(geteuid),
#endif
};
/* clang-format on */

/* Holds when an int argument, under the mask, has the value. */
struct test {
    uint32_t argument, mask, value;
};

static const struct condition {
    int call;
    struct test tests[2]; /* one that is zero always holds */
} conditional[] = {
    {SCMP_SYS(socket), {{0, WHOLE, AF_INET}}},
    {SCMP_SYS(socket), {{0, WHOLE, AF_INET6}}},
    {SCMP_SYS(socket), {{0, WHOLE, AF_NETLINK}, {2, WHOLE, NETLINK_ROUTE}}},
    {SCMP_SYS(openat), {{2, OPEN_CHANGES, O_RDONLY}}},
    {SCMP_SYS(open), {{1, OPEN_CHANGES, O_RDONLY}}},
    {SCMP_SYS(clone), {{0, CLONE_THREAD, CLONE_THREAD}}},
    {SCMP_SYS(prctl), {{0, WHOLE, PR_SET_NAME}}},
    {SCMP_SYS(ioctl), {{1, WHOLE, FIONREAD}}},
    /* Not F_SETOWN, which would aim signals at another process. */
    {FCNTL, {{1, ~3U, F_DUPFD}}}, /* up to F_GETFL */
    {FCNTL, {{1, WHOLE, F_SETFL}}},
    {FCNTL, {{1, WHOLE, F_SETPIPE_SZ}}},
    {FCNTL, {{1, WHOLE, F_GETPIPE_SZ}}},
};

static const struct condition unix_sockets = {SCMP_SYS(socket), {{0, WHOLE, AF_UNIX}}};

/* These return 0 or a negative error number, as libseccomp does. */
static int allow_if(scmp_filter_ctx filter, const struct condition *condition)
{
    struct scmp_arg_cmp comparisons[COUNT_OF(condition->tests)];
    unsigned count = 0;

    for (; count < COUNT_OF(comparisons) && condition->tests[count].mask != 0; count++) {
        const struct test *test = &condition->tests[count];
        comparisons[count] = SCMP_CMP(test->argument, SCMP_CMP_MASKED_EQ, test->mask, test->value);
    }
    return seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, condition->call, count, comparisons);
}

static int load(scmp_filter_ctx filter, bool with_unix_sockets)
{
    int result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);

    for (size_t i = 0; i < COUNT_OF(unconditional) && result == 0; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, unconditional[i], 0);
    for (size_t i = 0; i < COUNT_OF(conditional) && result == 0; i++)
        result = allow_if(filter, &conditional[i]);
    if (result == 0 && with_unix_sockets)
        result = allow_if(filter, &unix_sockets);
    return result == 0 ? seccomp_load(filter) : result;
}

bool syscalls_restrict(bool with_unix_sockets)
{
    /* ENOSYS, so that the C library falls back from a newer call, such as clone3, to an older. */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    const int result = filter != NULL ? load(filter, with_unix_sockets) : -ENOMEM;

    seccomp_release(filter);
    errno = -result;
    return result == 0;
}
