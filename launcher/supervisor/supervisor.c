#include "launcher/supervisor/supervisor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "launcher/approval/hosts.h"
#include "launcher/supervisor/journal.h"
#include "launcher/supervisor/outside_server.h"
#include "launcher/supervisor/secrets.h"
#include "policy/base/loop.h"
#include "policy/config/explain.h"

/*
 * The configuration is polled. Unlike inotify, that follows links and renames, and costs a short
 * run nothing.
 */
enum {
    RELOAD_POLL_MS = 250
};

bool supervisor_guard_streams(struct fault *fault)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return fault_errno(fault, "cannot open /dev/null in place of a closed stream");
    return true;
}

static void say_warnings(const struct supervisor *supervisor, const struct list *already_said)
{
    const struct list *warnings = &supervisor->policy->warnings;

    for (size_t i = 0; i < warnings->count; i++)
        if (!list_has(already_said, warnings->at[i]))
            console_say(supervisor->console, "%s", warnings->at[i]);
}

/* A proxy with no sandbox needs the socket only for questions, and may have no state folder. */
static void listen_outside(struct supervisor *supervisor)
{
    struct fault fault;

    if (supervisor->outside != NULL ||
        (supervisor->command == NULL && supervisor->policy->network.unlisted != UNLISTED_ASK))
        return;
    supervisor->outside = outside_server_new(supervisor, &fault);
    if (supervisor->outside == NULL)
        console_say(supervisor->console,
                    "%s; ps, enter, stop, publish and review will not find this run", fault.text);
}

bool supervisor_open(struct supervisor *supervisor, struct fault *fault)
{
    uint32_t random;

    supervisor->policy = supervisor->launched;
    if (getentropy(&random, sizeof(random)) != 0)
        return fault_errno(fault, "cannot get random bytes");
    (void)snprintf(supervisor->run, sizeof(supervisor->run), "%08" PRIx32, random);
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || signal(SIGXFSZ, SIG_IGN) == SIG_ERR ||
        signal(SIGCHLD, SIG_DFL) == SIG_ERR)
        return fault_errno(fault, "cannot set up signals");

    supervisor->base = loop_new();
    if (supervisor->base == NULL)
        return fault_errno(fault, "cannot make the event loop");
    supervisor->terminal = terminal_new(supervisor->base);
    supervisor->console = console_new(supervisor->base, supervisor->terminal);
    supervisor->queue = queue_new(
        (struct queue_setup){supervisor->base, supervisor->terminal, supervisor->console});
    supervisor->hosts = hosts_new(supervisor);
    if (supervisor->terminal == NULL || supervisor->console == NULL || supervisor->queue == NULL ||
        supervisor->hosts == NULL)
        return fault_memory(fault);
    explain_wide_flags(supervisor->launched, &supervisor->launched->warnings);
    say_warnings(supervisor, &(struct list){0});
    supervisor->journal = journal_open(supervisor, fault);
    if (supervisor->journal != NULL)
        listen_outside(supervisor);
    return supervisor->journal != NULL;
}

static void on_record(void *context, struct record *record)
{
    journal_add(((struct supervisor *)context)->journal, record);
}

static void on_question(void *context, uint32_t id, const struct target *target,
                        const char *program, const char *client)
{
    const struct supervisor *supervisor = context;

    if (supervisor->hosts != NULL)
        hosts_ask(supervisor->hosts, id, target, program, client);
}

static void on_question_gone(void *context, uint32_t id)
{
    const struct supervisor *supervisor = context;

    if (supervisor->hosts != NULL)
        hosts_withdraw(supervisor->hosts, id);
}

static void name_program(void *context, const struct socket_ends *ends, char name[RECORD_NAME_SIZE])
{
    const struct supervisor *supervisor = context;

    if (supervisor->sandbox != NULL)
        sandbox_program(supervisor->sandbox, ends, name);
}

static void on_notice(void *context, const char *text)
{
    console_say(((struct supervisor *)context)->console, "%s", text);
}

static void on_proxy_exit(void *context, const char *problem)
{
    struct supervisor *supervisor = context;

    hosts_free(supervisor->hosts);
    supervisor->hosts = NULL;
    supervisor->has_lost_proxy = true;
    supervisor->events.on_proxy_exit(supervisor->events.context, problem);
    /*
     * The last edit was dropped since the proxy refused it. It may also have removed a pregrant, so
     * load it now.
     */
    if (supervisor->proxy_refused_reload)
        supervisor_reload_or_warn(supervisor);
}

static void on_reload_poll(evutil_socket_t fd, short what, void *context)
{
    struct supervisor *supervisor = context;

    (void)fd;
    (void)what;
    for (const char *path; (path = policy_frozen_change(supervisor->launched)) != NULL;)
        console_say(supervisor->console, "the change to %s applies from the next launch", path);
    if (policy_changed(supervisor->policy))
        supervisor_reload_or_warn(supervisor);
}

bool supervisor_start_proxy(struct supervisor *supervisor, struct fault *fault)
{
    __attribute__((cleanup(secrets_wipe))) struct secrets secrets = {0};

    /* In the other tiers a run's proxy only serves published ports and telemetry. */
    if (supervisor->command != NULL && supervisor->launched->network.tier != TIER_PROXY_ONLY)
        secrets_erase_variables(supervisor->launched);
    else if (!secrets_fetch(supervisor->base, supervisor->launched, &secrets, fault))
        return false;

    const struct proxy_setup setup = {
        .policy = supervisor->launched,
        .secret_values = secrets.values,
        .standalone = supervisor->command == NULL,
        .run = supervisor->run,
        .command = supervisor->command,
        .events = {supervisor, on_record, on_question, on_question_gone, on_notice, on_proxy_exit,
                   name_program},
    };
    supervisor->proxy = proxy_start(supervisor->base, &setup, fault);
    return supervisor->proxy != NULL;
}

bool supervisor_follow_policy(struct supervisor *supervisor, struct fault *fault)
{
    supervisor->reload_poll =
        event_new(supervisor->base, -1, EV_PERSIST, on_reload_poll, supervisor);
    return loop_timer(supervisor->reload_poll, RELOAD_POLL_MS) || fault_memory(fault);
}

static void free_unless_launched(const struct supervisor *supervisor, struct policy *policy)
{
    if (policy != supervisor->launched)
        policy_free(policy);
}

static void say_deferred_keys(const struct supervisor *supervisor, const struct policy *old)
{
    AUTO_BUFFER struct buffer changed = {0};
    AUTO_BUFFER struct buffer pending = {0};

    policy_add_deferred_keys(old, supervisor->policy, &changed);
    policy_add_deferred_keys(supervisor->launched, supervisor->policy, &pending);
    if (changed.length > 0 && pending.length > 0)
        console_say(supervisor->console, "the change to %s applies from the next launch",
                    pending.at);
}

bool supervisor_reload(struct supervisor *supervisor, struct fault *fault)
{
    struct policy *old = supervisor->policy;
    struct policy *next = policy_reload(old, fault);
    if (next == NULL)
        return false;
    supervisor->proxy_refused_reload = supervisor->proxy != NULL && !supervisor->has_lost_proxy &&
                                       !proxy_reload(supervisor->proxy, next, fault);
    if (supervisor->proxy_refused_reload) {
        policy_free(next);
        return false;
    }
    supervisor->policy = next;
    say_warnings(supervisor, &old->warnings);
    if (supervisor->command == NULL)
        listen_outside(supervisor);
    say_deferred_keys(supervisor, old);
    if (supervisor->events.on_reload != NULL)
        supervisor->events.on_reload(supervisor->events.context, next);
    free_unless_launched(supervisor, old);
    return true;
}

void supervisor_reload_or_warn(struct supervisor *supervisor)
{
    struct fault fault;

    if (!supervisor_reload(supervisor, &fault))
        console_say(supervisor->console, "keeping the last good policy: %s", fault.text);
}

void supervisor_record(struct supervisor *supervisor, struct record *record)
{
    journal_add(supervisor->journal, record);
    if (supervisor->proxy != NULL)
        proxy_export(supervisor->proxy, record);
}

void supervisor_close(struct supervisor *supervisor)
{
    loop_drop(&supervisor->reload_poll);
    outside_server_free(supervisor->outside);
    hosts_free(supervisor->hosts);
    supervisor->hosts = NULL;
    queue_free(supervisor->queue);
    proxy_free(supervisor->proxy);
    journal_close(supervisor->journal);
    console_free(supervisor->console);
    terminal_free(supervisor->terminal);
    if (supervisor->base != NULL)
        event_base_free(supervisor->base);
    free_unless_launched(supervisor, supervisor->policy);
    policy_free(supervisor->launched);
}
