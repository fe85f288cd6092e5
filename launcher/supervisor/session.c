#include "launcher/supervisor/session.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/supervisor/job.h"
#include "launcher/terminal/console.h"
#include "launcher/terminal/streams.h"
#include "logs/message.h"
#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/loop.h"
#include "policy/base/status.h"
#include "policy/base/storage.h"

enum {
    START_MS = 5000
};

struct session {
    int connection, messages;
    struct event_base *base;
    struct terminal *terminal;
    struct console *console;
    struct streams *streams;
    struct job *job;
    struct event *event_watch, *message_watch;
    struct session_event last;
};

static const char cannot_enter[] = "the sandbox lets nothing in: the run has ended, or something "
                                   "inside has stopped or killed postern's process there";

static bool describe_command(char *const *words, struct session_request *request,
                             struct fault *fault)
{
    const char *type = getenv("TERM");

    /* It is a property of the terminal, like its size, and is used only with one. */
    if (type != NULL &&
        !slice_copy(slice_of(type), request->terminal_type, sizeof(request->terminal_type)))
        request->terminal_type[0] = '\0';
    for (; *words != NULL; words++) {
        const size_t size = strlen(*words) + 1;
        if (size > sizeof(request->words) - request->words_length)
            return fault_set(fault, "the command is longer than %d KiB: put it in a script",
                             SESSION_WORDS_SIZE / 1024);
        memcpy(request->words + request->words_length, *words, size);
        request->words_length += size;
    }
    return true;
}

/* As after 2>&1. The two then share one pipe, which keeps their lines in order. */
static bool errors_join_output(void)
{
    struct stat output, errors;

    return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
           output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
}

/* The sandbox gets new pipes, and never a descriptor of the caller's. */
static bool open_pipes(struct session *session, const bool *is_terminal, struct message_fds *theirs)
{
    int ours[STREAMS] = {-1, -1, -1};
    bool is_open = true;

    for (int fd = STDIN_FILENO; fd < STREAMS && is_open; fd++) {
        int ends[2] = {-1, -1};

        if (is_terminal[fd])
            continue;
        if (fd == STDERR_FILENO && ours[STDOUT_FILENO] >= 0 && errors_join_output())
            is_open = (ends[1] = fcntl(theirs->at[theirs->count - 1], F_DUPFD_CLOEXEC, 0)) >= 0;
        else
            is_open = fd_pipe(ends, 0);
        ours[fd] = ends[fd == STDIN_FILENO ? 1 : 0];
        theirs->at[theirs->count++] = ends[fd == STDIN_FILENO ? 0 : 1];
    }
    session->streams = streams_start(session->base, ours);
    return is_open && session->streams != NULL;
}

/* What arrives was made inside the sandbox, so nothing in it is taken on trust. */
static bool receive_event(struct session *session, struct message_fds *fds)
{
    struct session_event event;

    if (message_receive(session->connection, &event, sizeof(event), fds) != (ssize_t)sizeof(event))
        return false;
    event.why.text[FAULT_MAX - 1] = '\0';
    event.status &= UINT8_MAX;
    session->last = event;
    return true;
}

static bool await_start(struct session *session, bool wants_terminal, struct fault *fault)
{
    struct pollfd answer = {.fd = session->connection, .events = POLLIN};
    struct message_fds fds = {0};
    const bool is_answered = poll(&answer, 1, (int)clock_limit("SESSION", START_MS)) == 1 &&
                             receive_event(session, &fds);
    AUTO_CLOSE int master = wants_terminal && fds.count == 1 ? fds.at[--fds.count] : -1;

    message_fds_close(&fds);
    if (!is_answered || session->last.kind != SESSION_STARTED)
        return fault_set(fault, "%s", is_answered ? session->last.why.text : cannot_enter);
    return terminal_attach(session->terminal, storage_take(&master), fault);
}

static bool start_command(struct session *session, char *const *words, struct fault *fault)
{
    const struct sandbox_terminal *wanted;
    struct session_request request = {0};
    struct message_fds pipes = {0};

    if (!describe_command(words, &request, fault) ||
        !terminal_prepare(session->terminal, &wanted, fault))
        return false;
    if (wanted != NULL)
        request.terminal = *wanted;

    const bool has_pipes = open_pipes(session, request.terminal.streams, &pipes) ||
                           fault_errno(fault, "cannot make pipes for the command");
    /* If this fails the other end is closed, and await_start finds the reason. */
    if (has_pipes)
        (void)message_send(session->connection,
                           (struct slice){(const char *)&request, sizeof(request)}, pipes.at,
                           pipes.count);
    message_fds_close(&pipes);
    return has_pipes && await_start(session, wanted != NULL, fault);
}

static void send_signal(void *context, int number, bool whole_group)
{
    const struct session *session = context;
    const struct session_signal order = {number, whole_group};

    (void)message_send(session->connection, (struct slice){(const char *)&order, sizeof(order)},
                       NULL, 0);
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct session *session = context;

    (void)fd;
    (void)what;
    if (!receive_event(session, NULL))
        session->last = (struct session_event){
            SESSION_ENDED, STATUS_SIGNAL_BASE + SIGKILL, {"the sandbox has ended this command"}};
    if (session->last.kind == SESSION_STOPPED)
        job_follow_stop(session->job);
    else if (session->last.kind == SESSION_ENDED)
        (void)event_base_loopbreak(session->base);
}

static void on_message(evutil_socket_t fd, short what, void *context)
{
    struct session *session = context;
    char line[CONSOLE_LINE_SIZE];
    ssize_t length;

    (void)what;
    while ((length = message_receive(fd, line, sizeof(line), NULL)) > 0)
        console_say(session->console, "%.*s", (int)length, line);
    if (length == 0 || errno != EAGAIN)
        loop_drop(&session->message_watch);
}

static bool open_session(struct session *session, char *const *words, struct fault *fault)
{
    session->base = loop_new_for_files();
    session->terminal = session->base != NULL ? terminal_new(session->base) : NULL;
    if (session->terminal != NULL)
        session->console = console_new(session->base, session->terminal);
    if (session->console == NULL)
        return fault_memory(fault);

    const struct job_setup setup = {.base = session->base,
                                    .terminal = session->terminal,
                                    .context = session,
                                    .signal = send_signal};
    session->job = job_new(&setup, fault);
    if (session->job == NULL || !start_command(session, words, fault))
        return false;
    session->event_watch =
        loop_watch(session->base, session->connection, EV_READ, on_event, session);
    if (session->messages >= 0 && evutil_make_socket_nonblocking(session->messages) == 0)
        session->message_watch =
            loop_watch(session->base, session->messages, EV_READ, on_message, session);
    return (session->event_watch != NULL || fault_memory(fault)) && job_start(session->job, fault);
}

static void close_session(struct session *session)
{
    streams_finish(session->streams);
    job_free(session->job);
    if (session->terminal != NULL)
        terminal_detach(session->terminal);
    if (session->message_watch != NULL)
        on_message(session->messages, EV_READ, session);
    loop_drop(&session->message_watch);
    loop_drop(&session->event_watch);
    console_free(session->console);
    terminal_free(session->terminal);
    if (session->base != NULL)
        event_base_free(session->base);
}

int session_run(int connection, int messages, char *const *words, struct fault *why)
{
    struct session session = {.connection = connection, .messages = messages};
    const bool has_run =
        open_session(&session, words, why) &&
        (event_base_dispatch(session.base) == 0 || fault_errno(why, "the event loop failed"));

    close_session(&session);
    if (has_run)
        *why = session.last.why;
    return has_run ? session.last.status : STATUS_OWN_FAILURE;
}
