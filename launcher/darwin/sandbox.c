/* The supervisor's side of a sandbox: starts init and follows its reports. */
#include "launcher/sandbox.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/darwin/channel.h"
#include "launcher/darwin/command.h"
#include "launcher/darwin/init.h"
#include "launcher/darwin/running.h"
#include "policy/base/fd.h"
#include "policy/base/loop.h"
#include "policy/base/storage.h"

static void notify(const struct sandbox *sandbox, const char *text)
{
    const struct sandbox_events *events = &sandbox->launch.request.events;

    events->on_notice(events->context, text);
}

static void notify_of_leftovers(const struct sandbox *sandbox)
{
    notify(sandbox, "a process of this run may still be running, confined and with no proxy: look "
                    "for it in Activity Monitor");
}

/* Init does this itself, unless it was killed. */
static void end_members(const struct sandbox *sandbox)
{
    uint64_t count;

    if (!members_end(&sandbox->launch.members, &count))
        notify_of_leftovers(sandbox);
}

/* Use nothing of the sandbox after this: `on_exit` may free it. */
static void finish(struct sandbox *sandbox, int status, const char *why)
{
    const struct sandbox_events *events = &sandbox->launch.request.events;

    sandbox->has_ended = true;
    (void)event_del(sandbox->reports);
    events->on_exit(events->context, status, why[0] != '\0' ? why : NULL);
}

static void on_report(evutil_socket_t fd, short what, void *context)
{
    struct sandbox *sandbox = context;
    const struct sandbox_events *events = &sandbox->launch.request.events;
    struct note note;

    (void)what;
    if (!channel_receive(fd, &note, NULL)) {
        end_members(sandbox);
        finish(sandbox, STATUS_OWN_FAILURE,
               "the sandbox's init process was killed, and the command with it");
    } else if (note.kind == NOTE_STOPPED) {
        events->on_stop(events->context);
    } else if (note.kind == NOTE_ENDED || note.kind == NOTE_FAILED) {
        if (note.end.may_be_left)
            notify_of_leftovers(sandbox);
        finish(sandbox, note.end.status, note.end.why.text);
    }
}

static bool start_init(struct sandbox *sandbox, struct fault *fault)
{
    struct probe_results results;
    int ends[2];

    if (!message_pair(ends, 0))
        return fault_errno(fault, "cannot make a channel to the sandbox");
    sandbox->channel = ends[0];

    const pid_t child = command_fork();
    if (child == 0)
        init_main(&sandbox->launch, ends[1]);
    storage_close(&ends[1]);
    storage_close(&sandbox->launch.plan.terminal);
    if (child < 0)
        return fault_errno(fault, "cannot start the sandbox's init process");
    sandbox->init = child;
    return channel_await_ready(sandbox->channel, "the sandbox's init process", &results, fault);
}

/* Only now, with the probe passed, does anything get a socket. */
static bool start_command(struct sandbox *sandbox, struct event_base *base, struct fault *fault)
{
    struct launch *launch = &sandbox->launch;
    const struct sandbox_events *events = &launch->request.events;

    probe_release(&launch->decoys);
    sandbox->announced = launch->direct;
    for (size_t i = 0; i < launch->notices.count; i++)
        notify(sandbox, launch->notices.at[i]);
    if (launch->front >= 0)
        events->on_shared_front(events->context, storage_take(&launch->front), launch->token.at);
    events->on_inside_listener(events->context, storage_take(&launch->inside));
    sandbox->reports = loop_watch(base, sandbox->channel, EV_READ, on_report, sandbox);
    if (sandbox->reports == NULL)
        return fault_memory(fault);
    return channel_send(sandbox->channel, &(struct note){.kind = NOTE_START}, NULL, 0) ||
           fault_errno(fault, "cannot tell the sandbox's init process to start");
}

struct sandbox *sandbox_start(struct event_base *base, const struct sandbox_request *request,
                              struct fault *fault)
{
    struct sandbox *sandbox = calloc(1, sizeof(*sandbox));

    if (sandbox == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    sandbox->channel = -1;
    if (launch_prepare(&sandbox->launch, request, fault) && start_init(sandbox, fault) &&
        start_command(sandbox, base, fault))
        return sandbox;
    sandbox_free(sandbox);
    return NULL;
}

int sandbox_take_terminal(struct sandbox *sandbox)
{
    return storage_take(&sandbox->launch.master);
}

/* This fails only if init is gone, which on_report sees. */
static void send_order(const struct sandbox *sandbox, struct note order)
{
    (void)channel_send(sandbox->channel, &order, NULL, 0);
}

void sandbox_signal(struct sandbox *sandbox, int signal, bool whole_group)
{
    send_order(sandbox, (struct note){.kind = NOTE_SIGNAL, .signal = {signal, whole_group}});
}

void sandbox_signal_all(struct sandbox *sandbox, int signal)
{
    send_order(sandbox, (struct note){.kind = NOTE_SIGNAL_ALL, .signal.number = signal});
}

void sandbox_kill(struct sandbox *sandbox)
{
    (void)kill(sandbox->init, SIGCONT);
    send_order(sandbox, (struct note){.kind = NOTE_KILL});
}

int sandbox_enter(struct sandbox *sandbox, struct fault *fault)
{
    int pair[2] = {-1, -1};
    const bool is_open =
        message_pair(pair, 0) &&
        channel_send(sandbox->channel, &(struct note){.kind = NOTE_ENTER}, &pair[1], 1);

    storage_close(&pair[1]);
    if (is_open)
        return pair[0];
    storage_close(&pair[0]);
    fault_format(fault, errno, "cannot ask the sandbox's init process for a session");
    return -1;
}

static bool has_port(const struct launch_ports *ports, uint16_t port)
{
    for (size_t i = 0; i < ports->count; i++)
        if (ports->at[i] == port)
            return true;
    return false;
}

/* Tells of each port that has just come into or gone from the rules, against the profile. */
static void announce_ports(const struct sandbox *sandbox, const struct launch_ports *in,
                           const struct launch_ports *not_in, bool is_in_profile, const char *what)
{
    struct fault line;

    for (size_t i = 0; i < in->count; i++) {
        if (has_port(not_in, in->at[i]) ||
            has_port(&sandbox->launch.direct, in->at[i]) != is_in_profile)
            continue;
        fault_format(&line, 0,
                     "localhost:%u %s until postern is started again: macOS cannot change a "
                     "running sandbox",
                     in->at[i], what);
        notify(sandbox, line.text);
    }
}

void sandbox_reload(struct sandbox *sandbox, const struct rules *rules)
{
    struct launch_ports wanted;

    if (sandbox->launch.proxy_port == 0)
        return;
    launch_list_ports(rules, &wanted);
    announce_ports(sandbox, &sandbox->announced, &wanted, true, "stays reachable");
    announce_ports(sandbox, &wanted, &sandbox->announced, false,
                   "is reached only through the proxy");
    sandbox->announced = wanted;
}

bool sandbox_shares_loopback(const struct sandbox *sandbox)
{
    (void)sandbox;
    return true;
}

int sandbox_socket(struct sandbox *sandbox, int family)
{
    (void)sandbox;
    return fd_socket(family, SOCK_STREAM);
}

int sandbox_bwrap(const char *workspace, char *const *words)
{
    (void)workspace;
    (void)words;
    fault_say("there is no bubblewrap on macOS");
    return STATUS_OWN_FAILURE;
}

/* Init takes the end of the channel as the order to end everything. */
void sandbox_free(struct sandbox *sandbox)
{
    if (sandbox == NULL)
        return;
    loop_drop(&sandbox->reports);
    storage_close(&sandbox->channel);
    storage_close(&sandbox->launch.master);
    command_reap(sandbox->init, MEMBERS_PATIENCE_S * 1000L);
    if (sandbox->init > 0 && !sandbox->has_ended)
        end_members(sandbox);
    launch_release(&sandbox->launch);
    free(sandbox);
}
