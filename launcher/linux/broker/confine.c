#include "launcher/linux/broker/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher/linux/broker/call.h"
#include "launcher/linux/broker/servers.h"
#include "launcher/linux/guards/privileges.h"
#include "policy/base/storage.h"

enum {
    SETTING_MAX = 64
};

/* Every other call fails with ENOSYS. So the broker can neither execute nor fork. */
/* clang-format off */
static const int calls[] = {
    /* Its loop and its memory. */
    SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday),
    SCMP_SYS(restart_syscall), SCMP_SYS(brk), SCMP_SYS(mmap), SCMP_SYS(munmap), SCMP_SYS(mremap),
    SCMP_SYS(madvise), SCMP_SYS(getpid), SCMP_SYS(exit_group), SCMP_SYS(close), SCMP_SYS(fcntl),
    /* Looking at a caller. */
    SCMP_SYS(process_vm_readv), SCMP_SYS(pidfd_open), SCMP_SYS(pidfd_getfd), SCMP_SYS(open),
    SCMP_SYS(openat), SYS_openat2, SCMP_SYS(read), SCMP_SYS(pread64), SCMP_SYS(readlink),
    SCMP_SYS(readlinkat), SCMP_SYS(stat), SCMP_SYS(fstat), SCMP_SYS(newfstatat), SCMP_SYS(statx),
    /* Its sockets, and the caller's. */
    SCMP_SYS(sendmsg), SCMP_SYS(recvmsg), SCMP_SYS(sendto), SCMP_SYS(recvfrom), SCMP_SYS(connect),
    SCMP_SYS(listen), SCMP_SYS(getsockopt), SCMP_SYS(setsockopt), SCMP_SYS(getsockname),
    SCMP_SYS(socketpair),
#if __SIZEOF_POINTER__ == 4
    SCMP_SYS(mmap2), SCMP_SYS(stat64), SCMP_SYS(fstat64), SCMP_SYS(fstatat64), SCMP_SYS(fcntl64),
    SCMP_SYS(send), SCMP_SYS(recv), SCMP_SYS(socketcall), SCMP_SYS(clock_gettime64),
    SCMP_SYS(ppoll_time64),
#endif
#ifdef POSTERN_SANITIZED
    SCMP_SYS(write), SCMP_SYS(mprotect), SCMP_SYS(sigaltstack), SCMP_SYS(gettid), SCMP_SYS(futex),
    SCMP_SYS(rt_sigprocmask), SCMP_SYS(sched_yield),
#endif
};

static const int fallback_calls[] = {
    SCMP_SYS(socket), SCMP_SYS(bind), SCMP_SYS(accept4),
    SCMP_SYS(getpeername), SCMP_SYS(getxattr), SCMP_SYS(getdents64), SCMP_SYS(getpgid),
    SCMP_SYS(chmod), SCMP_SYS(fchmodat), SCMP_SYS(fchownat), SCMP_SYS(utimensat),
    SCMP_SYS(utimensat_time64),
};

static const int copy_calls[] = {SCMP_SYS(chmod), SCMP_SYS(fchmodat), SCMP_SYS(getdents64)};

static const uint32_t ioctls[] = {
    SECCOMP_IOCTL_NOTIF_RECV, SECCOMP_IOCTL_NOTIF_SEND, SECCOMP_IOCTL_NOTIF_ID_VALID,
    SECCOMP_IOCTL_NOTIF_ADDFD, CALL_SET_FLAGS, SERVERS_OPEN_FILE,
};
/* clang-format on */

int confine_yama_scope(void)
{
    AUTO_BUFFER struct buffer text = {0};
    struct fault unused;

    if (!storage_read("/proc/sys/kernel/yama/ptrace_scope", SETTING_MAX, &text, &unused))
        return 0;
    return (int)strtol(buffer_text(&text), NULL, 10);
}

/*
 * With nothing but /proc in its root, the broker reaches files only through /proc/PID/root. From
 * the sandbox's user namespace, the kernel follows that link only for the sandbox's own processes.
 * The root is built over /dev, a folder that every host has.
 */
static bool enter_sandbox(int user_namespace, struct fault *fault)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};

    if (setns(user_namespace, CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNS) < 0 ||
        mount("tmpfs", "/dev", "tmpfs", 0, NULL) < 0 || chdir("/dev") < 0 ||
        mkdirat(AT_FDCWD, "proc", S_IRWXU) < 0 ||
        mount("/proc", "proc", NULL, MS_BIND | MS_REC, NULL) < 0 ||
        syscall(SYS_mount_setattr, AT_FDCWD, ".", AT_RECURSIVE, &read_only, sizeof(read_only)) <
            0 ||
        chroot(".") < 0)
        return fault_errno(fault, "the broker cannot confine itself in the sandbox's namespace");
    return true;
}

static bool restrict_calls(const struct guards *guards, struct fault *fault)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int result = filter != NULL ? 0 : -ENOMEM;

    for (size_t i = 0; i < COUNT_OF(calls) && result == 0; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
    for (size_t i = 0; guards->shares_host && i < COUNT_OF(fallback_calls) && result == 0; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, fallback_calls[i], 0);
    for (size_t i = 0; guards->copies != COPIES_NONE && i < COUNT_OF(copy_calls) && result == 0;
         i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, copy_calls[i], 0);
    for (size_t i = 0; i < COUNT_OF(ioctls) && result == 0; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
                                  SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, ioctls[i]));
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    errno = -result;
    return result == 0 || fault_errno(fault, "cannot install the broker's seccomp filter");
}

bool confine_broker(const struct guards *guards, int user_namespace, struct fault *fault)
{
    /* These two count only inside the sandbox's namespaces. See servers_add for the second. */
    uint32_t kept = 1U << CAP_SYS_PTRACE | 1U << CAP_NET_ADMIN;

    if (guards->shares_host)
        kept = confine_yama_scope() == YAMA_NEEDS_CAPABILITY ? 1U << CAP_SYS_PTRACE : 0;
    return (guards->shares_host || enter_sandbox(user_namespace, fault)) &&
           privileges_seal(fault) && privileges_drop(kept, fault) && restrict_calls(guards, fault);
}
