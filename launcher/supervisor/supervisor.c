#include "launcher/supervisor/supervisor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "launcher/approval/hosts.h"
#include "launcher/supervisor/journal.h"
#include "launcher/supervisor/secrets.h"
#include "policy/time/loop.h"

/* Polling follows links and renames for free, and unlike inotify it costs a short run nothing. */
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

    supervisor->base = event_base_new();
    if (supervisor->base == NULL)
        return fault_errno(fault, "cannot make the event loop");
    supervisor->terminal = terminal_new(supervisor->base);
    supervisor->console = console_new(supervisor->base, supervisor->terminal);
    supervisor->queue =
        queue_new((struct queue_setup){supervisor->base, supervisor->terminal, supervisor->console,
                                       supervisor->launched->places.state_folder, supervisor->run});
    supervisor->hosts = hosts_new(supervisor);
    if (supervisor->terminal == NULL || supervisor->console == NULL || supervisor->queue == NULL ||
        supervisor->hosts == NULL)
        return fault_memory(fault);
    say_warnings(supervisor, &(struct list){0});
    supervisor->journal = journal_open(supervisor, fault);
    return supervisor->journal != NULL;
}

static void on_record(void *context, struct record *record)
{
    journal_add(((struct supervisor *)context)->journal, record);
}

static void on_question(void *context, uint32_t id, const struct target *target, const char *client)
{
    const struct supervisor *supervisor = context;

    if (supervisor->hosts != NULL)
        hosts_ask(supervisor->hosts, id, target, client);
}

static void on_question_gone(void *context, uint32_t id)
{
    const struct supervisor *supervisor = context;

    if (supervisor->hosts != NULL)
        hosts_withdraw(supervisor->hosts, id);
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
    /* An edit that the proxy did not take may also have withdrawn a pregrant. */
    if (supervisor->is_behind)
        supervisor_reload_aloud(supervisor);
}

static void on_reload_poll(evutil_socket_t fd, short what, void *context)
{
    struct supervisor *supervisor = context;

    (void)fd;
    (void)what;
    if (policy_changed(supervisor->policy))
        supervisor_reload_aloud(supervisor);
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
        .events = {supervisor, on_record, on_question, on_question_gone, on_notice, on_proxy_exit},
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

bool supervisor_reload(struct supervisor *supervisor, struct fault *fault)
{
    if (supervisor->events.before_reload != NULL)
        supervisor->events.before_reload(supervisor->events.context);

    struct policy *old = supervisor->policy;
    struct policy *next = policy_reload(old, fault);
    if (next == NULL)
        return false;
    supervisor->is_behind = supervisor->proxy != NULL && !supervisor->has_lost_proxy &&
                            !proxy_reload(supervisor->proxy, next, fault);
    if (supervisor->is_behind) {
        policy_free(next);
        return false;
    }
    supervisor->policy = next;
    say_warnings(supervisor, &old->warnings);
    if (next->network.tier != old->network.tier || next->sandbox.mode != old->sandbox.mode)
        console_say(supervisor->console, "a new tier or mode applies from the next start");
    if (supervisor->events.on_reload != NULL)
        supervisor->events.on_reload(supervisor->events.context, next);
    free_unless_launched(supervisor, old);
    return true;
}

void supervisor_reload_aloud(struct supervisor *supervisor)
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
