/* The supervisor's side of a running sandbox: its connections, its limits and its end. */
#include "launcher/sandbox.h"

#include <sys/socket.h>

#include "launcher/windows/admission.h"
#include "launcher/windows/launch.h"
#include "launcher/windows/network/bridge.h"
#include "launcher/windows/network/requests.h"
#include "launcher/windows/probe/checks.h"
#include "launcher/windows/process/init.h"
#include "launcher/windows/process/refused.h"
#include "policy/base/fd.h"
#include "policy/base/loop.h"
#include "policy/base/storage.h"

enum {
    /* Each has a thread. */
    CONNECTIONS_MAX = 1024,
    REQUESTS_MAX = 16,
    TICK_MS = 500,
};

struct sandbox {
    struct launch launch;
    struct event *tick;
    HANDLE connection_slots, request_slots;
    struct list told; /* notices that are given once */
    bool has_ended;
    int forced_status; /* not 0 once postern has ended the job: the command's status then */
    const struct limit_value *reached; /* a limit that a process ran into, or NULL */
    struct fault why;                  /* empty, or the reason for `forced_status` */
};

const char sandbox_process_name[] = "postern-init";

static void tell_once(struct sandbox *sandbox, const char *text)
{
    if (list_has(&sandbox->told, text))
        return;
    list_add(&sandbox->told, slice_of(text));
    launch_notice(&sandbox->launch, text);
}

static void force_end(struct sandbox *sandbox, int status, const char *why)
{
    if (sandbox->forced_status != 0 || sandbox->has_ended)
        return;
    sandbox->forced_status = status;
    fault_format(&sandbox->why, 0, "%s", why);
    (void)TerminateJobObject(sandbox->launch.job, (UINT)status);
}

static bool blame(const struct limit_value *limit, struct fault *why)
{
    fault_format(why, 0, "the command reached its limit: %s = %s under [limits]", limit->key,
                 limit->text);
    return true;
}

/* The job's own limit counts only the time in user mode. */
static void check_cpu(struct sandbox *sandbox)
{
    const struct limit_value *limit = &sandbox->launch.request.policy->limits[LIMIT_CPU];
    struct fault why;

    if (limit->amount != 0 && job_object_cpu_ms(sandbox->launch.job) >= limit->amount &&
        blame(limit, &why))
        force_end(sandbox, STATUS_SIGNAL_BASE + SIGKILL, why.text);
}

static void check_program(void *context, DWORD process)
{
    struct sandbox *sandbox = context;
    const struct launch *launch = &sandbox->launch;
    const char *why =
        process != launch->init.id ? refused_end(&launch->refused, launch->job, process) : NULL;

    if (why != NULL)
        tell_once(sandbox, why);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct sandbox *sandbox = context;
    const struct launch *launch = &sandbox->launch;
    struct fault fault;

    (void)fd;
    (void)what;
    check_cpu(sandbox);
    /* The message about a new process can get lost, or come before its program is known. */
    job_object_list(launch->job, check_program, sandbox);
    if (!ace_journal_renew(&launch->journal, &launch->plan, &launch->identity.sids, &fault))
        force_end(sandbox, STATUS_OWN_FAILURE, fault.text);
}

/* The exit codes with which Windows itself ends a program that cannot start. */
static bool explain_code(DWORD code, struct fault *why)
{
    if (code == STATUS_DLL_INIT_FAILED)
        fault_format(why, 0,
                     "the program could not start. Git Bash and other MSYS or Cygwin programs "
                     "cannot in a sandbox: use cmd.exe or PowerShell");
    else if (code == STATUS_DLL_NOT_FOUND || code == 0xC0000022 /* access denied */)
        fault_format(why, 0, "the program cannot read a library: show its folder with --read");
    else
        return false;
    return true;
}

/* Use nothing of the sandbox after this: `on_exit` may free it. */
static void finish(struct sandbox *sandbox)
{
    struct launch *launch = &sandbox->launch;
    const struct sandbox_events *events = &launch->request.events;
    DWORD code = STATUS_OWN_FAILURE;
    struct fault why;

    (void)GetExitCodeProcess(launch->init.process, &code);
    if (code != STATUS_OK)
        check_cpu(sandbox);
    sandbox->has_ended = true;
    loop_drop(&sandbox->tick);
    launch_end(launch);
    if (sandbox->forced_status != 0) {
        events->on_exit(events->context, sandbox->forced_status,
                        sandbox->why.text[0] != '\0' ? sandbox->why.text : NULL);
        return;
    }

    const bool is_explained =
        code != STATUS_OK && (order_read_why(&launch->init, &why) || explain_code(code, &why) ||
                              (sandbox->reached != NULL && blame(sandbox->reached, &why)));
    events->on_exit(events->context,
                    code == STATUS_CONTROL_C_EXIT ? STATUS_SIGNAL_BASE + SIGINT : (int)code,
                    is_explained ? why.text : NULL);
}

static void on_job_message(struct sandbox *sandbox, DWORD kind, DWORD process)
{
    const struct limit_value *limits = sandbox->launch.request.policy->limits;

    if (kind == JOB_OBJECT_MSG_NEW_PROCESS)
        check_program(sandbox, process);
    if (kind == JOB_OBJECT_MSG_JOB_MEMORY_LIMIT)
        sandbox->reached = &limits[LIMIT_MEMORY];
    if (kind == JOB_OBJECT_MSG_ACTIVE_PROCESS_LIMIT)
        sandbox->reached = &limits[LIMIT_PROCESSES];
}

/* The user's other programs may open the pipes too, and must not get this run's secrets. */
static HANDLE open_client(const struct sandbox *sandbox, HANDLE pipe, DWORD rights)
{
    ULONG id;

    return GetNamedPipeClientProcessId(pipe, &id)
               ? job_object_open_member(sandbox->launch.job, id, rights)
               : NULL;
}

static void on_connection(struct sandbox *sandbox, HANDLE taken)
{
    const struct sandbox_events *events = &sandbox->launch.request.events;
    AUTO_HANDLE HANDLE pipe = taken;
    AUTO_HANDLE HANDLE client = open_client(sandbox, pipe, 0);
    int ends[2];

    pipe_server_resume(sandbox->launch.connections);
    if (client == NULL)
        return;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) {
        tell_once(sandbox, "a connection to the proxy was dropped: this host is out of sockets");
    } else if (bridge_start(handle_take(&pipe), ends[0], sandbox->connection_slots) &&
               fcntl(ends[1], F_SETFL, O_NONBLOCK) == 0) {
        events->on_connection(events->context, ends[1], NULL);
    } else {
        (void)close(ends[1]);
        tell_once(sandbox, "a connection to the proxy was dropped: too many are open");
    }
}

static void on_request(struct sandbox *sandbox, HANDLE pipe)
{
    HANDLE client = open_client(sandbox, pipe, PROCESS_DUP_HANDLE);

    pipe_server_resume(sandbox->launch.requests);
    if (client != NULL)
        requests_start(pipe, client, sandbox->launch.setup.socket, sandbox->request_slots);
    else
        handle_close(&pipe);
}

static void on_mail(void *context, const struct mail *mail)
{
    struct sandbox *sandbox = context;

    if (mail->topic == MAIL_JOB)
        on_job_message(sandbox, mail->kind, PtrToUlong(mail->value));
    else if (mail->topic == MAIL_CONNECTION)
        on_connection(sandbox, mail->value);
    else if (mail->topic == MAIL_REQUEST)
        on_request(sandbox, mail->value);
    else if (mail->topic == MAIL_ENDED)
        finish(sandbox);
}

static bool prepare(struct sandbox *sandbox, struct event_base *base, struct fault *fault)
{
    sandbox->launch.mailbox = mailbox_new(base, on_mail, sandbox, fault);
    if (sandbox->launch.mailbox == NULL)
        return false;
    sandbox->connection_slots = CreateSemaphoreW(NULL, CONNECTIONS_MAX, CONNECTIONS_MAX, NULL);
    sandbox->request_slots = CreateSemaphoreW(NULL, REQUESTS_MAX, REQUESTS_MAX, NULL);
    sandbox->tick = event_new(base, -1, EV_PERSIST, on_tick, sandbox);
    return (sandbox->connection_slots != NULL && sandbox->request_slots != NULL &&
            loop_timer(sandbox->tick, TICK_MS)) ||
           fault_memory(fault);
}

struct sandbox *sandbox_start(struct event_base *base, const struct sandbox_request *request,
                              struct fault *fault)
{
    struct sandbox *sandbox = calloc(1, sizeof(*sandbox));

    if (sandbox == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    sandbox->launch = LAUNCH_CLOSED;
    sandbox->launch.request = *request;
    if (prepare(sandbox, base, fault) && launch_start(&sandbox->launch, fault))
        return sandbox;
    sandbox_free(sandbox);
    return NULL;
}

const struct launch *sandbox_launch(const struct sandbox *sandbox)
{
    return &sandbox->launch;
}

int sandbox_take_terminal(struct sandbox *sandbox)
{
    return storage_take(&sandbox->launch.terminal);
}

/* Ctrl-C is the only signal that Windows has. Any other ends the job at once. */
void sandbox_signal(struct sandbox *sandbox, int signal, bool whole_group)
{
    (void)whole_group;
    if (signal != SIGINT)
        force_end(sandbox, STATUS_SIGNAL_BASE + signal, "");
    else if (sandbox->launch.console != NULL)
        pseudo_console_interrupt(sandbox->launch.console);
}

void sandbox_signal_all(struct sandbox *sandbox, int signal)
{
    sandbox_signal(sandbox, signal, true);
}

void sandbox_kill(struct sandbox *sandbox)
{
    sandbox_signal(sandbox, SIGKILL, true);
}

void sandbox_reload(struct sandbox *sandbox, const struct rules *rules)
{
    AUTO_LIST struct list notices = {0};

    if (!sandbox->launch.is_weak)
        admission_check_rules(rules, &notices);
    for (size_t i = 0; i < notices.count; i++)
        tell_once(sandbox, notices.at[i]);
}

bool sandbox_shares_loopback(const struct sandbox *sandbox)
{
    return sandbox->launch.is_weak;
}

int sandbox_socket(struct sandbox *sandbox, int family)
{
    errno = ENOTSUP;
    return sandbox->launch.is_weak ? fd_socket(family, SOCK_STREAM) : -1;
}

/* Sockets inside are not looked for: none can be published, and the proxy sees only the bridge. */

size_t sandbox_servers(struct sandbox *sandbox, struct sandbox_server *servers, size_t most)
{
    (void)sandbox;
    (void)servers;
    (void)most;
    return 0;
}

void sandbox_program(struct sandbox *sandbox, const struct socket_ends *ends,
                     char name[RECORD_NAME_SIZE])
{
    (void)sandbox;
    (void)ends;
    name[0] = '\0';
}

int sandbox_enter(struct sandbox *sandbox, struct fault *fault)
{
    (void)sandbox;
    fault_format(fault, 0,
                 "a sandbox cannot be entered on Windows: start another with postern run");
    return -1;
}

void sandbox_free(struct sandbox *sandbox)
{
    if (sandbox == NULL)
        return;
    loop_drop(&sandbox->tick);
    launch_release(&sandbox->launch);
    handle_close(&sandbox->connection_slots);
    handle_close(&sandbox->request_slots);
    list_free(&sandbox->told);
    free(sandbox);
}

int sandbox_process(void)
{
    struct order *order = order_receive();

    if (order == NULL) {
        fault_say("%s is started only by postern run", sandbox_process_name);
        return STATUS_USAGE;
    }
    return order->kind == ORDER_PROBE ? checks_main(order) : init_main(order);
}

int sandbox_bwrap(const char *workspace, char *const *words)
{
    (void)workspace;
    (void)words;
    fault_say("bwrap is for Linux");
    return STATUS_OWN_FAILURE;
}
