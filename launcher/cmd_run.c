/* postern run: confines a command, and supervises it to its end. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "launcher/supervisor/inquiries.h"
#include "launcher/supervisor/job.h"
#include "launcher/supervisor/publish.h"
#include "launcher/supervisor/secrets.h"
#include "launcher/supervisor/standby.h"
#include "policy/config/storage.h"
#include "policy/files/outside.h"
#include "policy/files/plan.h"

struct run {
    struct supervisor supervisor;
    struct list words;
    struct plan *plan;
    struct standby *standby;
    struct publish *publish;
    struct job *job;
    struct sandbox *sandbox;
    struct inquiries *inquiries;
    int status;
};

static void on_notice(void *context, const char *text)
{
    console_say(((struct run *)context)->supervisor.console, "%s", text);
}

static void on_socket(void *context, enum proxy_socket kind, int fd)
{
    standby_adopt(((struct run *)context)->standby, kind, fd);
}

static void on_connection(void *context, int fd, const struct target *target)
{
    standby_serve(((struct run *)context)->standby, fd, target);
}

static void on_inside_listener(void *context, int fd)
{
    struct run *run = context;

    inquiries_free(run->inquiries);
    run->inquiries = inquiries_new(&run->supervisor, run->plan, fd);
    if (run->inquiries == NULL)
        on_notice(run, "out of memory: log, check and escalate will not work inside");
}

static void on_stop(void *context)
{
    job_follow_stop(((struct run *)context)->job);
}

static void on_command_exit(void *context, int status, const char *why)
{
    struct run *run = context;

    run->status = status;
    if (job_ran_out_of_time(run->job)) {
        run->status = STATUS_TIME_LIMIT;
        console_say(run->supervisor.console, "the command reached its limit: [limits] time = %s",
                    run->supervisor.launched->limits[LIMIT_TIME].text);
    } else if (why != NULL) {
        on_notice(run, why);
    }
    (void)event_base_loopbreak(run->supervisor.base);
}

/* A file that the command could write must not change the policy that confines it. */
static bool could_write(const void *plan, const char *path)
{
    return plan_could_write(plan, path);
}

static void before_reload(void *context)
{
    standby_end(((struct run *)context)->standby);
}

static void on_reload(void *context, const struct policy *policy)
{
    const struct run *run = context;

    sandbox_reload(run->sandbox, policy->network.rules);
}

static void on_proxy_exit(void *context, const char *problem)
{
    console_say(((struct run *)context)->supervisor.console,
                "%s; the command has no network until postern is started again",
                problem != NULL ? problem : "the proxy has ended");
}

static bool choose_command(struct run *run, const struct arguments *arguments, struct fault *fault)
{
    const char *shell = getenv("SHELL");

    for (size_t i = 0; i < arguments->operand_count; i++)
        list_add(&run->words, slice_of(arguments->operands[i]));
    if (arguments->operand_count == 0)
        list_add(&run->words, slice_of(shell != NULL && shell[0] != '\0' ? shell : "/bin/sh"));
    if (run->words.failed)
        return fault_memory(fault);

    const char *slash = strrchr(run->words.at[0], '/');
    run->supervisor.command = slash != NULL ? slash + 1 : run->words.at[0];
    return true;
}

static bool load_policy(struct run *run, const struct arguments *arguments, struct fault *fault)
{
    struct policy *policy = policy_load(arguments, fault);

    run->supervisor.launched = policy;
    run->plan = policy != NULL ? plan_build(policy, fault) : NULL;
    if (run->plan == NULL)
        return false;
    policy_freeze(policy, could_write, run->plan);
    return true;
}

static bool announce(const struct run *run, struct fault *fault)
{
    const struct policy *policy = run->supervisor.launched;
    const struct list *warnings = plan_warnings(run->plan);
    AUTO_BUFFER struct buffer hook = {0};

    if (policy->places.workspace == NULL && policy->sandbox.mode != MODE_NETWORK)
        console_say(run->supervisor.console,
                    "running with no workspace, since your home and the folders above it are never "
                    "one: change to a project's folder, or name one with --workspace");
    for (size_t i = 0; i < warnings->count; i++)
        console_say(run->supervisor.console, "%s", warnings->at[i]);
    if (policy->network.tier != TIER_PROXY_ONLY && policy->secret_count > 0)
        console_say(run->supervisor.console,
                    "secrets work only in the proxy-only tier; the command gets none of them");
    if (policy->network.unlisted == UNLISTED_ASK && policy->approval.hook != NULL &&
        !outside_find(policy, policy->approval.hook, &hook, fault))
        return fault_set(fault, "[approval] hook: %s", fault->text);
    return true;
}

static bool prepare_proxy(struct run *run, struct fault *fault)
{
    run->standby = standby_new(&run->supervisor, fault);
    /* In a tier with no proxy nothing has fetched them. */
    secrets_erase_variables(run->supervisor.launched);
    return run->standby != NULL;
}

static bool start_sandbox(struct run *run, struct fault *fault)
{
    const struct policy *policy = run->supervisor.launched;
    AUTO_LIST struct list stand_ins = {0};
    AUTO_BUFFER struct buffer authority = {0};

    if (policy->network.tier == TIER_PROXY_ONLY && rules_inspect_any(policy->network.rules) &&
        !proxy_client_trust(run->supervisor.proxy, &stand_ins, &authority, fault))
        return false;

    struct sandbox_request request = {
        .policy = policy,
        .plan = run->plan,
        .words = run->words.at,
        .variables = &stand_ins,
        .authority = buffer_slice(&authority),
        .events = {run, on_socket, on_connection, on_inside_listener, on_notice, on_stop,
                   on_command_exit},
    };
    if (!terminal_prepare(run->supervisor.terminal, &request.terminal, fault))
        return false;
    run->job = job_new(&run->supervisor, fault);
    if (run->job != NULL)
        run->sandbox = sandbox_start(run->supervisor.base, &request, fault);
    return run->sandbox != NULL;
}

/* The other end of a pipe should see the command close it, which it cannot while postern has it. */
static bool release_streams(const struct run *run, struct fault *fault)
{
    const bool logs_to_output = strcmp(run->supervisor.launched->log.file, "-") == 0;
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    return (nothing >= 0 && dup2(nothing, STDIN_FILENO) >= 0 &&
            (logs_to_output || dup2(nothing, STDOUT_FILENO) >= 0)) ||
           fault_errno(fault, "cannot open /dev/null");
}

/* The fallback keeps a copy of each socket. This comes too late for the command to inherit. */
static void allow_more_descriptors(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static bool launch(struct run *run, const struct arguments *arguments, struct fault *fault)
{
    struct supervisor *supervisor = &run->supervisor;

    if (!supervisor_guard_streams(fault) || !choose_command(run, arguments, fault) ||
        !load_policy(run, arguments, fault) || !supervisor_open(supervisor, fault) ||
        !announce(run, fault) || !prepare_proxy(run, fault))
        return false;
    run->publish = publish_open(supervisor, fault);
    if (run->publish == NULL || !start_sandbox(run, fault))
        return false;
    allow_more_descriptors();
    return publish_start(run->publish, run->sandbox, fault) &&
           terminal_attach(supervisor->terminal, sandbox_take_terminal(run->sandbox), fault) &&
           job_start(run->job, run->sandbox, fault) &&
           supervisor_follow_policy(supervisor, fault) && release_streams(run, fault);
}

static void finish(struct run *run)
{
    job_free(run->job);
    inquiries_free(run->inquiries);
    publish_free(run->publish);
    proxy_stop(run->supervisor.proxy); /* it ends while the sandbox is taken down */
    if (run->sandbox != NULL) {
        queue_hide(run->supervisor.queue);
        terminal_detach(run->supervisor.terminal);
    }
    sandbox_free(run->sandbox);
    standby_free(run->standby);
    plan_free(run->plan);
    supervisor_close(&run->supervisor);
    list_free(&run->words);
}

static int run_main(const struct arguments *arguments)
{
    struct run run = {
        .supervisor = {.quiet = arguments_has(arguments, "quiet"),
                       .events = {&run, on_proxy_exit, before_reload, on_reload}},
        .status = STATUS_OWN_FAILURE,
    };
    struct fault fault;
    const bool has_run =
        launch(&run, arguments, &fault) && (event_base_dispatch(run.supervisor.base) == 0 ||
                                            fault_errno(&fault, "the event loop failed"));

    finish(&run);
    if (!has_run)
        fault_say("%s", fault.text);
    return run.status;
}

const struct command cmd_run = {
    .name = "run",
    .operands = "[--] [COMMAND...]",
    .summary = "run a command, or your shell, in a sandbox",
    .details =
        "The command's only network route is a proxy that refuses every host you have not\n"
        "allowed. It can write to the workspace and a private home, and cannot read your\n"
        "credentials. Options end at the first word that is not one.\n\n"
        "Exit status: the command's own; 128+N for signal N; 124 at the time limit; 125 for a\n"
        "failure of postern; 126 for a blocked or unrunnable program; 127 for a missing one.\n\n"
        "Examples:\n"
        "  postern run                                a confined shell\n"
        "  postern run --allow @claude -- claude      an agent, with the hosts it needs\n"
        "  postern run --ask -- npm install           decide on each host as it comes up\n"
        "  postern run --publish 3000 -- npm start    a dev server for your browser\n",
    .shared_flags = FLAGS_FILES | FLAGS_RULES | FLAGS_SANDBOX | FLAGS_LOG | FLAGS_QUIET,
    .wraps_command = true,
    .main = run_main,
};
