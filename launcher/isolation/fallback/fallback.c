/*
 * Isolation by Landlock and seccomp alone, for hosts that refuse user namespaces.
 *
 * With no PID namespace to end, two processes each adopt orphans: a keeper, and init below it.
 * Whichever of them and the supervisor is killed, one is left that ends the command's whole tree.
 */
#include <errno.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/isolation/broker/broker.h"
#include "launcher/isolation/guards/landlock.h"
#include "launcher/isolation/inet.h"
#include "launcher/isolation/process/family.h"
#include "policy/config/storage.h"

/* Answering a call with a descriptor came in Linux 5.14, one release after Landlock. */
static bool kernel_is_too_old(void)
{
    struct utsname system;

    return uname(&system) == 0 && slice_starts(slice_of(system.release), "5.13.");
}

static bool probe(struct fault *fault)
{
    struct fault cause;

    if (landlock_abi() == 0 || kernel_is_too_old())
        return fault_set(fault, "the fallback isolation needs Linux 5.14 with Landlock, which this "
                                "host lacks or forbids");
    return broker_is_possible(false, &cause) ||
           fault_set(fault, "the fallback isolation is not possible: %s", cause.text);
}

static bool list_weaker(const struct launch *launch, struct list *weaker, struct fault *fault)
{
    const struct guards *guards = &launch->guards;

    if (!plan_fits_fallback(launch->request.plan, weaker, fault))
        return false;
    if (launch->request.policy->network.tier == TIER_PROXY_ONLY)
        list_add(weaker, slice_of("clients must honour the proxy variables"));
    if (!guards->open_network)
        list_add(weaker, slice_of("servers inside listen on the host's loopback"));
    if (!guards->open_network && guards->landlock_abi < LANDLOCK_ABI_TCP)
        list_add(weaker, slice_of("there are no IPv6 sockets"));
    list_add(weaker, slice_of("your other processes can be seen"));
    if (guards->landlock_abi < LANDLOCK_ABI_REFER)
        list_add(weaker, slice_of("files cannot be renamed across folders"));
    return !weaker->failed || fault_memory(fault);
}

static bool prepare(struct launch *launch, struct fault *fault)
{
    const struct policy *policy = launch->request.policy;
    AUTO_LIST struct list weaker = {0};
    const int abi = landlock_abi();

    launch->guards = (struct guards){
        .landlock_abi = abi,
        .shares_host = true,
        .open_network = policy->network.tier == TIER_OPEN,
        .unix_guard = abi >= LANDLOCK_ABI_UNIX ? UNIX_BY_LANDLOCK : UNIX_BY_BROKER,
    };
    if (policy->sandbox.mode == MODE_STRICT)
        return fault_set(fault, "mode = strict needs namespaces, and the fallback isolation cannot "
                                "enforce it: use mode = workspace, or see `postern doctor`");
    return probe(fault) && list_weaker(launch, &weaker, fault) &&
           launch_prepare_site(launch, NULL, fault);
}

/* It holds the news open, so that their end tells the supervisor that every process is gone. */
static _Noreturn void keep(const struct launch *launch, pid_t init)
{
    sigset_t watched;

    storage_close_others(&launch->channel.news, 1);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    sigaddset(&watched, FAMILY_END_SIGNAL);
    while (waitpid(init, NULL, WNOHANG) == 0 && sigwaitinfo(&watched, NULL) != FAMILY_END_SIGNAL)
        continue;
    family_end_all(true);
    /* A supervisor that was just killed may still look alive, so this is never left to it. */
    site_discard(launch->site);
    _exit(STATUS_OK);
}

static pid_t spawn(struct launch *launch, struct fault *fault)
{
    const pid_t keeper = fork();
    pid_t init = -1;

    if (keeper < 0)
        fault_format(fault, errno, "cannot start the sandbox's keeper process");
    if (keeper != 0)
        return keeper;
    if (setsid() >= 0 && prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 &&
        prctl(PR_SET_PDEATHSIG, FAMILY_END_SIGNAL) == 0)
        init = fork();
    if (init > 0)
        keep(launch, init);
    if (init == 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0)
        return 0;
    fault_format(fault, errno, "cannot start the sandbox's init process");
    channel_fail(&launch->channel, STATUS_OWN_FAILURE, fault);
}

static int socket_on_host(struct launch *launch, int family, int type, int protocol)
{
    (void)launch;
    return socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);
}

static bool furnish(struct launch *launch, struct fault *fault)
{
    int *const front = &launch->handover.fds[ROLE_FRONT];

    if (launch->request.policy->network.tier != TIER_PROXY_ONLY)
        return true;
    *front = socket_on_host(launch, AF_INET, SOCK_STREAM, 0);
    launch->proxy_port = inet_listen(*front, &inet_loopback4, 0);
    return launch->proxy_port != 0 || fault_errno(fault, "cannot listen for the proxy on loopback");
}

static bool attach(struct launch *launch, struct fault *fault)
{
    AUTO_LIST struct list weaker = {0};
    AUTO_BUFFER struct buffer text = {0};

    if (!list_weaker(launch, &weaker, fault))
        return false;
    for (size_t i = 0; i < weaker.count; i++)
        buffer_printf(&text, "%s%s", i > 0 ? "; " : "", weaker.at[i]);
    launch_notice(launch, "fallback isolation, with no namespaces: %s. See `postern doctor`",
                  buffer_text(&text));
    return !text.failed || fault_memory(fault);
}

static void reload(struct launch *launch, const struct rules *rules)
{
    broker_follow(launch->broker, rules);
}

const struct backend backend_fallback = {
    .name = "fallback",
    .end_signal = FAMILY_END_SIGNAL,
    .probe = probe,
    .prepare = prepare,
    .spawn = spawn,
    .furnish = furnish,
    .attach = attach,
    .socket = socket_on_host,
    .reload = reload,
};
