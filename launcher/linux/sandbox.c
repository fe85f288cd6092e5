/* The supervisor's side of a sandbox: picks a back end, starts init and follows its reports. */
#include "launcher/sandbox.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/netlink.h>

#include "launcher/linux/backend.h"
#include "launcher/linux/broker/broker.h"
#include "launcher/linux/guards/filter.h"
#include "launcher/linux/nested.h"
#include "launcher/linux/process/children.h"
#include "launcher/linux/process/init.h"
#include "launcher/linux/process/owners.h"
#include "policy/base/loop.h"
#include "policy/base/storage.h"

#define FIX "`postern doctor` names the fix"

enum {
    CPU_CHECK_MS = 250
};

struct sandbox {
    struct launch launch; /* first, since the broker calls back with it */
    pid_t child;          /* 0 when there is none to reap */
    pid_t init;           /* the child itself, or in the fallback a descendant */
    struct event *reports, *cpu_check;
    struct owners *owners; /* NULL until it is first needed */
    bool killed, ended;
    int failure_status; /* if not 0, it and `failure` replace what the command's end would say */
    struct fault failure;
};

static void reap(struct sandbox *sandbox)
{
    while (sandbox->child > 0 && waitpid(sandbox->child, NULL, 0) < 0 && errno == EINTR)
        continue;
    sandbox->child = 0;
}

static void record_failure(struct sandbox *sandbox, int status, const char *why)
{
    if (sandbox->failure_status != 0)
        return;
    sandbox->failure_status = status;
    fault_format(&sandbox->failure, 0, "%s", why);
}

static void abort_run(void *context, const char *why)
{
    record_failure(context, STATUS_OWN_FAILURE, why);
    sandbox_kill(context);
}

/* In the fallback, ending the sandbox ends the broker too. */
static void on_broker_lost(void *context, const char *why)
{
    const struct sandbox *sandbox = context;

    if (!sandbox->killed && !sandbox->ended)
        abort_run(context, why);
}

/* Use nothing of the sandbox after this: `on_exit` may free it. */
static void finish(struct sandbox *sandbox, int status, const char *why)
{
    const struct sandbox_events *events = &sandbox->launch.request.events;

    sandbox->ended = true;
    broker_finish(sandbox->launch.broker);
    event_del(sandbox->reports);
    if (sandbox->failure_status != 0)
        events->on_exit(events->context, sandbox->failure_status, sandbox->failure.text);
    else
        events->on_exit(events->context, status, why);
}

static void on_command_ended(struct sandbox *sandbox, const struct ending *ending)
{
    struct fault why;
    const bool explained = limits_explain(&sandbox->launch.limits, ending, &why);

    if (ending->status != 0)
        nested_explain_failure(&sandbox->launch);
    finish(sandbox, ending->status, explained ? why.text : NULL);
}

static void on_init_gone(struct sandbox *sandbox)
{
    const struct ending killed = {.status = STATUS_SIGNAL_BASE + SIGKILL};
    struct fault why;

    broker_drain(sandbox->launch.broker);
    /* Files in /tmp count against the memory limit, and the kernel may pick init to kill. */
    if (!sandbox->killed && limits_explain(&sandbox->launch.limits, &killed, &why))
        record_failure(sandbox, killed.status, why.text);
    if (!sandbox->killed)
        abort_run(sandbox, "the sandbox's init process was killed, and the command with it");
    reap(sandbox);
    finish(sandbox, killed.status, NULL);
}

static void on_report(evutil_socket_t fd, short what, void *context)
{
    struct sandbox *sandbox = context;
    struct launch *launch = &sandbox->launch;
    struct message_fds fds;
    struct note note;

    (void)what;
    if (!channel_receive(fd, &note, &fds)) {
        on_init_gone(sandbox);
        return;
    }
    if (note.kind == NOTE_LISTENER && fds.count == 1 && launch->broker != NULL)
        broker_serve(launch->broker, fds.at[0]);
    message_fds_close(&fds);

    if (note.kind == NOTE_FAILED)
        record_failure(sandbox, note.failure.status, note.failure.why.text);
    else if (note.kind == NOTE_NOTICE)
        launch_notice(launch, "%.*s", FAULT_MAX - 1, note.notice.text);
    else if (note.kind == NOTE_STOPPED)
        launch->request.events.on_stop(launch->request.events.context);
    else if (note.kind == NOTE_ENDED)
        on_command_ended(sandbox, &note.ending);
}

static void on_cpu_check(evutil_socket_t fd, short what, void *context)
{
    struct sandbox *sandbox = context;
    struct fault why;

    (void)fd;
    (void)what;
    if (sandbox->ended || !limits_out_of_cpu(&sandbox->launch.limits, &why))
        return;
    record_failure(sandbox, STATUS_SIGNAL_BASE + SIGKILL, why.text);
    sandbox_kill(sandbox);
}

static bool add_events(struct sandbox *sandbox)
{
    const struct launch *launch = &sandbox->launch;

    sandbox->reports =
        loop_watch(launch->base, launch->channel.reports, EV_READ, on_report, sandbox);
    if (sandbox->reports == NULL)
        return false;
    if (!limits_need_watching(&launch->limits))
        return true;
    sandbox->cpu_check = event_new(launch->base, -1, EV_PERSIST, on_cpu_check, sandbox);
    return loop_timer(sandbox->cpu_check, CPU_CHECK_MS);
}

static bool await_ready(struct sandbox *sandbox, struct fault *fault)
{
    struct launch *launch = &sandbox->launch;
    struct message_fds fds;
    struct note note;

    if (!channel_receive(launch->channel.reports, &note, &fds))
        return errno == ETIMEDOUT
                   ? fault_set(fault,
                               "the sandbox was not set up within %d s: look for a mounted "
                               "file system that does not answer",
                               CHANNEL_PATIENCE_S)
                   : fault_errno(fault, "the sandbox's init process did not finish setting up");
    if (note.kind != NOTE_READY) {
        message_fds_close(&fds);
        return fault_set(fault, "%s",
                         note.kind == NOTE_FAILED ? note.failure.why.text
                                                  : "the sandbox's init process spoke out of turn");
    }
    sandbox->init = launch->guards.shares_host ? note.ready.init : sandbox->child;
    launch->proxy_port = note.ready.proxy_port;
    launch->own_proc = note.ready.own_proc;
    handover_unpack(&launch->handover, note.ready.roles, &fds);
    return true;
}

/* Takes a launch as far as a ready init. Returns the compiled filter, or -1. */
static int set_up(struct sandbox *sandbox, struct fault *fault)
{
    struct launch *launch = &sandbox->launch;
    struct channel inner;
    sigset_t all, before;

    if (!launch->backend->prepare(launch, fault) || !channel_open(&launch->channel, &inner, fault))
        return -1;
    launch->guards.traces = launch->request.events.on_attempt != NULL;
    if (launch->guards.traces && !broker_is_possible(!launch->guards.shares_host, fault)) {
        fault_format(fault, 0, "--trace is not possible here: %s", fault->text);
        return -1;
    }
    limits_prepare(&launch->limits, launch->request.policy, &launch->guards);

    /* None of the supervisor's handlers may run in the child. */
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    const struct channel outer = launch->channel;
    launch->channel = inner;
    const pid_t child = launch->backend->spawn(launch, fault);
    if (child == 0)
        init_main(launch);
    sigprocmask(SIG_SETMASK, &before, NULL);
    channel_close(&launch->channel);
    launch->channel = outer;
    if (child < 0)
        return -1;
    sandbox->child = child;

    /* The filter is compiled here while init builds the sandbox, which takes about as long. */
    AUTO_CLOSE int filter = filter_compile(&launch->guards, fault);
    if (filter < 0 || !await_ready(sandbox, fault))
        return -1;
    return storage_take(&filter);
}

static bool enclose_init(struct sandbox *sandbox, struct fault *fault)
{
    struct launch *launch = &sandbox->launch;
    AUTO_LIST struct list weaker = {0};

    limits_enclose(&launch->limits, launch->request.policy, sandbox->init);
    limits_list_weaker(&launch->limits, &weaker);
    for (size_t i = 0; i < weaker.count; i++)
        launch_notice(launch, "%s", weaker.at[i]);
    return !weaker.failed || fault_memory(fault);
}

static bool start_command(struct sandbox *sandbox, int filter, struct fault *fault)
{
    struct launch *launch = &sandbox->launch;
    const struct sandbox_events *events = &launch->request.events;
    struct note start = {.kind = NOTE_START};

    if (guards_need_broker(&launch->guards)) {
        launch->broker = broker_start(launch, on_broker_lost, fault);
        if (launch->broker == NULL)
            return false;
    }
    if (!launch->backend->attach(launch, fault) || !enclose_init(sandbox, fault))
        return false;
    memcpy(start.rlimits, launch->limits.amounts, sizeof(start.rlimits));
    events->on_inside_listener(events->context, storage_take(&launch->handover.fds[ROLE_INSIDE]));

    if (!add_events(sandbox))
        return fault_memory(fault);
    if (!channel_send(launch->channel.orders, &start, &filter, 1))
        return fault_errno(fault, "cannot tell the sandbox's init process to start");
    return true;
}

/* A file system that does not answer can keep init from dying. Nothing has run, so it is left. */
static void abandon_set_up(struct sandbox *sandbox)
{
    sandbox_kill(sandbox);
    if (sandbox->child > 0)
        (void)children_await(sandbox->child, NULL);
    sandbox->child = 0;
}

/* Sets `*was_ready` once it is too late to try another back end. */
static struct sandbox *start_in(const struct backend *backend, struct event_base *base,
                                const struct sandbox_request *request, bool *was_ready,
                                struct fault *fault)
{
    struct sandbox *sandbox = calloc(1, sizeof(*sandbox));

    if (sandbox == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    sandbox->launch =
        (struct launch){.backend = backend, .base = base, .request = *request, .channel = {-1, -1}};
    handover_init(&sandbox->launch.handover);

    AUTO_CLOSE int filter = set_up(sandbox, fault);
    *was_ready = filter >= 0;
    if (filter >= 0 && start_command(sandbox, filter, fault))
        return sandbox;
    abandon_set_up(sandbox);
    sandbox_free(sandbox);
    return NULL;
}

/* With a folder's descriptor, openat would reach the host's files behind the sandbox's mounts. */
static bool check_streams(struct fault *fault)
{
    struct stat about;

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &about) == 0 && S_ISDIR(about.st_mode))
            return fault_set(fault, "descriptor %d is a folder: redirect it from a file", fd);
    return true;
}

/*
 * Whether to use the fallback. A command can leave files that make the next set-up fail, or use up
 * processes and memory, and must not get a weaker sandbox that way. So this asks a probe that uses
 * no policy, and does not count a shortage.
 */
static bool host_lacks_namespaces(struct fault *lack)
{
    return !backend_namespaces.probe(lack) && errno != EAGAIN && errno != ENOMEM &&
           errno != ENOBUFS && errno != ENFILE && errno != EMFILE && errno != ETIMEDOUT;
}

struct sandbox *sandbox_start(struct event_base *base, const struct sandbox_request *request,
                              struct fault *fault)
{
    const enum isolation wanted = request->policy->sandbox.isolation;
    struct fault lack, second;
    bool was_ready = false;

    if (!check_streams(fault))
        return NULL;
    if (wanted == ISOLATION_TOKEN) {
        fault_format(fault, 0, "isolation = token is for Windows: remove it under [sandbox]");
        return NULL;
    }
    if (wanted == ISOLATION_FALLBACK)
        return start_in(&backend_fallback, base, request, &was_ready, fault);

    struct sandbox *sandbox = start_in(&backend_namespaces, base, request, &was_ready, fault);
    if (sandbox != NULL || was_ready || !host_lacks_namespaces(&lack))
        return sandbox;
    if (wanted == ISOLATION_NAMESPACES) {
        fault_format(fault, 0, "isolation = namespaces is not possible here: %s. " FIX, lack.text);
        return NULL;
    }
    sandbox = start_in(&backend_fallback, base, request, &was_ready, &second);
    if (sandbox == NULL)
        fault_format(fault, 0, "%s. Namespaces are not available either: %s. " FIX, second.text,
                     lack.text);
    return sandbox;
}

const struct launch *sandbox_launch(const struct sandbox *sandbox)
{
    return &sandbox->launch;
}

int sandbox_take_terminal(struct sandbox *sandbox)
{
    return storage_take(&sandbox->launch.handover.fds[ROLE_TERMINAL]);
}

void sandbox_signal(struct sandbox *sandbox, int signal, bool whole_group)
{
    const struct note order = {.kind = NOTE_SIGNAL, .signal = {signal, whole_group}};

    /* This fails only if init is gone, which on_report sees. */
    (void)channel_send(sandbox->launch.channel.orders, &order, NULL, 0);
}

void sandbox_signal_all(struct sandbox *sandbox, int signal)
{
    const struct note order = {.kind = NOTE_SIGNAL_ALL, .signal.number = signal};

    (void)channel_send(sandbox->launch.channel.orders, &order, NULL, 0);
}

int sandbox_enter(struct sandbox *sandbox, struct fault *fault)
{
    const struct note order = {.kind = NOTE_ENTER};
    int pair[2] = {-1, -1};
    const bool is_open =
        message_pair(pair, 0) && channel_send(sandbox->launch.channel.orders, &order, &pair[1], 1);

    storage_close(&pair[1]);
    if (is_open)
        return pair[0];
    storage_close(&pair[0]);
    fault_format(fault, errno, "cannot ask the sandbox's init process for a session");
    return -1;
}

static struct owners *owners_of(struct sandbox *sandbox)
{
    struct launch *launch = &sandbox->launch;

    if (sandbox->owners == NULL && !sandbox->ended)
        sandbox->owners =
            owners_new(launch->backend->socket(launch, AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG),
                       sandbox->child);
    return sandbox->ended ? NULL : sandbox->owners;
}

size_t sandbox_servers(struct sandbox *sandbox, struct sandbox_server *servers, size_t most)
{
    struct owners *owners = owners_of(sandbox);

    return owners != NULL ? owners_servers(owners, servers, most) : 0;
}

void sandbox_program(struct sandbox *sandbox, const struct socket_ends *ends,
                     char name[RECORD_NAME_SIZE])
{
    struct owners *owners = owners_of(sandbox);

    name[0] = '\0';
    if (owners != NULL)
        owners_program(owners, ends, name);
}

void sandbox_kill(struct sandbox *sandbox)
{
    sandbox->killed = true;
    if (sandbox->child <= 0)
        return;
    kill(sandbox->child, sandbox->launch.backend->end_signal);
    kill(sandbox->child, SIGCONT);
}

void sandbox_reload(struct sandbox *sandbox, const struct rules *rules)
{
    sandbox->launch.backend->reload(&sandbox->launch, rules);
}

bool sandbox_shares_loopback(const struct sandbox *sandbox)
{
    return sandbox->launch.guards.shares_host || sandbox->launch.guards.open_network;
}

int sandbox_socket(struct sandbox *sandbox, int family)
{
    return sandbox->launch.backend->socket(&sandbox->launch, family, SOCK_STREAM, 0);
}

void sandbox_free(struct sandbox *sandbox)
{
    if (sandbox == NULL)
        return;
    struct launch *launch = &sandbox->launch;

    /* The fallback's keeper removes files that files_free would otherwise race it for. */
    if (!sandbox->ended || launch->guards.shares_host) {
        sandbox_kill(sandbox);
        reap(sandbox);
    }
    loop_drop(&sandbox->reports);
    loop_drop(&sandbox->cpu_check);
    owners_free(sandbox->owners);
    broker_free(launch->broker);
    if (launch->backend->release != NULL)
        launch->backend->release(launch);
    handover_close(&launch->handover);
    channel_close(&launch->channel);
    files_free(launch->files);
    /*
     * Once init has reported the end it is alone and on its way out, and the kernel's teardown of
     * its namespaces is not worth waiting for. But a cgroup must be empty to be removed.
     */
    if (launch->limits.cgroup != NULL || !children_orphans_are_reaped())
        reap(sandbox);
    else if (sandbox->child > 0)
        (void)waitpid(sandbox->child, NULL, WNOHANG);
    limits_release(&launch->limits);
    free(sandbox);
}
