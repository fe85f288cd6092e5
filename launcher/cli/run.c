/* postern run: confines a command, and supervises it to its end. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/cli/options.h"
#include "launcher/cli/program.h"
#include "launcher/supervisor/failure.h"
#include "launcher/supervisor/inside_server.h"
#include "launcher/supervisor/outside_server.h"
#include "launcher/supervisor/secrets.h"
#include "launcher/supervisor/trace.h"
#include "launcher/workspace/agents/agents.h"
#include "launcher/workspace/changes/run_changes.h"
#include "launcher/workspace/git/home.h"
#include "launcher/workspace/workspace.h"
#include "policy/base/loop.h"
#include "policy/base/self.h"
#include "policy/base/storage.h"
#include "policy/files/outside.h"

enum {
    FOLLOW_MS = 1000
};

struct run {
    struct supervisor supervisor;
    struct list words;
    struct workspace *workspace;
    struct run_changes changes;
    struct event *following; /* of private copies, by the host's files and back */
    struct buffer name;      /* the program's, with no folder */
    enum caller caller;
    struct agents *agents;
    struct publish *publish;
    struct job *job;
    struct sandbox *sandbox;
    struct inside_server *inside;
    struct trace trace; /* zero without --trace */
    bool guards_hold;   /* known once the command has failed */
    int status;
};

static void on_notice(void *context, const char *text)
{
    console_say(((struct run *)context)->supervisor.console, "%s", text);
}

static void on_socket(void *context, enum proxy_socket kind, int fd)
{
    struct run *run = context;
    struct fault fault;

    if (!proxy_adopt(run->supervisor.proxy, kind, fd, &fault))
        on_notice(run, fault.text);
}

static void on_shared_front(void *context, int fd, const char *token)
{
    struct run *run = context;
    struct fault fault;

    if (!proxy_adopt_shared(run->supervisor.proxy, fd, token, &fault))
        on_notice(run, fault.text);
}

static void on_connection(void *context, int fd, const struct target *target)
{
    struct fault fault;

    /* The connection is closed on failure, and a proxy that has ended was reported then. */
    (void)proxy_serve(((struct run *)context)->supervisor.proxy, fd, target, &fault);
}

static void on_inside_listener(void *context, int fd)
{
    struct run *run = context;

    inside_server_free(run->inside);
    run->inside = inside_server_new(&run->supervisor, run->workspace->view, fd);
    if (run->inside == NULL)
        on_notice(run, "out of memory: log, check and escalate will not work inside");
}

static void on_stop(void *context)
{
    job_follow_stop(((struct run *)context)->job);
}

static void on_attempt(void *context, const struct attempt *attempt)
{
    trace_attempt(&((struct run *)context)->trace, attempt);
}

static void on_command_exit(void *context, int status, const char *why)
{
    struct run *run = context;
    struct finding findings[PROMISE_COUNT];

    run->status = status;
    if (status != STATUS_OK) {
        sandbox_describe(run->sandbox, findings);
        run->guards_hold = findings[PROMISE_HIDING].grade == GRADE_OK;
    }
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
static bool could_write(const void *workspace, const char *path)
{
    return workspace_could_write(workspace, path);
}

static void on_reload(void *context, const struct policy *policy)
{
    const struct run *run = context;

    inside_server_reload(run->inside);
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
    const char *shell = getenv("SHELL") != NULL ? getenv("SHELL") : getenv("COMSPEC");

    for (size_t i = 0; i < arguments->operand_count; i++)
        list_add(&run->words, slice_of(arguments->operands[i]));
    if (arguments->operand_count == 0)
        list_add(&run->words, slice_of(shell != NULL && shell[0] != '\0' ? shell : "/bin/sh"));
    if (run->words.failed)
        return fault_memory(fault);

    buffer_add_text(&run->name, path_name(run->words.at[0]));
    run->supervisor.command = buffer_text(&run->name);
    return !run->name.failed || fault_memory(fault);
}

static bool load_policy(struct run *run, const struct arguments *arguments, bool trusts_program,
                        struct fault *fault)
{
    const struct policy_request request = {.program = run->supervisor.command,
                                           .program_is_untrusted = !trusts_program};
    struct policy *policy = options_load_for(arguments, request, fault);

    run->supervisor.launched = policy;
    run->workspace = policy != NULL ? workspace_open(policy, fault) : NULL;
    if (run->workspace == NULL)
        return false;
    policy_freeze(policy, could_write, run->workspace);
    return true;
}

static void show_workspace_notices(const struct run *run)
{
    struct list *notices = &run->workspace->notices;

    for (size_t i = 0; i < notices->count; i++)
        console_say(run->supervisor.console, "%s", notices->at[i]);
    list_free(notices);
}

/* Whether the program's file can be trusted depends on the policy, so that may be read twice. */
static bool choose_policy(struct run *run, const struct arguments *arguments, struct fault *fault)
{
    struct fault why;

    if (!load_policy(run, arguments, true, fault))
        return false;
    /* Without a section the file is not checked, so one that a reload brings may only tighten. */
    struct policy *policy = run->supervisor.launched;
    policy->program_is_untrusted = !list_has(policy_commands(policy), run->supervisor.command);
    if (policy->program_is_untrusted || program_deserves_section(run->workspace, &run->words, &why))
        return true;
    workspace_release(&run->workspace);
    policy_release(&run->supervisor.launched);
    if (!load_policy(run, arguments, false, fault))
        return false;
    list_printf(&run->supervisor.launched->warnings, "[command %s] grants nothing to this run: %s",
                run->supervisor.command, why.text);
    return true;
}

/* A copy can take long, so it is made while Ctrl-C still simply ends postern. */
static bool start_changes(struct run *run, const struct arguments *arguments, struct fault *fault)
{
    const char *draft = arguments_value(arguments, "draft");
    const char *undoable = arguments_value(arguments, "undoable");

    if (draft != NULL && undoable != NULL)
        return fault_set(fault, "give only one of --draft and --undoable");
    return run_changes_start(&run->changes, run->workspace, draft != NULL ? draft : undoable,
                             fault);
}

static bool announce(const struct run *run, struct fault *fault)
{
    const struct policy *policy = run->supervisor.launched;
    const struct list *warnings = &run->workspace->view->warnings;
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

static void signal_command(void *context, int number, bool whole_group)
{
    sandbox_signal(((struct run *)context)->sandbox, number, whole_group);
}

static void signal_all(void *context, int number)
{
    struct sandbox *sandbox = ((struct run *)context)->sandbox;

    if (number == SIGKILL)
        sandbox_kill(sandbox);
    else
        sandbox_signal_all(sandbox, number);
}

/* Processes inside may run on, and a suspended postern neither logs nor follows new rules. */
static void pause_run(void *context, bool paused)
{
    struct supervisor *supervisor = &((struct run *)context)->supervisor;

    if (paused)
        queue_hide(supervisor->queue);
    outside_server_pause(supervisor->outside, paused);
    proxy_pause(supervisor->proxy, paused);
}

static struct job *new_job(struct run *run, struct fault *fault)
{
    const struct job_setup setup = {
        .base = run->supervisor.base,
        .terminal = run->supervisor.terminal,
        .context = run,
        .signal = signal_command,
        .pause = pause_run,
        .signal_all = signal_all,
        .time_limit_ms = run->supervisor.launched->limits[LIMIT_TIME].amount,
    };

    return job_new(&setup, fault);
}

static bool start_sandbox(struct run *run, struct fault *fault)
{
    const struct policy *policy = run->supervisor.launched;
    AUTO_LIST struct list variables = {0};
    AUTO_BUFFER struct buffer authority = {0};

    if (!workspace_prepare(run->workspace, fault))
        return false;
    if (policy->network.tier == TIER_PROXY_ONLY && rules_inspect_any(policy->network.rules) &&
        !proxy_client_trust(run->supervisor.proxy, &variables, &authority, fault))
        return false;
    git_home_variables(&variables);
    run->agents = agents_prepare(run->workspace, &variables, fault);
    show_workspace_notices(run);
    if (run->agents == NULL)
        return false;

    struct sandbox_request request = {
        .policy = policy,
        .view = run->workspace->view,
        .words = run->words.at,
        .variables = &variables,
        .authority = buffer_slice(&authority),
        .events = {run, on_socket, on_connection, on_inside_listener, on_notice, on_stop,
                   on_command_exit, run->trace.workspace != NULL ? on_attempt : NULL,
                   on_shared_front},
    };
    if (!terminal_prepare(run->supervisor.terminal, &request.terminal, fault))
        return false;
    run->job = new_job(run, fault);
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

static void on_follow(evutil_socket_t fd, short what, void *context)
{
    struct run *run = context;

    (void)fd;
    (void)what;
    if (run_changes_follow(&run->changes, run->workspace))
        (void)loop_timer(run->following, FOLLOW_MS);
    show_workspace_notices(run);
}

static bool follow_copies(struct run *run, struct fault *fault)
{
    run->following = evtimer_new(run->supervisor.base, on_follow, run);
    return loop_timer(run->following, FOLLOW_MS) || fault_memory(fault);
}

static bool launch(struct run *run, const struct arguments *arguments, struct fault *fault)
{
    struct supervisor *supervisor = &run->supervisor;

    if (!supervisor_guard_streams(fault) || !choose_command(run, arguments, fault) ||
        !choose_policy(run, arguments, fault) || !start_changes(run, arguments, fault) ||
        !supervisor_open(supervisor, fault) || !announce(run, fault) ||
        !supervisor_start_proxy(supervisor, fault))
        return false;
    if (arguments_has(arguments, "trace"))
        run->trace = (struct trace){.supervisor = supervisor, .workspace = run->workspace};
    run->publish = publish_open(supervisor, fault);
    if (run->publish == NULL || !start_sandbox(run, fault))
        return false;
    /* The fallback keeps a copy of each socket. This comes too late for the command to inherit. */
    (void)self_raise_descriptor_limit();
    supervisor->sandbox = run->sandbox;
    outside_server_attach(supervisor->outside, (struct outside_run){run->words.at, run->sandbox,
                                                                    run->job, run->publish});
    return publish_start(run->publish, run->sandbox, fault) &&
           terminal_attach(supervisor->terminal, sandbox_take_terminal(run->sandbox), fault) &&
           job_start(run->job, fault) && supervisor_follow_policy(supervisor, fault) &&
           follow_copies(run, fault) && release_streams(run, fault);
}

static void finish(struct run *run)
{
    loop_drop(&run->following);
    job_free(run->job);
    inside_server_free(run->inside);
    publish_free(run->publish);
    proxy_stop(run->supervisor.proxy); /* it ends while the sandbox is taken down */
    if (run->sandbox != NULL) {
        queue_hide(run->supervisor.queue);
        terminal_detach(run->supervisor.terminal);
    }
    run->supervisor.sandbox = NULL;
    sandbox_free(run->sandbox);
    agents_finish(run->agents);
    trace_finish(&run->trace);
    outside_server_free(run->supervisor.outside);
    run->supervisor.outside = NULL;
    if (run->sandbox != NULL)
        workspace_report(run->workspace);
    if (run->sandbox != NULL && !run->supervisor.quiet)
        failure_explain(run->workspace->view, &run->words, run->caller, run->status,
                        run->guards_hold, &run->workspace->notices);
    if (run->sandbox == NULL)
        run_changes_abandon(&run->changes);
    run_changes_finish(&run->changes, run->workspace, run->supervisor.quiet);
    if (run->workspace != NULL)
        show_workspace_notices(run);
    supervisor_close(&run->supervisor);
    workspace_free(run->workspace); /* only now: a last reload asks it what could be written */
    list_free(&run->words);
    buffer_free(&run->name);
}

static int run_main(const struct arguments *arguments)
{
    struct run run = {
        .supervisor = {.quiet = arguments_has(arguments, "quiet"),
                       .events = {&run, on_proxy_exit, on_reload}},
        .caller = failure_find_caller(),
        .changes = RUN_CHANGES_CLOSED,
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

static const struct flag flags[] = {
    {"trace", NULL, "also log each file that the policy keeps from the command"},
    {NULL, NULL, NULL},
};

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
        "  postern run --trace -- make                then postern log --suggest, for files\n"
        "  postern run --draft -- claude              on a copy; then postern diff, and apply\n"
        "  postern run --publish 3000 -- npm start    a dev server for your browser\n"
        "  postern run --only --read-only --read ~/notes -- notes-server\n"
        "                                             an MCP server, with nothing but that\n",
    .flags = flags,
    .shared_flags =
        FLAGS_FILES | FLAGS_RULES | FLAGS_SANDBOX | FLAGS_CHANGES | FLAGS_LOG | FLAGS_QUIET,
    .wraps_command = true,
    .main = run_main,
};
