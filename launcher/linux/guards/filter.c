#include "launcher/linux/guards/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/fsverity.h>
#include <linux/msdos_fs.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher/linux/guards/privileges.h"
#include "launcher/linux/guards/traced.h"
#include "launcher/linux/process/children.h"
#include "policy/base/storage.h"

enum {
    FLAG_WAIT_KILLABLE = 1 << 5, /* Linux 5.19 */
    SET_DELEGATION = 1040,       /* F_SETDELEG */
    TYPE_MASK = 0xe,             /* a Unix socket takes SOCK_RAW for SOCK_DGRAM */
#ifdef __s390__
    CLONE_FLAGS_ARGUMENT = 1,
#else
    CLONE_FLAGS_ARGUMENT = 0,
#endif
};

#define EXT4_SET_VERSION _IOW('f', 4, long)

/* An unused condition is all zero. */
struct rule {
    int call;
    uint32_t action;
    struct scmp_arg_cmp when[2];
};

/* clang-format off */
#define CALL(name, action) {SCMP_SYS(name), action, {{0}}}
#define CALL_IF(name, action, ...) {SCMP_SYS(name), action, {__VA_ARGS__}}
#define NUMBER(number, action) {number, action, {{0}}}
#define MASKED(argument, mask, value) {argument, SCMP_CMP_MASKED_EQ, mask, value}
/* The kernel ignores the high half of an int, so the filter must too. */
#define IS(argument, value) MASKED(argument, 0xffffffff, value)
#define HAS(argument, bits) MASKED(argument, bits, bits)
#define IS_NOT(argument, value) {argument, SCMP_CMP_NE, value, 0}
/* clang-format on */

#define DENY SCMP_ACT_ERRNO(EPERM)
#define ABSENT SCMP_ACT_ERRNO(ENOSYS) /* so that programs use the older call */
#define UNSUPPORTED SCMP_ACT_ERRNO(EOPNOTSUPP)
#define NO_FAMILY SCMP_ACT_ERRNO(EAFNOSUPPORT)
#define NO_PROTOCOL SCMP_ACT_ERRNO(EPROTONOSUPPORT)
#define BROKER SCMP_ACT_NOTIFY

/* ptrace stays, for debuggers and sanitizers: it reaches nothing outside, nor init. */
static const struct rule always[] = {
    /* These hide their arguments from the filter. */
    CALL(clone3, ABSENT),
    CALL(io_uring_setup, ABSENT),
    CALL(io_uring_enter, ABSENT),
    CALL(io_uring_register, ABSENT),

    CALL_IF(unshare, DENY, HAS(0, CLONE_NEWUSER)),
    CALL(setns, DENY),
    CALL(mount, DENY),
    CALL(umount2, DENY),
    CALL(pivot_root, DENY),
    CALL(open_tree, DENY),
    CALL(move_mount, DENY),
    CALL(fsopen, DENY),
    CALL(fsconfig, DENY),
    CALL(fsmount, DENY),
    CALL(fspick, DENY),
    NUMBER(SYS_mount_setattr, DENY),
    NUMBER(NR_OPEN_TREE_ATTR, DENY),

    CALL(add_key, DENY),
    CALL(keyctl, DENY),
    CALL(request_key, DENY),
    CALL(bpf, DENY),
    CALL(perf_event_open, DENY),
    CALL(userfaultfd, DENY),
    CALL(open_by_handle_at, DENY),
    CALL(init_module, DENY),
    CALL(finit_module, DENY),
    CALL(delete_module, DENY),
    CALL(kexec_load, DENY),
    CALL(kexec_file_load, DENY),
    CALL(syslog, DENY),
    CALL_IF(ioctl, DENY, IS(1, TIOCSTI)),
    CALL_IF(ioctl, DENY, IS(1, TIOCLINUX)),
    /* btrfs's calls on subvolumes. A snapshot has the files that mounts and Landlock hide. */
    CALL_IF(ioctl, DENY, MASKED(1, 0xffffff00, BTRFS_IOC_SNAP_CREATE & 0xffffff00)),

    /*
     * Every family but Unix (1), IPv4 (2), IPv6 (10) and netlink (16): some, like vsock, do
     * not stay in a namespace. The first rule also catches any value with high bits set.
     */
    CALL_IF(socket, NO_FAMILY, {0, SCMP_CMP_GT, AF_NETLINK, 0}),
    CALL_IF(socket, NO_FAMILY, IS(0, 3)),
    CALL_IF(socket, NO_FAMILY, MASKED(0, 0xfffffffc, 4)),
    CALL_IF(socket, NO_FAMILY, MASKED(0, 0xfffffffe, 8)),
    CALL_IF(socket, NO_FAMILY, IS(0, 11)),
    CALL_IF(socket, NO_FAMILY, MASKED(0, 0xfffffffc, 12)),
    /* Of netlink, routes (0) and socket listings (4) stay: `ss` and a nested postern need those. */
    CALL_IF(socket, NO_PROTOCOL, IS(0, AF_NETLINK), {2, SCMP_CMP_GT, NETLINK_SOCK_DIAG, 0}),
    CALL_IF(socket, NO_PROTOCOL, IS(0, AF_NETLINK), HAS(2, 1)),
    CALL_IF(socket, NO_PROTOCOL, IS(0, AF_NETLINK), HAS(2, 2)),
    CALL_IF(socketpair, NO_FAMILY, IS_NOT(0, AF_UNIX)),
};

/* A datagram socket, even one of a pair, can send to any path with no connect. */
static const struct rule no_datagram_pairs[] = {
    CALL_IF(socketpair, DENY, IS(0, AF_UNIX), MASKED(1, TYPE_MASK, SOCK_DGRAM)),
};

static const struct rule no_datagram_sockets[] = {
    CALL_IF(socket, DENY, IS(0, AF_UNIX), MASKED(1, TYPE_MASK, SOCK_DGRAM)),
};

static const struct rule no_unix_sockets[] = {
    CALL_IF(socket, DENY, IS(0, AF_UNIX)),
};

/*
 * The command may not make a listener of its own. The kernel refuses that only while the broker's
 * is open, so after the broker's death the command could answer its own calls.
 */
static const struct rule broker_in_use[] = {
    CALL_IF(seccomp, SCMP_ACT_ERRNO(EBUSY), IS(0, SECCOMP_SET_MODE_FILTER),
            HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)),
};

static const struct rule brokered_linger[] = {
    CALL_IF(setsockopt, BROKER, IS(1, SOL_SOCKET), IS(2, SO_LINGER)),
};

/* The broker refuses it just the same, and first notes who asked. */
static const struct rule no_user_namespace[] = {
    CALL_IF(clone, DENY, HAS(CLONE_FLAGS_ARGUMENT, CLONE_NEWUSER)),
};
static const struct rule brokered_user_namespace[] = {
    CALL_IF(clone, BROKER, HAS(CLONE_FLAGS_ARGUMENT, CLONE_NEWUSER)),
};

static const struct rule brokered_connect[] = {
    CALL(connect, BROKER),
    CALL(listen, BROKER),
};

static const struct rule brokered_rmdir[] = {
    CALL(rmdir, BROKER),
    CALL_IF(unlinkat, BROKER, HAS(2, AT_REMOVEDIR)),
};

static const struct rule brokered_replacing[] = {
    CALL(unlink, BROKER),
    CALL_IF(unlinkat, BROKER, MASKED(2, AT_REMOVEDIR, 0)),
    CALL_IF(open, BROKER, HAS(1, O_CREAT)),
    CALL_IF(openat, BROKER, HAS(2, O_CREAT)),
};

static const struct rule brokered_inet_sockets[] = {
    CALL_IF(socket, BROKER, IS(0, AF_INET)),
    CALL_IF(socket, BROKER, IS(0, AF_INET6)),
    CALL(bind, BROKER),
};

static const struct rule brokered_unix_sockets[] = {
    CALL_IF(socket, BROKER, IS(0, AF_UNIX)),
};

/* Ways to connect without the broker: TCP Fast Open, and source routes. */
static const struct rule no_side_connections[] = {
    CALL_IF(sendto, UNSUPPORTED, HAS(3, MSG_FASTOPEN)),
    CALL_IF(sendmsg, UNSUPPORTED, HAS(2, MSG_FASTOPEN)),
    CALL_IF(sendmmsg, UNSUPPORTED, HAS(3, MSG_FASTOPEN)),
    CALL_IF(setsockopt, UNSUPPORTED, IS(1, IPPROTO_TCP), IS(2, TCP_FASTOPEN_CONNECT)),
    CALL_IF(setsockopt, DENY, IS(1, IPPROTO_IPV6), IS(2, IPV6_RTHDR)),
    CALL_IF(setsockopt, DENY, IS(1, IPPROTO_IPV6), IS(2, IPV6_2292PKTOPTIONS)),
    CALL_IF(setsockopt, DENY, IS(1, IPPROTO_IP), IS(2, IP_OPTIONS)),
};

/* What namespaces would have put out of reach, and Landlock does not. */
static const struct rule host_in_view[] = {
    CALL_IF(prlimit64, DENY, IS_NOT(0, 0), IS_NOT(2, 0)),
    CALL(shmget, ABSENT),
    CALL(shmat, ABSENT),
    CALL(shmctl, ABSENT),
    CALL(semget, ABSENT),
    CALL(semop, ABSENT),
    CALL(semtimedop, ABSENT),
    CALL(semctl, ABSENT),
    CALL(msgget, ABSENT),
    CALL(msgsnd, ABSENT),
    CALL(msgrcv, ABSENT),
    CALL(msgctl, ABSENT),
    CALL(mq_open, ABSENT),
    CALL(mq_unlink, ABSENT),

    CALL(chmod, BROKER),
    CALL(fchmod, BROKER),
    CALL(fchmodat, BROKER),
    NUMBER(NR_FCHMODAT2, BROKER),
    CALL(chown, BROKER),
    CALL(lchown, BROKER),
    CALL(fchown, BROKER),
    CALL(fchownat, BROKER),
    CALL(utimensat, BROKER),
    /* With a delegation on a file, the command could make the broker's chmod of it wait 45 s. */
    CALL_IF(fcntl, SCMP_ACT_ERRNO(EINVAL), IS(1, SET_DELEGATION)),
    CALL(utime, ABSENT),
    CALL(utimes, ABSENT),
    CALL(futimesat, ABSENT),
    CALL(setxattr, UNSUPPORTED),
    CALL(lsetxattr, UNSUPPORTED),
    CALL(fsetxattr, UNSUPPORTED),
    CALL(removexattr, UNSUPPORTED),
    CALL(lremovexattr, UNSUPPORTED),
    CALL(fremovexattr, UNSUPPORTED),
    NUMBER(NR_SETXATTRAT, ABSENT),
    NUMBER(NR_REMOVEXATTRAT, ABSENT),
    NUMBER(NR_FILE_SETATTR, ABSENT),
    CALL_IF(ioctl, UNSUPPORTED, IS(1, FS_IOC_SETFLAGS)),
    CALL_IF(ioctl, UNSUPPORTED, IS(1, FS_IOC_FSSETXATTR)),
    CALL_IF(ioctl, UNSUPPORTED, IS(1, FS_IOC_SETVERSION)),
    CALL_IF(ioctl, UNSUPPORTED, IS(1, EXT4_SET_VERSION)),
    CALL_IF(ioctl, UNSUPPORTED, IS(1, FAT_IOCTL_SET_ATTRIBUTES)),
    CALL_IF(ioctl, UNSUPPORTED, IS(1, FS_IOC_ENABLE_VERITY)),
    CALL_IF(ioctl, UNSUPPORTED, IS(1, FS_IOC_SET_ENCRYPTION_POLICY)),
    CALL_IF(ioctl, UNSUPPORTED, IS(1, BTRFS_IOC_SUBVOL_SETFLAGS)),
#if __SIZEOF_LONG__ == 4
    CALL_IF(fcntl64, SCMP_ACT_ERRNO(EINVAL), IS(1, SET_DELEGATION)),
    CALL(chown32, ABSENT),
    CALL(lchown32, ABSENT),
    CALL(fchown32, ABSENT),
    CALL(utimensat_time64, ABSENT),
    CALL(semtimedop_time64, ABSENT),
#endif

    CALL(execve, BROKER),
    CALL_IF(ioctl, BROKER, IS(1, TIOCGPTPEER)),
    /* The broker could not read the calls of a process that was not dumpable. */
    CALL_IF(prctl, SCMP_ACT_ERRNO(0), IS(0, PR_SET_DUMPABLE)),
};

/*
 * Signals, also those sent to a descriptor's owner when it is ready. The calls that name their
 * target in memory, where it could change after the broker had looked, are refused.
 */
static const struct rule brokered_signals[] = {
    CALL(kill, BROKER),
    CALL(tkill, BROKER),
    CALL(tgkill, BROKER),
    CALL(rt_sigqueueinfo, BROKER),
    CALL(rt_tgsigqueueinfo, BROKER),
    CALL(pidfd_send_signal, ABSENT),
    CALL_IF(fcntl, BROKER, IS(1, F_SETOWN)),
    CALL_IF(fcntl, DENY, IS(1, F_SETOWN_EX)),
    CALL_IF(fcntl64, DENY, IS(1, F_SETOWN)),
    CALL_IF(fcntl64, DENY, IS(1, F_SETOWN_EX)),
    CALL_IF(ioctl, DENY, IS(1, FIOSETOWN)),
    CALL_IF(ioctl, DENY, IS(1, SIOCSPGRP)),
};

/* Ways to empty a file without opening it for writing, which Landlock sees only from ABI 3. */
static const struct rule no_bare_truncation[] = {
    CALL(truncate, SCMP_ACT_ERRNO(EACCES)),
    CALL(truncate64, SCMP_ACT_ERRNO(EACCES)),
    CALL_IF(open, DENY, MASKED(1, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC)),
    CALL_IF(openat, DENY, MASKED(2, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC)),
};

/*
 * Landlock does not check an open with access mode 3, for neither reading nor writing. But such a
 * descriptor takes ioctls, and O_ASYNC, which on another terminal would signal its processes.
 */
static const struct rule no_bare_opens[] = {
    CALL_IF(open, DENY, HAS(1, O_ACCMODE)),
    CALL_IF(openat, DENY, HAS(2, O_ACCMODE)),
    NUMBER(SYS_openat2, ABSENT),
};

/* Where sockets can also be had through one call with its arguments in memory. */
#ifdef SYS_socketcall
static const struct rule no_socketcall[] = {
    CALL(socketcall, ABSENT),
};
#endif

static int add_rules(scmp_filter_ctx filter, const struct rule *rules, size_t count)
{
    for (const struct rule *rule = rules; rule < rules + count; rule++) {
        const unsigned conditions =
            (rule->when[0].op != 0 ? 1U : 0U) + (rule->when[1].op != 0 ? 1U : 0U);
        const int result =
            seccomp_rule_add_array(filter, rule->action, rule->call, conditions, rule->when);

        if (result < 0)
            return result;
    }
    return 0;
}

/*
 * These come last, so that a call which is already refused stays so. But libseccomp lets a rule
 * with no condition replace those with one, so an open is traced only in the forms that none
 * refuses.
 */
static int add_traced_call(scmp_filter_ctx filter, const struct traced_call *call)
{
    const unsigned flags = (unsigned)call->path + 1;
    const struct rule opens[] = {
        {call->number, BROKER, {MASKED(flags, O_ACCMODE | O_TRUNC, O_RDONLY)}},
        {call->number, BROKER, {MASKED(flags, O_ACCMODE, O_WRONLY)}},
        {call->number, BROKER, {MASKED(flags, O_ACCMODE, O_RDWR)}},
    };
    struct rule other = NUMBER(call->number, BROKER);

    if (call->form == TRACED_OPEN)
        return add_rules(filter, opens, COUNT_OF(opens));
    if (call->flags != 0)
        other.when[0] = (struct scmp_arg_cmp)MASKED((unsigned)call->flags, AT_EMPTY_PATH, 0);
    const int result = add_rules(filter, &other, 1);
    return result == -EEXIST ? 0 : result;
}

static int add_all_rules(scmp_filter_ctx filter, const struct guards *guards)
{
    const bool shared = guards->shares_host, brokered = guards->unix_guard == UNIX_BY_BROKER;
#define RULES(rules) rules, COUNT_OF(rules)
    const struct {
        const struct rule *rules;
        size_t count;
        bool wanted;
    } sets[] = {
        {RULES(always), true},
#ifdef SYS_socketcall
        {RULES(no_socketcall), true},
#endif
        {RULES(no_datagram_pairs), guards->unix_guard != UNIX_BY_LANDLOCK},
        {RULES(no_datagram_sockets), brokered && !shared},
        {RULES(no_unix_sockets), guards->unix_guard == UNIX_REFUSED},
        {RULES(broker_in_use), guards_need_broker(guards)},
        {RULES(brokered_linger), shared || brokered},
        {RULES(no_user_namespace), !guards_need_broker(guards)},
        {RULES(brokered_user_namespace), guards_need_broker(guards)},
        {RULES(brokered_connect), guards_broker_connect(guards)},
        {RULES(brokered_replacing), guards->copies == COPIES_OF_FILES},
        {RULES(brokered_rmdir), guards->copies != COPIES_NONE},
        {RULES(brokered_inet_sockets), shared && guards_broker_connect(guards)},
        {RULES(brokered_unix_sockets), shared && brokered},
        {RULES(no_side_connections), guards_broker_network(guards)},
        {RULES(host_in_view), shared},
        {RULES(brokered_signals), shared && guards->landlock_abi < LANDLOCK_ABI_SCOPES},
        {RULES(no_bare_opens), shared && guards->landlock_abi < LANDLOCK_ABI_SCOPES},
        {RULES(no_bare_truncation), shared && guards->landlock_abi < LANDLOCK_ABI_TRUNCATE},
    };
    int result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);

    /* A tree, not a list: the kernel runs the filter for every call number as it installs it. */
    if (result == 0)
        result = seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    for (size_t i = 0; i < COUNT_OF(sets) && result == 0; i++)
        if (sets[i].wanted)
            result = add_rules(filter, sets[i].rules, sets[i].count);
    for (size_t i = 0; guards->traces && i < traced_call_count && result == 0; i++)
        result = add_traced_call(filter, &traced_calls[i]);
    return result;
}

int filter_compile(const struct guards *guards, struct fault *fault)
{
    AUTO_CLOSE int compiled = memfd_create("filter", MFD_CLOEXEC);
    int result = compiled < 0 ? -errno : -ENOMEM;
    scmp_filter_ctx filter = compiled < 0 ? NULL : seccomp_init(SCMP_ACT_ALLOW);

    if (filter != NULL) {
        result = guards != NULL ? add_all_rules(filter, guards) : 0;
        if (result == 0)
            result = seccomp_export_bpf(filter, compiled);
        seccomp_release(filter);
    }
    if (result == 0)
        return storage_take(&compiled);
    fault_format(fault, -result, "cannot build the seccomp filter, which the kernel must support");
    return -1;
}

static int load(const struct sock_fprog *program, unsigned flags)
{
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program);
}

static bool load_with_listener(const struct sock_fprog *program, int *listener, struct fault *fault)
{
    /* Without this flag a signal can make a call start again that the broker has carried out. */
    *listener = load(program, SECCOMP_FILTER_FLAG_NEW_LISTENER | FLAG_WAIT_KILLABLE);
    if (*listener < 0 && errno == EINVAL)
        *listener = load(program, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    if (*listener < 0 && errno == EBUSY)
        return fault_set(fault, "seccomp notification is already in use, by an outer sandbox or "
                                "by WSL's mirrored networking");
    return *listener >= 0 || fault_errno(fault, "seccomp notification is not available");
}

bool filter_install(int compiled, int *listener, struct fault *fault)
{
    struct sock_filter code[BPF_MAXINSNS];
    const ssize_t length = pread(compiled, code, sizeof(code), 0);

    if (length < 0)
        return fault_errno(fault, "cannot read the seccomp filter");
    const struct sock_fprog program = {(unsigned short)((size_t)length / sizeof(code[0])), code};
    if (listener != NULL)
        return load_with_listener(&program, listener, fault);
    return load(&program, 0) == 0 || fault_errno(fault, "cannot install the seccomp filter");
}

static bool try_listener(const void *context, struct fault *fault)
{
    AUTO_CLOSE int compiled = filter_compile(NULL, fault);
    int listener;

    (void)context;
    return compiled >= 0 && privileges_seal(fault) && filter_install(compiled, &listener, fault);
}

bool filter_can_notify(struct fault *fault)
{
    /* Only another filter can be in the way, so without one there is no need to try. */
    return prctl(PR_GET_SECCOMP) == 0 || children_try(0, try_listener, NULL, fault);
}
