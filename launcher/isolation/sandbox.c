/* The supervisor's side of a sandbox: picks a back end, starts init and follows its news. */
#include "launcher/isolation/sandbox.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/isolation/backend.h"
#include "launcher/isolation/broker/broker.h"
#include "launcher/isolation/guards/filter.h"
#include "launcher/isolation/process/family.h"
#include "launcher/isolation/process/init.h"
#include "policy/config/storage.h"
#include "policy/time/loop.h"

#define FIX "`postern doctor` names the fix"

enum {
    CPU_CHECK_MS = 250
};

struct sandbox {
    struct launch launch; /* first, since the site calls back with it for a context */
    pid_t child;          /* 0 when there is none to reap */
    struct event *news, *cpu_check;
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

/* The callee may free the sandbox. */
static void finish(struct sandbox *sandbox, int status, const char *why)
{
    const struct sandbox_events *events = &sandbox->launch.request.events;

    sandbox->ended = true;
    event_del(sandbox->news);
    if (sandbox->failure_status != 0)
        events->on_exit(events->context, sandbox->failure_status, sandbox->failure.text);
    else
        events->on_exit(events->context, status, why);
}

static void on_command_ended(struct sandbox *sandbox, const struct ending *ending)
{
    struct fault why;
    const bool explained = limits_explain(&sandbox->launch.limits, ending, &why);

    finish(sandbox, ending->status, explained ? why.text : NULL);
}

static void on_init_gone(struct sandbox *sandbox)
{
    const struct ending killed = {.status = STATUS_SIGNAL_BASE + SIGKILL};
    struct fault why;

    /* When files in /tmp fill a cgroup's memory, init may be its largest process. */
    if (!sandbox->killed && limits_explain(&sandbox->launch.limits, &killed, &why))
        record_failure(sandbox, killed.status, why.text);
    if (!sandbox->killed)
        abort_run(sandbox, "the sandbox's init process was killed, and the command with it");
    reap(sandbox);
    finish(sandbox, killed.status, NULL);
}

static void on_news(evutil_socket_t fd, short what, void *context)
{
    struct sandbox *sandbox = context;
    struct launch *launch = &sandbox->launch;
    struct message_fds fds;
    struct fault fault;
    struct note note;

    (void)what;
    if (!channel_receive(fd, &note, &fds)) {
        on_init_gone(sandbox);
        return;
    }
    if (note.kind == NOTE_LISTENER && fds.count == 1 && launch->broker != NULL &&
        !broker_serve(launch->broker, fds.at[--fds.count], &fault))
        abort_run(sandbox, fault.text);
    message_fds_close(&fds);

    if (note.kind == NOTE_FAILED)
        record_failure(sandbox, note.failure.status, note.failure.why.text);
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

    sandbox->news = loop_watch(launch->base, launch->channel.news, EV_READ, on_news, sandbox);
    if (sandbox->news == NULL)
        return false;
    if (!limits_need_watching(&launch->limits))
        return true;
    sandbox->cpu_check = event_new(launch->base, -1, EV_PERSIST, on_cpu_check, sandbox);
    return loop_timer(sandbox->cpu_check, CPU_CHECK_MS);
}

static bool await_ready(struct launch *launch, struct fault *fault)
{
    struct message_fds fds;
    struct note note;

    if (!channel_receive(launch->channel.news, &note, &fds))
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
    launch->proxy_port = note.ready.proxy_port;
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
    limits_prepare(&launch->limits, launch->request.policy, launch->guards.shares_host);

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

    /* Compiling takes about as long as init's work, so the two overlap. */
    AUTO_CLOSE int filter = filter_compile(&launch->guards, fault);
    if (filter < 0 || !await_ready(launch, fault))
        return -1;
    return storage_take(&filter);
}

static bool start_command(struct sandbox *sandbox, int filter, struct fault *fault)
{
    struct launch *launch = &sandbox->launch;
    const struct sandbox_events *events = &launch->request.events;
    const struct note start = {.kind = NOTE_START};

    if (guards_need_broker(&launch->guards)) {
        launch->broker = broker_new(launch, sandbox->child, fault);
        if (launch->broker == NULL)
            return false;
    }
    if (!launch->backend->attach(launch, fault) ||
        !site_watch(launch->site, launch->base, abort_run, fault))
        return false;
    if (limits_lack(&launch->limits) != NULL)
        launch_notice(launch, "%s", limits_lack(&launch->limits));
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
        (void)family_await(sandbox->child, NULL);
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

/* A descriptor of a folder would lead round the sandbox's mounts. */
static bool check_streams(struct fault *fault)
{
    struct stat about;

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &about) == 0 && S_ISDIR(about.st_mode))
            return fault_set(fault, "descriptor %d is a folder: redirect it from a file", fd);
    return true;
}

/*
 * Only the host's own lack leads to the fallback. A command can leave files that make the next
 * set-up fail, or use up processes and memory, and must not get a weaker sandbox for it.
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

    /* This fails only if init is gone, which the news reports. */
    (void)channel_send(sandbox->launch.channel.orders, &order, NULL, 0);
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

    if (!sandbox->ended)
        sandbox_kill(sandbox);
    /* The fallback's keeper removes files that site_free would otherwise race it for. */
    if (!sandbox->ended || launch->guards.shares_host)
        reap(sandbox);
    loop_drop(&sandbox->news);
    loop_drop(&sandbox->cpu_check);
    broker_free(launch->broker);
    if (launch->backend->release != NULL)
        launch->backend->release(launch);
    handover_close(&launch->handover);
    channel_close(&launch->channel);
    site_free(launch->site);
    /*
     * Once init has reported the end it is alone and on its way out, and the kernel's teardown of
     * its namespaces is not worth waiting for. But a cgroup must be empty to be removed.
     */
    if (launch->limits.cgroup != NULL || !family_orphans_are_reaped())
        reap(sandbox);
    else if (sandbox->child > 0)
        (void)waitpid(sandbox->child, NULL, WNOHANG);
    limits_release(&launch->limits);
    free(sandbox);
}
