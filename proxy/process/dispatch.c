#include "proxy/process/dispatch.h"

#include <errno.h>
#include <unistd.h>

#include "policy/base/clock.h"
#include "policy/base/loop.h"
#include "proxy/control/settings.h"
#include "proxy/proxy.h"
#include "proxy/serve/connection.h"
#include "proxy/serve/listener.h"
#include "proxy/threads/thread.h"
#include "proxy/threads/workers.h"

enum {
    DRAIN_MS = 25000, /* within the 30 s that service managers commonly allow */
    MESSAGES_PER_TURN = 64,
};

static void for_each_worker(struct process *process, void (*act)(struct worker *worker))
{
    struct worker *worker = NULL;

    for (size_t i = 0; (worker = workers_at(process->worker.all, i)) != NULL; i++)
        act(worker);
}

/* Takes the rules. What can fail comes first, so that nothing is half applied. */
static bool apply_paused(struct process *process, const struct settings *settings,
                         struct rules *rules, size_t workers, struct fault *fault)
{
    struct worker *first = &process->worker;
    struct worker *worker = NULL;

    if (!tls_context_load(first->tls, settings->tls, fault) ||
        (first->standalone && !clients_load(first->clients, settings->clients, fault)) ||
        !(dialer_set_upstream(first->dialer, &settings->upstream) || fault_memory(fault))) {
        rules_free(rules);
        return false;
    }
    rules_free(process->rules);
    process->rules = rules;
    for (size_t i = 0; (worker = workers_at(first->all, i)) != NULL; i++) {
        worker->rules = rules;
        worker->approval_timeout_ms = settings->limits.approval_timeout_ms;
        worker->max_connections =
            listener_capacity(settings->limits.max_connections,
                              process->descriptors - (workers - 1) * WORKERS_DESCRIPTORS);
    }
    for_each_worker(process, connections_review);
    questions_review(first->questions, rules);
    return true;
}

/* No worker runs between the change and the review, so none acts on a mix of old and new. */
bool dispatch_apply(struct process *process, struct slice bytes, struct fault *fault)
{
    struct workers *all = process->worker.all;
    struct settings settings;

    if (!settings_read(&settings, bytes))
        return fault_set(fault, "the proxy's settings did not arrive whole");

    const size_t workers =
        workers_allowed(settings.limits.workers, thread_cores(), process->descriptors);
    struct rules *rules = rules_import(settings.rules, fault);
    if (rules == NULL)
        return false;
    workers_pause(all);

    const bool is_applied = apply_paused(process, &settings, rules, workers, fault);
    workers_resume(all);
    if (is_applied)
        workers_set_limit(all, workers);
    return is_applied;
}

static void answer(const struct process *process, bool is_done, const char *text)
{
    (void)outbox_send(process->outbox, is_done ? CONTROL_DONE : CONTROL_FAILED, 0, slice_of(text));
}

static void reload(struct process *process)
{
    struct worker *worker = &process->worker;
    struct fault fault;
    const bool applied = process->parts.failed
                             ? fault_memory(&fault)
                             : dispatch_apply(process, buffer_slice(&process->parts), &fault);

    buffer_wipe(&process->parts);
    if (applied)
        worker->counters->reloads++;
    else
        worker->counters->reloads_failed++;
    answer(process, applied, applied ? "" : fault.text);
}

static void send_authority(const struct process *process)
{
    AUTO_BUFFER struct buffer certificate = {0};
    struct fault fault;
    const bool made = tls_context_authority(process->worker.tls, &certificate, &fault);

    answer(process, made, made ? buffer_text(&certificate) : fault.text);
}

static void leave_loop(void *context)
{
    const struct process *process = context;

    (void)event_base_loopbreak(process->worker.base);
}

static void stop(struct process *process)
{
    struct worker *worker = &process->worker;

    if (process->is_stopping)
        return;
    process->is_stopping = true;
    listeners_close(worker, false);
    workers_pause(worker->all);
    for_each_worker(process, connections_close);
    workers_resume(worker->all);
    stub_flush(worker->stub);
    report_flush(worker->report);
    if (!telemetry_finish(process->telemetry, leave_loop))
        leave_loop(process);
}

static void on_drained(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    stop(context);
}

static void drain(struct process *process)
{
    struct worker *worker = &process->worker;

    if (worker->counters->draining)
        return;
    listeners_close(worker, true);
    workers_pause(worker->all);
    for_each_worker(process, connections_close_resting);
    worker->counters->draining = true;
    workers_resume(worker->all);
    if (worker->counters->places == 0 ||
        !loop_timer(worker->drained, clock_limit("PROXY", DRAIN_MS)))
        stop(process);
}

static void adopt(struct process *process, uint32_t kind, struct slice token, int fd)
{
    struct worker *worker = &process->worker;
    bool adopted = false;

    if (token.length > 0 && !clients_require_token(worker->clients, token))
        (void)close(fd);
    else if (kind == PROXY_SOCKET_METRICS)
        adopted = telemetry_serve(process->telemetry, fd);
    else if (kind == PROXY_SOCKET_DNS_UDP || kind == PROXY_SOCKET_DNS_TCP)
        adopted = stub_adopt(worker->stub, fd, kind == PROXY_SOCKET_DNS_TCP);
    else
        adopted = listener_adopt(worker, fd, kind == PROXY_SOCKET_TRANSPARENT);
    if (!adopted)
        report_notice(worker->report, "the proxy could not take over a listening socket");
}

static void serve(struct worker *worker, struct slice authority, int fd)
{
    struct target dialled;
    struct target named;

    if (authority.length == 0)
        listener_serve(worker, fd, NULL);
    else if (!target_parse(&dialled, authority, 0) || evutil_make_socket_nonblocking(fd) != 0)
        (void)close(fd);
    else if (strcmp(dialled.host, PROXY_STUB_HOST) == 0)
        stub_serve(worker->stub, fd);
    else if (dialled.is_address &&
             stub_target(worker->stub, &dialled.address, dialled.port, &named))
        listener_serve(worker, fd, &named);
    else
        listener_serve(worker, fd, &dialled);
}

static void pass_answer(const struct worker *worker, const struct control *message)
{
    char why_not[RECORD_TEXT_SIZE];

    (void)slice_copy(message->body, why_not, sizeof(why_not));
    questions_answer(worker->questions, message->number, message->kind == CONTROL_ALLOW, why_not);
}

void dispatch_export(void *context, struct slice line)
{
    const struct process *process = context;
    struct record record;

    if (record_parse(&record, line))
        telemetry_add(process->telemetry, &record);
}

static void dispatch(struct process *process, const struct control *message, const int *fds)
{
    struct worker *worker = &process->worker;

    switch (message->kind) {
    case CONTROL_ADOPT:
        adopt(process, message->number, message->body, fds[0]);
        break;
    case CONTROL_SERVE:
        serve(worker, message->body, fds[0]);
        break;
    case CONTROL_JOIN:
        listener_join(worker, fds[0], fds[1]);
        break;
    case CONTROL_PART:
        if (message->number == 0)
            buffer_wipe(&process->parts);
        buffer_add(&process->parts, message->body);
        break;
    case CONTROL_RELOAD:
        reload(process);
        break;
    case CONTROL_TRUST:
        send_authority(process);
        break;
    case CONTROL_ALLOW:
    case CONTROL_REFUSE:
        pass_answer(worker, message);
        break;
    case CONTROL_EXPORT:
        dispatch_export(process, message->body);
        break;
    case CONTROL_LOGGED:
        report_logged(worker->report, message->number);
        break;
    case CONTROL_PROGRAM:
        programs_answer(worker->programs, message->number, message->body);
        break;
    case CONTROL_DRAIN:
        drain(process);
        break;
    default: /* CONTROL_STOP, or a second CONTROL_START */
        stop(process);
    }
}

static void on_control(evutil_socket_t fd, short what, void *context)
{
    struct process *process = context;

    (void)what;
    for (size_t i = 0; i < MESSAGES_PER_TURN; i++) {
        struct message_fds fds = {0};
        struct control message;
        const ssize_t length = message_receive(fd, process->packet, sizeof(process->packet), &fds);

        if (length < 0 && errno == EAGAIN)
            return;
        if (length < 0 && errno == EMSGSIZE) {
            report_notice(process->worker.report,
                          "the proxy has run out of descriptors; raise ulimit -n");
        } else if (length > 0 &&
                   control_decode(&message, (struct slice){process->packet, (size_t)length},
                                  fds.count, FROM_SUPERVISOR)) {
            dispatch(process, &message, fds.at);
        } else {
            /* With nobody to log for it, it serves nobody. */
            leave_loop(process);
            return;
        }
    }
}

bool dispatch_watch(struct process *process, int socket)
{
    struct worker *worker = &process->worker;

    worker->drained = evtimer_new(worker->base, on_drained, process);
    process->control = loop_watch(worker->base, socket, EV_READ, on_control, process);
    return worker->drained != NULL && process->control != NULL;
}
