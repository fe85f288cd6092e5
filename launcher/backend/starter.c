#include "launcher/backend/starter.h"

#include <errno.h>
#include <signal.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "logs/message.h"
#include "policy/base/storage.h"

/* One entered command, as its parent sees it. That parent leads the terminal's session. */
struct session {
    int connection;
    int master; /* -1 unless there is a terminal */
    struct exec_plan plan;
    terminal_opener *open_terminal;
    pid_t command;
};

static bool report(const struct session *session, const struct session_event *event, int fd)
{
    return message_send(session->connection, (struct slice){(const char *)event, sizeof(*event)},
                        &fd, fd >= 0 ? 1 : 0);
}

static _Noreturn void end(const struct session *session, int status, const struct fault *why)
{
    const struct session_event event = {SESSION_ENDED, status, *why};

    _exit(report(session, &event, -1) ? STATUS_OK : STATUS_FAILED);
}

/* Fills the standard streams that are not the terminal. They are free, and `pipes` lie above. */
static bool attach_pipes(const bool *is_terminal, struct message_fds *pipes, struct fault *fault)
{
    size_t next = 0;

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (!is_terminal[fd] && (next == pipes->count || dup2(pipes->at[next++], fd) < 0))
            return fault_errno(fault, "cannot attach the command's streams");
    message_fds_close(pipes);
    return true;
}

static bool attach_streams(struct session *session, const struct session_request *request,
                           struct message_fds *pipes, struct fault *fault)
{
    const bool *streams = request->terminal.streams;
    char type[sizeof(request->terminal_type)];

    if (!attach_pipes(streams, pipes, fault))
        return false;
    if (!streams[STDIN_FILENO] && !streams[STDOUT_FILENO] && !streams[STDERR_FILENO]) {
        storage_close(&session->master);
        storage_close(&session->plan.terminal);
        return true;
    }
    if (session->open_terminal != NULL)
        session->plan.terminal = session->open_terminal(&session->master);
    if (session->plan.terminal < 0)
        return fault_set(fault, "cannot open another terminal in the sandbox: close some");
    (void)slice_copy((struct slice){request->terminal_type, sizeof(type)}, type, sizeof(type));
    if (type[0] != '\0')
        list_set_variable(&session->plan.variables, "TERM", type);
    return exec_take_terminal(session->plan.terminal, &request->terminal, fault);
}

static bool take_request(struct session *session, struct fault *fault)
{
    struct exec_plan *plan = &session->plan;
    const char *shell = list_variable(&plan->variables, "SHELL");
    struct session_request request;
    struct message_fds pipes;
    struct slice word;

    if (message_receive(session->connection, &request, sizeof(request), &pipes) !=
            (ssize_t)sizeof(request) ||
        request.words_length > sizeof(request.words))
        return fault_set(fault, "the sandbox runs another version of postern: start it again");
    plan->words = (struct list){0};
    for (struct slice rest = {request.words, request.words_length}; slice_cut(&rest, '\0', &word);)
        list_add(&plan->words, word);
    if (request.words_length == 0)
        list_add(&plan->words, slice_of(shell != NULL && shell[0] != '\0' ? shell : "/bin/sh"));
    if (!attach_streams(session, &request, &pipes, fault))
        return false;
    if (plan->words.count == 0 || plan->words.failed || plan->variables.failed)
        return fault_memory(fault);
    return true;
}

static _Noreturn void become_command(const struct session *session)
{
    struct fault why;

    if (exec_is_blocked(&session->plan, &why))
        end(session, STATUS_BLOCKED, &why);
    if (!exec_lead_group(&session->plan, &why))
        end(session, STATUS_OWN_FAILURE, &why);
    end(session, exec_command(&session->plan, &why), &why);
}

static bool spawn_command(struct session *session, struct fault *fault)
{
    const struct session_event started = {.kind = SESSION_STARTED};

    if (!report(session, &started, session->master))
        return fault_errno(fault, "cannot hand over the terminal");
    storage_close(&session->master);
    session->command = fork();
    if (session->command == 0)
        become_command(session);
    if (session->command < 0)
        return fault_errno(fault, "cannot start another process in the sandbox");
    /* The child does this too. Whichever is first, a signal that follows finds the group there. */
    (void)setpgid(session->command, session->command);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
    return true;
}

static void report_changes(const struct session *session)
{
    const struct session_event stopped = {.kind = SESSION_STOPPED};
    int status;

    while (waitpid(session->command, &status, WNOHANG | WUNTRACED) > 0) {
        if (!WIFSTOPPED(status))
            end(session, exec_status(status), &(struct fault){""});
        (void)report(session, &stopped, -1);
    }
}

/* Returns once `postern enter` is gone. The starter has few descriptors, so they fit an fd_set. */
static void follow_command(const struct session *session)
{
    struct session_signal order;
    sigset_t all_but_child;
    fd_set readable;

    sigfillset(&all_but_child);
    sigdelset(&all_but_child, SIGCHLD);
    for (;;) {
        report_changes(session);
        FD_ZERO(&readable);
        FD_SET(session->connection, &readable);
        const int ready =
            pselect(session->connection + 1, &readable, NULL, NULL, NULL, &all_but_child);
        if (ready < 0 && errno == EINTR)
            continue;
        if (ready < 0 || message_receive(session->connection, &order, sizeof(order), NULL) !=
                             (ssize_t)sizeof(order))
            return;
        exec_signal(session->command, order.number, order.whole_group);
    }
}

/* It only has to end the wait in pselect. */
static void on_child(int number)
{
    (void)number;
}

static _Noreturn void lead_session(struct session *session)
{
    const struct sigaction wake = {.sa_handler = on_child};
    struct fault fault;

    if (sigaction(SIGCHLD, &wake, NULL) < 0 || setsid() < 0) {
        fault_format(&fault, errno, "cannot start a session in the sandbox");
        end(session, STATUS_OWN_FAILURE, &fault);
    }
    if (!take_request(session, &fault) || !spawn_command(session, &fault))
        end(session, STATUS_OWN_FAILURE, &fault);
    follow_command(session);
    exec_signal(session->command, SIGHUP, true);
    exec_signal(session->command, SIGCONT, true);
    _exit(STATUS_OK);
}

static void start_session(const struct exec_plan *plan, terminal_opener *open_terminal,
                          const struct message_fds *fds)
{
    const bool has_terminal = fds->count == 3;
    struct session session = {.connection = fds->at[0],
                              .master = has_terminal ? fds->at[1] : -1,
                              .plan = *plan,
                              .open_terminal = open_terminal};
    struct session_event failure = {.kind = SESSION_ENDED, .status = STATUS_OWN_FAILURE};
    const pid_t leader = fork();

    session.plan.terminal = has_terminal ? fds->at[2] : -1;
    if (leader == 0)
        lead_session(&session);
    if (leader > 0)
        return;
    fault_format(&failure.why, errno, "cannot start another process in the sandbox");
    (void)report(&session, &failure, -1);
}

void starter_serve(const struct exec_plan *plan, int socket, terminal_opener *open_terminal)
{
    struct message_fds fds;
    char byte;

    /* The socket takes the place of the command's streams, so that nothing new lands on them. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(socket, fd) < 0)
            _exit(STATUS_FAILED);
    storage_close_others(NULL, 0);
    if (setsid() < 0 || signal(SIGCHLD, SIG_IGN) == SIG_ERR)
        _exit(STATUS_FAILED);
    while (message_receive(STDIN_FILENO, &byte, sizeof(byte), &fds) > 0) {
        if (fds.count > 0)
            start_session(plan, open_terminal, &fds);
        message_fds_close(&fds);
    }
    _exit(STATUS_OK);
}

bool starter_request(int socket, int connection, int master, int slave)
{
    const int fds[] = {connection, master, slave};

    return message_send(socket, slice_of("E"), fds, slave >= 0 ? COUNT_OF(fds) : 1);
}
