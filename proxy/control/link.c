#include "proxy/control/link.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "policy/base/clock.h"
#include "policy/base/loop.h"
#include "policy/base/storage.h"

enum {
    PATIENCE_MS = 10000, /* for an answer, or for room to send; then the proxy is ended */
    MESSAGES_PER_TURN = 64,
};

static int64_t deadline_from_now(void)
{
    return clock_now_ms() + clock_limit("PATIENCE", PATIENCE_MS);
}

static void describe_end(struct link *link, int status)
{
    if (WIFSIGNALED(status))
        fault_format(&link->problem, 0, "the proxy was killed by signal %d (%s)", WTERMSIG(status),
                     strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != 0 || !link->is_draining)
        fault_format(&link->problem, 0, "the proxy ended with status %d", WEXITSTATUS(status));
}

/* Ends and reaps the process. `why` is NULL if it closed its end. The loop then reports it. */
static void end(struct link *link, const char *why)
{
    int status = 0;

    if (link->pid == 0)
        return;
    if (why != NULL)
        fault_format(&link->problem, 0, "%s", why);
    /* One that is already exiting keeps its status. */
    (void)kill(link->pid, SIGKILL);
    while (waitpid(link->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    link->pid = 0;
    if (why == NULL)
        describe_end(link, status);
}

/* False once the deadline has passed. */
static bool wait_for(const struct link *link, short events, int64_t deadline)
{
    struct pollfd socket = {.fd = link->socket, .events = events};

    for (;;) {
        const int64_t left = deadline - clock_now_ms();
        const int ready = poll(&socket, 1, left > 0 ? (int)left : 0);
        if (ready >= 0 || errno != EINTR)
            return ready > 0;
    }
}

static bool gone(const struct link *link, struct fault *fault)
{
    return fault_set(fault, "%s",
                     link->problem.text[0] != '\0' ? link->problem.text : "the proxy has ended");
}

/* The proxy never waits for this side, so waiting for room cannot deadlock. */
bool link_send(struct link *link, struct control message, const int *fds, size_t fd_count,
               struct fault *fault)
{
    const int64_t deadline = deadline_from_now();
    struct buffer packet = {0};
    bool sent = false;

    control_encode(&message, &packet);
    errno = ENOMEM;
    while (link->pid != 0 && !packet.failed &&
           !(sent = message_send(link->socket, buffer_slice(&packet), fds, fd_count)) &&
           errno == EAGAIN)
        if (!wait_for(link, POLLOUT, deadline))
            end(link, "the proxy stopped responding, and was ended");
    if (!sent)
        (void)(link->pid == 0 ? gone(link, fault) : fault_errno(fault, "cannot reach the proxy"));
    buffer_wipe(&packet);
    for (size_t i = 0; i < fd_count; i++)
        (void)close(fds[i]);
    return sent;
}

void link_tell(struct link *link, enum control_kind kind, uint32_t number, struct slice body)
{
    struct fault unused;

    (void)link_send(link, (struct control){kind, number, body}, NULL, 0, &unused);
}

/* The next five are false for a message that a sound proxy would not send. */

static bool take_answer(struct link *link, const struct control *message)
{
    if (link->unanswered == 0)
        return false;
    link->unanswered--;
    link->answer_is_good = message->kind == CONTROL_DONE;
    buffer_truncate(&link->answer, 0);
    if (link->answer_is_good)
        buffer_add(&link->answer, message->body);
    else
        buffer_add_visible(&link->answer, message->body);
    if (!link->is_ready && !link->answer_is_good)
        end(link, buffer_text(&link->answer));
    link->is_ready = true;
    return true;
}

static bool take_record(struct link *link, const struct control *message)
{
    struct record record;

    if (!control_read_record(message->body, &record))
        return false;
    if (link->events.on_record != NULL)
        link->events.on_record(link->events.context, &record);
    if (message->kind == CONTROL_FIRST_RECORD)
        link_tell(link, CONTROL_LOGGED, message->number, slice_of(""));
    return true;
}

static bool take_question(struct link *link, const struct control *message)
{
    struct target target;
    char program[RECORD_NAME_SIZE], client[RECORD_NAME_SIZE];

    if (!control_read_question(message->body, &target, program, client))
        return false;
    if (link->events.on_question != NULL)
        link->events.on_question(link->events.context, message->number, &target, program,
                                 client[0] != '\0' ? client : NULL);
    return true;
}

static bool name_program(struct link *link, const struct control *message)
{
    char name[RECORD_NAME_SIZE] = "";
    struct socket_ends ends;

    if (message->body.length != sizeof(ends))
        return false;
    memcpy(&ends, message->body.at, sizeof(ends));
    if (link->events.name_program != NULL)
        link->events.name_program(link->events.context, &ends, name);
    link_tell(link, CONTROL_PROGRAM, message->number, slice_of(name));
    return true;
}

static bool take(struct link *link, const struct control *message)
{
    AUTO_BUFFER struct buffer text = {0};

    switch (message->kind) {
    case CONTROL_DONE:
    case CONTROL_FAILED:
        return take_answer(link, message);
    case CONTROL_RECORD:
    case CONTROL_FIRST_RECORD:
        return take_record(link, message);
    case CONTROL_QUESTION:
        return take_question(link, message);
    case CONTROL_QUESTION_GONE:
        if (link->events.on_question_gone != NULL)
            link->events.on_question_gone(link->events.context, message->number);
        return true;
    case CONTROL_WHICH_PROGRAM:
        return name_program(link, message);
    case CONTROL_NOTICE:
        buffer_add_visible(&text, message->body);
        if (link->events.on_notice != NULL)
            link->events.on_notice(link->events.context, buffer_text(&text));
        return true;
    default:
        return false;
    }
}

/* Handles one message. False if there was none. */
static bool receive(struct link *link)
{
    AUTO_BUFFER struct buffer packet = {0};
    struct control message;

    if (link->pid == 0 || !buffer_reserve(&packet, CONTROL_MESSAGE_MAX))
        return false;

    const ssize_t length = message_receive(link->socket, packet.at, CONTROL_MESSAGE_MAX, NULL);
    if (length < 0 && errno == EAGAIN)
        return false;
    /* It left a message of ours unread. Those that it sent are still to come. */
    if (length < 0 && errno == ECONNRESET)
        return true;
    if (length == 0)
        end(link, NULL);
    else if (length < 0 ||
             !control_decode(&message, (struct slice){packet.at, (size_t)length}, 0, FROM_PROXY) ||
             !take(link, &message))
        end(link, "the proxy sent a message that it may not, and was ended");
    return true;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct link *link = context;

    (void)fd;
    (void)what;
    for (size_t i = 0; i < MESSAGES_PER_TURN && receive(link); i++)
        continue;
    if (link->pid != 0)
        return;
    (void)event_del(link->readable);
    if (link->events.on_exit != NULL)
        link->events.on_exit(link->events.context,
                             link->problem.text[0] != '\0' ? link->problem.text : NULL);
}

/* Handles messages until every request is answered, or with `until_end` until there are no more. */
static void settle(struct link *link, bool until_end)
{
    const int64_t deadline = deadline_from_now();

    while (link->pid != 0 && (until_end || link->unanswered > 0))
        if (!wait_for(link, POLLIN, deadline) || (receive(link) && clock_now_ms() > deadline))
            end(link, "the proxy stopped responding, and was ended");
}

bool link_await(struct link *link, struct fault *fault)
{
    settle(link, false);
    return link->pid != 0 || gone(link, fault);
}

bool link_request(struct link *link, enum control_kind kind, struct fault *fault)
{
    if (!link_send(link, (struct control){.kind = kind}, NULL, 0, fault))
        return false;
    link->unanswered++;
    if (!link_await(link, fault))
        return false;
    if (link->answer.failed)
        return fault_memory(fault);
    return link->answer_is_good || fault_set(fault, "%s", buffer_text(&link->answer));
}

bool link_watch(struct link *link, struct event_base *base)
{
    link->readable = loop_watch(base, link->socket, EV_READ, on_readable, link);
    return link->readable != NULL;
}

void link_close(struct link *link)
{
    /* Whoever would answer these may be gone already. */
    link->events.on_question = NULL;
    link->events.on_question_gone = NULL;
    /* It is reaped too: in a container with no init, an orphan would stay a zombie for good. */
    settle(link, true);
    loop_drop(&link->readable);
    storage_close(&link->socket);
    buffer_free(&link->answer);
}
