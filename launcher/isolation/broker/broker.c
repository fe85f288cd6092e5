#include "launcher/isolation/broker/broker.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher/isolation/broker/connector.h"
#include "launcher/isolation/broker/copies.h"
#include "launcher/isolation/broker/gate.h"
#include "launcher/isolation/broker/handlers.h"
#include "launcher/isolation/broker/servers.h"
#include "launcher/isolation/guards/filter.h"
#include "launcher/isolation/process/procfs.h"
#include "policy/config/storage.h"
#include "policy/time/loop.h"

enum {
    PROGRAMS_REPORTED_MAX = 100
};

/* The list is a courtesy, so it does no harm that the path can change after it is read. */
static int screen_program(struct broker *broker, const struct call *call)
{
    char path[PATH_MAX];
    struct fault why;

    if (!call_read_path(call, call->arguments[0], path) ||
        !plan_blocks(broker->launch->request.plan, path, &why))
        return CALL_CONTINUE;
    /* A search of PATH tries names that do not exist. */
    AUTO_CLOSE int program = call_open(call, AT_FDCWD, path, true);
    if (program < 0)
        return CALL_CONTINUE;
    if (broker->programs_reported++ < PROGRAMS_REPORTED_MAX)
        launch_notice(broker->launch, "%s", why.text);
    return EACCES;
}

static const struct {
    int number;
    int (*handle)(struct broker *broker, const struct call *call);
} handlers[] = {
    {SYS_socket, broker_socket},          {SYS_bind, broker_bind},
    {SYS_listen, broker_listen},          {SYS_connect, broker_connect},
    {SYS_setsockopt, broker_set_linger},  {SYS_execve, screen_program},
    {SYS_ioctl, broker_open_terminal},    {SYS_kill, broker_signal},
    {SYS_tkill, broker_signal},           {SYS_tgkill, broker_signal},
    {SYS_rt_sigqueueinfo, broker_signal}, {SYS_rt_tgsigqueueinfo, broker_signal},
    {SYS_fcntl, broker_signal},
};

static int handle(struct broker *broker, const struct call *call)
{
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (handlers[i].number == call->number)
            return handlers[i].handle(broker, call);
    return broker_handles_metadata(call->number) ? broker_change_metadata(broker, call) : ENOSYS;
}

static void on_call(evutil_socket_t listener, short what, void *context)
{
    struct broker *broker = context;
    struct call call;

    (void)what;
    if (call_receive(listener, &call))
        call_answer(listener, call.id, handle(broker, &call));
    else if (errno == EPIPE)
        event_del(broker->calls);
}

static bool can_borrow(void)
{
    AUTO_CLOSE int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    AUTO_CLOSE int copy = (int)syscall(SYS_pidfd_getfd, self, self, 0);

    return copy >= 0;
}

bool broker_is_possible(bool by_borrowing, struct fault *fault)
{
    char self[PATH_MAX];

    if (!filter_can_notify(fault))
        return false;
    if (!procfs_read_link("/proc/self", self) || strtol(self, NULL, 10) != getpid())
        return fault_set(fault, "/proc does not show this PID namespace");
    if (by_borrowing && !can_borrow())
        return fault_errno(fault, "cannot use pidfd_getfd");
    return true;
}

static bool track_servers(struct broker *broker)
{
    struct launch *launch = broker->launch;
    const int diagnostics =
        launch->backend->socket(launch, AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG);

    if (diagnostics < 0)
        return false;
    broker->servers = servers_new(diagnostics, plan_sockets(launch->request.plan));
    return broker->servers != NULL &&
           servers_add(broker->servers, copies_cookie(launch->handover.fds[ROLE_INSIDE]));
}

static bool make_parts(struct broker *broker)
{
    struct launch *launch = broker->launch;
    int *const front = &launch->handover.fds[ROLE_FRONT];

    if (launch->guards.shares_host && (broker->copies = copies_new(broker->ancestor)) == NULL)
        return false;
    if (launch->guards.shares_host && *front >= 0 &&
        (broker->gate = gate_new(launch, storage_take(front))) == NULL)
        return false;
    broker->connector = connector_new(launch->base, broker_connected, broker);
    return broker->connector != NULL && track_servers(broker);
}

struct broker *broker_new(struct launch *launch, pid_t ancestor, struct fault *fault)
{
    struct broker *broker = malloc(sizeof(*broker));

    if (broker != NULL)
        *broker = (struct broker){.launch = launch,
                                  .rules = launch->request.policy->network.rules,
                                  .ancestor = ancestor,
                                  .listener = -1};
    if (broker != NULL && make_parts(broker))
        return broker;
    fault_format(fault, errno, "cannot set up the broker of the sandbox's system calls");
    broker_free(broker);
    return NULL;
}

bool broker_serve(struct broker *broker, int listener, struct fault *fault)
{
    broker->listener = listener;
    broker->calls = loop_watch(broker->launch->base, listener, EV_READ, on_call, broker);
    return broker->calls != NULL || fault_memory(fault);
}

void broker_follow(struct broker *broker, const struct rules *rules)
{
    broker->rules = rules;
}

void broker_free(struct broker *broker)
{
    if (broker == NULL)
        return;
    loop_drop(&broker->calls);
    storage_close(&broker->listener);
    connector_free(broker->connector);
    gate_free(broker->gate);
    servers_free(broker->servers);
    copies_free(broker->copies);
    free(broker);
}
