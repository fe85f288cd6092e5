/* Says which mechanism of Linux keeps each promise, and how to get one that this host lacks. */
#include <errno.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "launcher/linux/backend.h"
#include "launcher/linux/broker/broker.h"
#include "launcher/linux/guards/landlock.h"
#include "launcher/linux/namespaces/obstacles.h"
#include "launcher/linux/namespaces/ports.h"

static struct finding holds(const char *detail)
{
    struct finding finding = {.grade = GRADE_OK};

    fault_format(&finding.detail, 0, "%s", detail);
    return finding;
}

static struct finding weaker(const char *detail, const char *fix)
{
    struct finding finding = holds(detail);

    finding.grade = GRADE_WEAKER;
    finding.fix = fix;
    return finding;
}

static const char *landlock_fix(int error)
{
    if (error == EOPNOTSUPP)
        return "add landlock to the lsm= boot option, and reboot";
    if (prctl(PR_GET_SECCOMP) != 0)
        return "use Linux 5.19 or later, with a container runtime whose seccomp filter allows "
               "Landlock, and landlock in the lsm= boot option";
    return "use Linux 5.19 or later, with landlock in the lsm= boot option";
}

static struct finding examine_landlock(void)
{
    const int abi = landlock_abi();
    struct finding finding = {.grade = GRADE_OK};

    if (abi == 0)
        return weaker("not available: the proxy process can read your files, and named pipes of "
                      "processes outside stay writable",
                      landlock_fix(errno));
    if (abi < LANDLOCK_ABI_REFER)
        return weaker("ABI 1, which only the fallback uses: with namespaces, named pipes of "
                      "processes outside stay writable",
                      "use Linux 5.19 or later");
    fault_format(&finding.detail, 0, "ABI %d", abi);
    return finding;
}

void sandbox_examine_host(void (*report)(void *context, const char *name,
                                         const struct finding *finding),
                          void *context)
{
    struct fault lack;
    const bool has_namespaces = backend_namespaces.probe(&lack);
    const int error = errno;
    struct finding finding = holds("user, mount, PID, IPC, UTS and network");

    if (!has_namespaces) {
        const char *fix = obstacles_explain(error, &lack);

        finding = weaker(lack.text, fix);
    }
    report(context, "namespaces", &finding);
    finding = examine_landlock();
    report(context, "landlock", &finding);
    const char *fix = broker_lack(has_namespaces, &lack);
    finding = fix == NULL ? holds("seccomp notification is available") : weaker(lack.text, fix);
    report(context, "broker", &finding);
}

static struct finding describe_steering(const struct launch *launch)
{
    struct finding finding = weaker("", "sudo modprobe -a nf_tables nft_tproxy");

    if (launch->steers_ipv4 && launch->steers_ipv6)
        return holds("any port, by nftables tproxy");
    if (launch->steers_ipv4)
        return weaker("any port, but with no IPv6 a literal IPv6 address needs the proxy variables",
                      "enable IPv6 in the kernel");
    fault_format(&finding.detail, 0,
                 "without nftables tproxy it serves up to %d allowed ports, which servers inside "
                 "cannot use",
                 PORTS_UNSTEERED_MAX);
    return finding;
}

static struct finding describe_sockets(const struct guards *guards)
{
    if (guards->unix_guard == UNIX_REFUSED)
        return weaker("switched off, those inside too: tmux and `postern escalate` do not work",
                      "use Linux 7.1 or later, or mend what the broker's row names");
    if (guards->unix_guard == UNIX_BY_LANDLOCK)
        return holds("those outside are unreachable, held by Landlock");
    /* The C library asks for a device's index through a datagram socket, of any family. */
    return holds(guards_broker_network(guards)
                     ? "those outside are unreachable, held by the broker; SOCK_DGRAM fails, in "
                       "socketpair too, and so does if_nametoindex"
                     : "those outside are unreachable, held by the broker; SOCK_DGRAM fails, in "
                       "socketpair too");
}

static struct finding describe_limits(const struct launch *launch)
{
    const struct limits *limits = &launch->limits;
    struct scope_lack lack = limits->lack;
    /* A run asks for a cgroup only when it has a limit to put there. */
    const bool has_cgroup = limits->wants_cgroup
                                ? limits->cgroup != NULL
                                : limits_could_enclose(launch->request.policy, &lack);
    struct finding finding = {.grade = GRADE_OK};

    if (has_cgroup)
        return holds("a cgroup v2 caps CPU, memory and processes for the whole tree");
    if (limits->wants_cgroup)
        finding = weaker("", lack.fix);
    fault_format(&finding.detail, 0, "rlimits, which cap CPU and memory for each process: %s",
                 lack.cause.text);
    return finding;
}

static const char *fallback_fix(const struct policy *policy)
{
    return policy->sandbox.isolation == ISOLATION_FALLBACK
               ? "remove isolation = fallback under [sandbox]"
               : "mend what the row on namespaces names";
}

void sandbox_describe(const struct sandbox *sandbox, struct finding findings[PROMISE_COUNT])
{
    const struct launch *launch = sandbox_launch(sandbox);

    findings[PROMISE_SOCKETS] = describe_sockets(&launch->guards);
    findings[PROMISE_PRIVILEGES] = holds("no capabilities, no new privileges, seccomp filter");
    findings[PROMISE_LIMITS] = describe_limits(launch);
    if (launch->guards.shares_host) {
        findings[PROMISE_ISOLATION] = weaker("fallback", fallback_fix(launch->request.policy));
        findings[PROMISE_NETWORK] = holds("the proxy is the only route, held by the broker");
        findings[PROMISE_TRANSPARENT] =
            weaker("in the fallback, clients need the proxy variables or glibc's resolver", NULL);
        findings[PROMISE_PROCESSES] = weaker("the host's /proc is in view", NULL);
        findings[PROMISE_HIDING] = weaker("the fallback hides no file in a writable folder", NULL);
        return;
    }
    findings[PROMISE_ISOLATION] = holds("namespaces");
    findings[PROMISE_NETWORK] = holds("the proxy is the only route, held by a network namespace");
    findings[PROMISE_TRANSPARENT] = describe_steering(launch);
    findings[PROMISE_PROCESSES] =
        launch->own_proc
            ? holds("a PID namespace with its own /proc")
            : weaker("/proc cannot be mounted afresh: the host's is in view, read-only",
                     "in Docker, add --security-opt systempaths=unconfined");
    findings[PROMISE_HIDING] = holds("by mounts");
}

bool sandbox_leaves_privilege(void)
{
    return unshare(CLONE_NEWUSER) == 0 || chroot("/") == 0 ||
           prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
}
