#include "proxy/process/syscalls.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "policy/text/slice.h"

#define WHOLE UINT32_MAX
#define FCNTL (sizeof(void *) == 4 ? SCMP_SYS(fcntl64) : SCMP_SYS(fcntl))
#define OPEN_CHANGES (O_ACCMODE | O_CREAT | O_TRUNC)

/* A call that this architecture lacks has a negative number, and is left out. */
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
    SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigreturn),
    /* The C library's resolver. It binds a netlink socket to list this host's addresses. */
    SCMP_SYS(fstat), SCMP_SYS(stat), SCMP_SYS(newfstatat), SCMP_SYS(statx), SCMP_SYS(lseek),
    SCMP_SYS(pread64), SCMP_SYS(access), SCMP_SYS(faccessat), SCMP_SYS(uname), SCMP_SYS(sendmmsg),
    SCMP_SYS(bind),
#if __SIZEOF_POINTER__ == 4
    SCMP_SYS(mmap2), SCMP_SYS(_llseek), SCMP_SYS(fstat64), SCMP_SYS(stat64), SCMP_SYS(fstatat64),
    SCMP_SYS(send), SCMP_SYS(recv), SCMP_SYS(futex_time64), SCMP_SYS(clock_gettime64),
    SCMP_SYS(ppoll_time64), SCMP_SYS(socketcall),
#endif
#ifdef POSTERN_SANITIZED
    SCMP_SYS(sigaltstack), SCMP_SYS(sched_yield), SCMP_SYS(sched_getaffinity), SCMP_SYS(readlink),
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
    {SCMP_SYS(ioctl), {{1, WHOLE, FIONREAD}}},
    /* Not F_SETOWN, which would aim signals at another process. */
    {FCNTL, {{1, ~3U, F_DUPFD}}}, /* up to F_GETFL */
    {FCNTL, {{1, WHOLE, F_SETFL}}},
    {FCNTL, {{1, WHOLE, F_SETPIPE_SZ}}},
    {FCNTL, {{1, WHOLE, F_GETPIPE_SZ}}},
};

static const struct condition unix_sockets = {SCMP_SYS(socket), {{0, WHOLE, AF_UNIX}}};

enum {
    CONDITION_LENGTH_MAX = 9,
    FRAME_LENGTH = 6,
};

/*
 * Written out here because libseccomp takes half a millisecond to compile these tables, which
 * every launch would pay.
 */
struct program {
    struct sock_filter at[FRAME_LENGTH + COUNT_OF(unconditional) +
                          (COUNT_OF(conditional) + 1) * CONDITION_LENGTH_MAX];
    unsigned short length;
};

static void emit(struct program *program, uint16_t code, uint32_t operand)
{
    program->at[program->length++] = (struct sock_filter){.code = code, .k = operand};
}

static void load(struct program *program, size_t offset)
{
    emit(program, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset);
}

static void compare(struct program *program, uint32_t value)
{
    emit(program, BPF_JMP | BPF_JEQ | BPF_K, value);
}

/* Aims the comparisons in a range at the next instruction, for one of their two results. */
static void land(struct program *program, size_t first, size_t end, bool when_equal)
{
    for (size_t i = first; i < end; i++) {
        struct sock_filter *step = &program->at[i];
        if (BPF_CLASS(step->code) == BPF_JMP)
            *(when_equal ? &step->jt : &step->jf) = (uint8_t)(program->length - i - 1);
    }
}

static void add_condition(struct program *program, const struct condition *condition)
{
    const size_t low_half = BYTE_ORDER == LITTLE_ENDIAN ? 0 : sizeof(uint32_t);
    const size_t first = program->length;

    if (condition->call < 0)
        return;
    load(program, offsetof(struct seccomp_data, nr));
    compare(program, (uint32_t)condition->call);
    for (size_t i = 0; i < COUNT_OF(condition->tests) && condition->tests[i].mask != 0; i++) {
        const struct test *test = &condition->tests[i];
        load(program,
             offsetof(struct seccomp_data, args) + test->argument * sizeof(uint64_t) + low_half);
        emit(program, BPF_ALU | BPF_AND | BPF_K, test->mask);
        compare(program, test->value);
    }
    emit(program, BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    land(program, first, program->length, false);
}

bool syscalls_restrict(bool with_unix_sockets)
{
    struct program program = {0};
    _Static_assert(COUNT_OF(program.at) <= UINT8_MAX, "a jump could not reach the end");

    load(&program, offsetof(struct seccomp_data, arch));
    compare(&program, seccomp_arch_native());
    emit(&program, BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    land(&program, 0, program.length, true);

    const size_t first = program.length;
    load(&program, offsetof(struct seccomp_data, nr));
    for (size_t i = 0; i < COUNT_OF(unconditional); i++)
        if (unconditional[i] >= 0)
            compare(&program, (uint32_t)unconditional[i]);

    /* Those comparisons jump past the conditions, to the very last instruction. */
    const size_t after = program.length;
    for (size_t i = 0; i < COUNT_OF(conditional); i++)
        add_condition(&program, &conditional[i]);
    if (with_unix_sockets)
        add_condition(&program, &unix_sockets);
    /* ENOSYS, so that the C library falls back from a newer call, such as clone3, to an older. */
    emit(&program, BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS);
    land(&program, first, after, true);
    emit(&program, BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

    const struct sock_fprog filter = {program.length, program.at};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}
