#include "proxy/proxy.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "policy/config/storage.h"
#include "policy/time/clock.h"
#include "policy/time/loop.h"
#include "proxy/control/control.h"
#include "proxy/control/settings.h"
#include "proxy/process/process.h"

enum {
    PATIENCE_MS = 10000, /* for an answer, or for room to send; then the proxy is ended */
    MESSAGES_PER_TURN = 64,
};

struct proxy {
    struct proxy_events events;
    pid_t pid; /* 0 once reaped */
    int socket;
    struct event *readable;
    struct list stand_ins;
    size_t unanswered; /* requests, its start among them */
    bool standalone, is_ready, is_draining;
    bool answer_is_good;
    struct buffer answer;
    struct fault problem; /* why it ended; empty if it was meant to */
};

static void describe_end(struct proxy *proxy, int status)
{
    if (WIFSIGNALED(status))
        fault_format(&proxy->problem, 0, "the proxy was killed by signal %d (%s)", WTERMSIG(status),
                     strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != 0 || !proxy->is_draining)
        fault_format(&proxy->problem, 0, "the proxy ended with status %d", WEXITSTATUS(status));
}

/* Ends and reaps the process. `why` is NULL if it closed its end. The loop then reports it. */
static void end(struct proxy *proxy, const char *why)
{
    int status = 0;

    if (proxy->pid == 0)
        return;
    if (why != NULL)
        fault_format(&proxy->problem, 0, "%s", why);
    /* One that is already exiting keeps its status. */
    (void)kill(proxy->pid, SIGKILL);
    while (waitpid(proxy->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    proxy->pid = 0;
    if (why == NULL)
        describe_end(proxy, status);
}

/* False once the deadline has passed. */
static bool wait_for(const struct proxy *proxy, short events, int64_t deadline)
{
    struct pollfd socket = {.fd = proxy->socket, .events = events};

    for (;;) {
        const int64_t left = deadline - clock_now_ms();
        const int ready = poll(&socket, 1, left > 0 ? (int)left : 0);
        if (ready >= 0 || errno != EINTR)
            return ready > 0;
    }
}

static bool gone(const struct proxy *proxy, struct fault *fault)
{
    return fault_set(fault, "%s",
                     proxy->problem.text[0] != '\0' ? proxy->problem.text : "the proxy has ended");
}

/* The proxy never waits for this side, so waiting for room cannot deadlock. */
static bool send_with(struct proxy *proxy, struct control message, const int *fds, size_t fd_count,
                      struct fault *fault)
{
    const int64_t deadline = clock_now_ms() + clock_limit("PATIENCE", PATIENCE_MS);
    struct buffer packet = {0};
    bool sent = false;

    control_encode(&message, &packet);
    errno = ENOMEM;
    while (proxy->pid != 0 && !packet.failed &&
           !(sent = message_send(proxy->socket, buffer_slice(&packet), fds, fd_count)) &&
           errno == EAGAIN)
        if (!wait_for(proxy, POLLOUT, deadline))
            end(proxy, "the proxy stopped responding, and was ended");
    if (!sent)
        (void)(proxy->pid == 0 ? gone(proxy, fault) : fault_errno(fault, "cannot reach the proxy"));
    buffer_wipe(&packet);
    for (size_t i = 0; i < fd_count; i++)
        (void)close(fds[i]);
    return sent;
}

/* For messages whose loss only means that the proxy has ended, which `on_exit` reports. */
static void tell(struct proxy *proxy, enum control_kind kind, uint32_t number, struct slice body)
{
    struct fault unused;

    (void)send_with(proxy, (struct control){kind, number, body}, NULL, 0, &unused);
}

/* The next four are false for a message that a sound proxy would not send. */

static bool take_answer(struct proxy *proxy, const struct control *message)
{
    if (proxy->unanswered == 0)
        return false;
    proxy->unanswered--;
    proxy->answer_is_good = message->kind == CONTROL_DONE;
    buffer_truncate(&proxy->answer, 0);
    if (proxy->answer_is_good)
        buffer_add(&proxy->answer, message->body);
    else
        buffer_add_visible(&proxy->answer, message->body);
    if (!proxy->is_ready && !proxy->answer_is_good)
        end(proxy, buffer_text(&proxy->answer));
    proxy->is_ready = true;
    return true;
}

static bool take_record(struct proxy *proxy, const struct control *message)
{
    struct record record;

    if (!control_read_record(message->body, &record))
        return false;
    if (proxy->events.on_record != NULL)
        proxy->events.on_record(proxy->events.context, &record);
    if (message->kind == CONTROL_FIRST_RECORD)
        tell(proxy, CONTROL_LOGGED, message->number, slice_of(""));
    return true;
}

static bool take_question(struct proxy *proxy, const struct control *message)
{
    struct target target;
    char client[RECORD_NAME_SIZE];

    if (!control_read_question(message->body, &target, client))
        return false;
    if (proxy->events.on_question != NULL)
        proxy->events.on_question(proxy->events.context, message->number, &target,
                                  client[0] != '\0' ? client : NULL);
    return true;
}

static bool take(struct proxy *proxy, const struct control *message)
{
    AUTO_BUFFER struct buffer text = {0};

    switch (message->kind) {
    case CONTROL_DONE:
    case CONTROL_FAILED:
        return take_answer(proxy, message);
    case CONTROL_RECORD:
    case CONTROL_FIRST_RECORD:
        return take_record(proxy, message);
    case CONTROL_QUESTION:
        return take_question(proxy, message);
    case CONTROL_QUESTION_GONE:
        if (proxy->events.on_question_gone != NULL)
            proxy->events.on_question_gone(proxy->events.context, message->number);
        return true;
    case CONTROL_NOTICE:
        buffer_add_visible(&text, message->body);
        if (proxy->events.on_notice != NULL)
            proxy->events.on_notice(proxy->events.context, buffer_text(&text));
        return true;
    default:
        return false;
    }
}

/* Handles one message. False if there was none. */
static bool receive(struct proxy *proxy)
{
    AUTO_BUFFER struct buffer packet = {0};
    struct control message;

    if (proxy->pid == 0 || !buffer_reserve(&packet, CONTROL_MESSAGE_MAX))
        return false;

    const ssize_t length = message_receive(proxy->socket, packet.at, CONTROL_MESSAGE_MAX, NULL);
    if (length < 0 && errno == EAGAIN)
        return false;
    /* It left a message of ours unread. Those that it sent are still to come. */
    if (length < 0 && errno == ECONNRESET)
        return true;
    if (length == 0)
        end(proxy, NULL);
    else if (length < 0 ||
             !control_decode(&message, (struct slice){packet.at, (size_t)length}, 0, FROM_PROXY) ||
             !take(proxy, &message))
        end(proxy, "the proxy sent a message that it may not, and was ended");
    return true;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct proxy *proxy = context;

    (void)fd;
    (void)what;
    for (size_t i = 0; i < MESSAGES_PER_TURN && receive(proxy); i++)
        continue;
    if (proxy->pid != 0)
        return;
    (void)event_del(proxy->readable);
    if (proxy->events.on_exit != NULL)
        proxy->events.on_exit(proxy->events.context,
                              proxy->problem.text[0] != '\0' ? proxy->problem.text : NULL);
}

/* Handles messages until every request is answered, or with `until_end` until there are no more. */
static void settle(struct proxy *proxy, bool until_end)
{
    const int64_t deadline = clock_now_ms() + clock_limit("PATIENCE", PATIENCE_MS);

    while (proxy->pid != 0 && (until_end || proxy->unanswered > 0))
        if (!wait_for(proxy, POLLIN, deadline) || (receive(proxy) && clock_now_ms() > deadline))
            end(proxy, "the proxy stopped responding, and was ended");
}

bool proxy_await(struct proxy *proxy, struct fault *fault)
{
    settle(proxy, false);
    return proxy->pid != 0 || gone(proxy, fault);
}

static bool request(struct proxy *proxy, enum control_kind kind, struct fault *fault)
{
    if (!send_with(proxy, (struct control){.kind = kind}, NULL, 0, fault))
        return false;
    proxy->unanswered++;
    if (!proxy_await(proxy, fault))
        return false;
    if (proxy->answer.failed)
        return fault_memory(fault);
    return proxy->answer_is_good || fault_set(fault, "%s", buffer_text(&proxy->answer));
}

static bool spawn(struct proxy *proxy, struct process_start *start, struct fault *fault)
{
    sigset_t all;
    sigset_t before;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return fault_errno(fault, "cannot start the proxy: socketpair");
    proxy->socket = ends[0];
    start->socket = ends[1];
    start->supervisor = getpid();

    /* The child must run none of the supervisor's handlers. */
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    const pid_t pid = fork();
    if (pid == 0)
        process_main(start);
    if (pid < 0)
        (void)fault_errno(fault, "cannot start the proxy: fork");
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    (void)close(ends[1]);
    proxy->pid = pid > 0 ? pid : 0;
    return pid > 0;
}

static bool launch(struct proxy *proxy, const struct proxy_setup *setup, struct fault *fault)
{
    struct process_start start = {.setup = setup};
    bool launched = false;

    start.secrets = secrets_new(setup->policy, setup->secret_values, setup->standalone, fault);
    if (start.secrets != NULL &&
        settings_gather(setup->policy, setup->standalone, false, &start.settings, fault)) {
        secrets_variables(start.secrets, &proxy->stand_ins);
        launched = proxy->stand_ins.failed ? fault_memory(fault) : spawn(proxy, &start, fault);
    }
    buffer_wipe(&start.settings);
    secrets_free(start.secrets);
    return launched;
}

struct proxy *proxy_start(struct event_base *base, const struct proxy_setup *setup,
                          struct fault *fault)
{
    struct proxy *proxy = calloc(1, sizeof(*proxy));

    if (proxy == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    *proxy = (struct proxy){
        .events = setup->events, .standalone = setup->standalone, .socket = -1, .unanswered = 1};
    if (launch(proxy, setup, fault)) {
        proxy->readable = event_new(base, proxy->socket, EV_READ | EV_PERSIST, on_readable, proxy);
        if (proxy->readable != NULL && event_add(proxy->readable, NULL) == 0)
            return proxy;
        (void)fault_memory(fault);
    }
    proxy_free(proxy);
    return NULL;
}

bool proxy_client_trust(struct proxy *proxy, struct list *variables, struct buffer *certificate,
                        struct fault *fault)
{
    if (!request(proxy, CONTROL_TRUST, fault))
        return false;
    if (!control_is_certificate(buffer_slice(&proxy->answer)))
        return fault_set(fault, "the proxy's authority is not a certificate");
    buffer_add(certificate, buffer_slice(&proxy->answer));
    for (size_t i = 0; i < proxy->stand_ins.count; i++)
        list_add(variables, slice_of(proxy->stand_ins.at[i]));
    return !(certificate->failed || variables->failed) || fault_memory(fault);
}

bool proxy_adopt(struct proxy *proxy, enum proxy_socket kind, int fd, struct fault *fault)
{
    return send_with(proxy, (struct control){.kind = CONTROL_ADOPT, .number = kind}, &fd, 1, fault);
}

bool proxy_serve(struct proxy *proxy, int fd, const struct target *target, struct fault *fault)
{
    char text[TARGET_TEXT_SIZE] = "";

    if (target != NULL)
        (void)target_format(target, text);
    return send_with(proxy, (struct control){CONTROL_SERVE, 0, slice_of(text)}, &fd, 1, fault);
}

bool proxy_join(struct proxy *proxy, int one, int other, struct fault *fault)
{
    const int fds[] = {one, other};

    return send_with(proxy, (struct control){.kind = CONTROL_JOIN}, fds, COUNT_OF(fds), fault);
}

bool proxy_reload(struct proxy *proxy, const struct policy *policy, struct fault *fault)
{
    struct buffer settings = {0};
    bool sent = settings_gather(policy, proxy->standalone, true, &settings, fault);

    for (size_t done = 0; sent && done < settings.length; done += CONTROL_BODY_MAX) {
        struct slice part = slice_skip(buffer_slice(&settings), done);
        if (part.length > CONTROL_BODY_MAX)
            part.length = CONTROL_BODY_MAX;
        sent = send_with(proxy, (struct control){CONTROL_PART, done > 0, part}, NULL, 0, fault);
    }
    buffer_wipe(&settings);
    return sent && request(proxy, CONTROL_RELOAD, fault);
}

void proxy_answer(struct proxy *proxy, uint32_t id, bool allow, const char *why_not)
{
    char detail[RECORD_TEXT_SIZE] = "";

    if (!allow && why_not != NULL)
        (void)slice_copy(slice_of(why_not), detail, sizeof(detail));
    tell(proxy, allow ? CONTROL_ALLOW : CONTROL_REFUSE, id, slice_of(detail));
}

void proxy_export(struct proxy *proxy, const struct record *record)
{
    AUTO_BUFFER struct buffer line = {0};

    record_format(record, &line);
    if (!line.failed && line.length <= CONTROL_BODY_MAX)
        tell(proxy, CONTROL_EXPORT, 0, buffer_slice(&line));
}

void proxy_pause(const struct proxy *proxy, bool paused)
{
    if (proxy != NULL && proxy->pid != 0)
        (void)kill(proxy->pid, paused ? SIGSTOP : SIGCONT);
}

void proxy_drain(struct proxy *proxy)
{
    proxy->is_draining = true;
    tell(proxy, CONTROL_DRAIN, 0, slice_of(""));
}

void proxy_stop(struct proxy *proxy)
{
    if (proxy != NULL)
        tell(proxy, CONTROL_STOP, 0, slice_of(""));
}

void proxy_free(struct proxy *proxy)
{
    if (proxy == NULL)
        return;
    /* Whoever would answer these may be gone already. */
    proxy->events.on_question = NULL;
    proxy->events.on_question_gone = NULL;
    proxy_stop(proxy);
    /* It is reaped too: in a container with no init, an orphan would stay a zombie for good. */
    settle(proxy, true);
    loop_drop(&proxy->readable);
    storage_close(&proxy->socket);
    list_free(&proxy->stand_ins);
    buffer_free(&proxy->answer);
    free(proxy);
}
