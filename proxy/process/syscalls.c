#include "proxy/process/syscalls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "policy/text/slice.h"

/* An int argument is compared under this mask: the kernel ignores its high half. */
#define WHOLE_INT 0xffffffffU
#define OPEN_CHANGES (O_ACCMODE | O_CREAT | O_TRUNC)

/* clang-format off */
static const int unconditional[] = {
    /* Carrying bytes. */
    SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(close), SCMP_SYS(splice),
    SCMP_SYS(pipe2), SCMP_SYS(recvfrom), SCMP_SYS(recvmsg), SCMP_SYS(sendto), SCMP_SYS(sendmsg),
    SCMP_SYS(accept4), SCMP_SYS(connect), SCMP_SYS(shutdown), SCMP_SYS(getsockname),
    SCMP_SYS(getpeername), SCMP_SYS(getsockopt), SCMP_SYS(setsockopt),
    /* Waiting. */
    SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_pwait2),
    SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(eventfd2), SCMP_SYS(futex), SCMP_SYS(clock_gettime),
    SCMP_SYS(gettimeofday), SCMP_SYS(restart_syscall),
    /* Memory and threads. */
    SCMP_SYS(brk), SCMP_SYS(mmap), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(mprotect),
    SCMP_SYS(madvise), SCMP_SYS(set_robust_list), SCMP_SYS(rseq), SCMP_SYS(rt_sigprocmask),
    SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(getrandom), SCMP_SYS(exit), SCMP_SYS(exit_group),
    /* The C library's resolver. It binds a netlink socket to list this host's addresses. */
    SCMP_SYS(fstat), SCMP_SYS(stat), SCMP_SYS(newfstatat), SCMP_SYS(statx), SCMP_SYS(lseek),
    SCMP_SYS(pread64), SCMP_SYS(uname), SCMP_SYS(sendmmsg), SCMP_SYS(bind),
#if __SIZEOF_POINTER__ == 4
    SCMP_SYS(mmap2), SCMP_SYS(_llseek), SCMP_SYS(fstat64), SCMP_SYS(stat64), SCMP_SYS(fstatat64),
    SCMP_SYS(send), SCMP_SYS(recv), SCMP_SYS(futex_time64), SCMP_SYS(clock_gettime64),
    SCMP_SYS(ppoll_time64),
#endif
#ifdef POSTERN_SANITIZED
    SCMP_SYS(sigaltstack), SCMP_SYS(sched_yield), SCMP_SYS(sched_getaffinity), SCMP_SYS(readlink),
    SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigreturn), SCMP_SYS(nanosleep), SCMP_SYS(getuid),
    SCMP_SYS(geteuid),
#endif
};
/* clang-format on */

/* Allowed when the argument, under the mask, has the value. */
static const struct condition {
    int call;
    unsigned argument;
    uint32_t mask, value;
} conditional[] = {
    {SCMP_SYS(openat), 2, OPEN_CHANGES, O_RDONLY},
    {SCMP_SYS(open), 1, OPEN_CHANGES, O_RDONLY},
    {SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD},
    {SCMP_SYS(socket), 0, WHOLE_INT, AF_INET},
    {SCMP_SYS(socket), 0, WHOLE_INT, AF_INET6},
    {SCMP_SYS(ioctl), 1, WHOLE_INT, FIONREAD},
    /* Not F_SETOWN, which would aim signals at another process. */
    {SCMP_SYS(fcntl), 1, WHOLE_INT & ~3U, F_DUPFD}, /* up to F_GETFL */
    {SCMP_SYS(fcntl), 1, WHOLE_INT, F_SETFL},
    {SCMP_SYS(fcntl), 1, WHOLE_INT, F_SETPIPE_SZ},
    {SCMP_SYS(fcntl), 1, WHOLE_INT, F_GETPIPE_SZ},
};

static struct scmp_arg_cmp masked(unsigned argument, uint32_t mask, uint32_t value)
{
    return (struct scmp_arg_cmp){argument, SCMP_CMP_MASKED_EQ, mask, value};
}

/* The next two return 0 or a negative errno. */

static int allow_if(scmp_filter_ctx filter, struct condition rule)
{
    const struct scmp_arg_cmp test = masked(rule.argument, rule.mask, rule.value);
    int result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, rule.call, 1, &test);

    if (result == 0 && rule.call == SCMP_SYS(fcntl) && sizeof(void *) == 4)
        result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl64), 1, &test);
    return result;
}

static int add_rules(scmp_filter_ctx filter, bool with_unix_sockets)
{
    const struct scmp_arg_cmp routing[] = {masked(0, WHOLE_INT, AF_NETLINK),
                                           masked(2, WHOLE_INT, NETLINK_ROUTE)};
    int result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 2, routing);

    for (size_t i = 0; result == 0 && i < COUNT_OF(unconditional); i++)
        result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, unconditional[i], 0, NULL);
    for (size_t i = 0; result == 0 && i < COUNT_OF(conditional); i++)
        result = allow_if(filter, conditional[i]);
    if (result == 0 && with_unix_sockets)
        result = allow_if(filter, (struct condition){SCMP_SYS(socket), 0, WHOLE_INT, AF_UNIX});
    return result;
}

bool syscalls_restrict(bool with_unix_sockets)
{
    /* ENOSYS, so that the C library falls back from a newer call, such as clone3, to one above. */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int result = filter != NULL ? add_rules(filter, with_unix_sockets) : -ENOMEM;

    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    errno = -result;
    return result == 0;
}
