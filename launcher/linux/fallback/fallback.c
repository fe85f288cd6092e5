/*
 * Isolation by Landlock and seccomp alone, for hosts that refuse user namespaces.
 *
 *     supervisor - keeper - broker - init - command
 *
 * With no PID namespace to end, the keeper and init each adopt orphans. Whichever one process is
 * killed, one of those two is left to end the command's whole tree.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/backend/inet.h"
#include "launcher/linux/broker/broker.h"
#include "launcher/linux/files/carve.h"
#include "launcher/linux/guards/landlock.h"
#include "launcher/linux/process/children.h"
#include "logs/message.h"
#include "policy/base/storage.h"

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

    if (!carve_fits(launch->request.view, weaker, fault))
        return false;
    if (launch->request.policy->network.tier == TIER_PROXY_ONLY)
        list_add(weaker, slice_of("clients need the proxy variables or glibc's resolver"));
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
           launch_prepare_files(launch, NULL, fault);
}

static _Noreturn void keep(const struct launch *launch, pid_t broker)
{
    sigset_t watched;

    storage_close_others(NULL, 0);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    sigaddset(&watched, CHILDREN_END_SIGNAL);
    while (waitpid(broker, NULL, WNOHANG) == 0 &&
           sigwaitinfo(&watched, NULL) != CHILDREN_END_SIGNAL)
        continue;
    children_end_all(true);
    /* The keeper always does this, since it cannot tell for sure that the supervisor will. */
    files_discard(launch->files);
    _exit(STATUS_OK);
}

static pid_t spawn(struct launch *launch, struct fault *fault)
{
    const pid_t keeper = fork();
    pid_t broker = -1;
    int pair[2];

    if (keeper < 0)
        fault_format(fault, errno, "cannot start the sandbox's keeper process");
    if (keeper != 0)
        return keeper;
    if (setsid() >= 0 && prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 &&
        prctl(PR_SET_PDEATHSIG, CHILDREN_END_SIGNAL) == 0 && message_pair(pair, O_NONBLOCK))
        broker = fork();
    if (broker > 0)
        keep(launch, broker);
    if (broker < 0) {
        fault_format(fault, errno, "cannot start the sandbox's broker process");
    } else if (broker_fork_init(launch, pair[1], fault)) {
        launch->handover.fds[ROLE_BROKER] = pair[0];
        if (prctl(PR_SET_CHILD_SUBREAPER, 1) == 0)
            return 0;
        fault_format(fault, errno, "the sandbox's init process cannot adopt orphans");
    }
    channel_fail(&launch->channel, STATUS_OWN_FAILURE, fault);
}

static int socket_on_host(struct launch *launch, int family, int type, int protocol)
{
    (void)launch;
    return socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);
}

static bool build(struct launch *launch, struct fault *fault)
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
    broker_follow(launch->broker, launch->request.policy->network.rules);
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
    .end_signal = CHILDREN_END_SIGNAL,
    .probe = probe,
    .prepare = prepare,
    .spawn = spawn,
    .build = build,
    .attach = attach,
    .socket = socket_on_host,
    .reload = reload,
};
