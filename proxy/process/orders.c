#include "proxy/process/orders.h"

#include <errno.h>
#include <unistd.h>

#include "policy/time/clock.h"
#include "policy/time/loop.h"
#include "proxy/control/settings.h"
#include "proxy/proxy.h"
#include "proxy/serve/connection.h"
#include "proxy/serve/listener.h"

enum {
    DRAIN_MS = 25000, /* within the 30 s that service managers commonly allow */
    ORDERS_PER_TURN = 64,
};

/* What can fail for a reason other than memory comes first, so that nothing is half applied. */
bool orders_apply(struct process *process, struct slice bytes, struct fault *fault)
{
    struct server *server = &process->server;
    struct settings settings;
    struct rules *rules = NULL;

    if (!settings_read(&settings, bytes))
        return fault_set(fault, "the proxy's settings did not arrive whole");
    if (settings.rules.length > 0 && (rules = rules_import(settings.rules, fault)) == NULL)
        return false;
    if (!tls_context_load(server->tls, settings.tls, fault) ||
        (server->standalone && !clients_load(server->clients, settings.clients, fault)) ||
        !(dialer_set_upstream(server->dialer, &settings.upstream) || fault_memory(fault))) {
        rules_free(rules);
        return false;
    }
    if (rules != NULL) {
        rules_free(process->reloaded_rules);
        server->rules = process->reloaded_rules = rules;
    }
    server->approval_timeout_ms = settings.approval_timeout_ms;
    server->max_connections = listener_capacity(settings.max_connections, process->descriptors);
    return true;
}

static void answer(const struct process *process, bool is_done, const char *text)
{
    (void)outbox_send(process->outbox, is_done ? CONTROL_DONE : CONTROL_FAILED, 0, slice_of(text));
}

static void reload(struct process *process)
{
    struct server *server = &process->server;
    struct fault fault;
    const bool applied = process->next_settings.failed
                             ? fault_memory(&fault)
                             : orders_apply(process, buffer_slice(&process->next_settings), &fault);

    buffer_wipe(&process->next_settings);
    if (applied) {
        server->counters.reloads++;
        connections_review(server);
        questions_review(server->questions, server->rules);
    } else {
        server->counters.reloads_failed++;
    }
    answer(process, applied, applied ? "" : fault.text);
}

static void send_authority(const struct process *process)
{
    AUTO_BUFFER struct buffer certificate = {0};
    struct fault fault;
    const bool made = tls_context_authority(process->server.tls, &certificate, &fault);

    answer(process, made, made ? buffer_text(&certificate) : fault.text);
}

static void leave_loop(void *context)
{
    const struct process *process = context;

    (void)event_base_loopbreak(process->server.base);
}

static void stop(struct process *process)
{
    struct server *server = &process->server;

    if (process->is_stopping)
        return;
    process->is_stopping = true;
    listeners_close(server, false);
    connections_close(server);
    report_flush(server->report);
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
    struct server *server = &process->server;

    if (server->counters.draining)
        return;
    listeners_close(server, true);
    connections_close_resting(server);
    server->counters.draining = true;
    if (server->counters.open == 0 || !loop_timer(server->drained, clock_limit("PROXY", DRAIN_MS)))
        stop(process);
}

static void adopt(struct process *process, uint32_t kind, int fd)
{
    struct server *server = &process->server;
    bool adopted = false;

    if (kind == PROXY_SOCKET_METRICS)
        adopted = telemetry_serve(process->telemetry, fd);
    else if (kind == PROXY_SOCKET_DNS_UDP || kind == PROXY_SOCKET_DNS_TCP)
        adopted = stub_adopt(server->stub, fd, kind == PROXY_SOCKET_DNS_TCP);
    else
        adopted = listener_adopt(server, fd, kind == PROXY_SOCKET_TRANSPARENT);
    if (!adopted)
        report_notice(server->report, "the proxy could not take over a listening socket");
}

static void serve(struct server *server, struct slice authority, int fd)
{
    struct target target;

    if (authority.length == 0)
        listener_serve(server, fd, NULL);
    else if (target_parse(&target, authority, 0))
        listener_serve(server, fd, &target);
    else
        (void)close(fd);
}

static void pass_answer(const struct server *server, const struct control *order)
{
    char why_not[RECORD_TEXT_SIZE];

    (void)slice_copy(order->body, why_not, sizeof(why_not));
    questions_answer(server->questions, order->number, order->kind == CONTROL_ALLOW, why_not);
}

static void export(const struct process *process, struct slice line)
{
    struct record record;

    if (record_parse(&record, line))
        telemetry_add(process->telemetry, &record);
}

static void obey(struct process *process, const struct control *order, const int *fds)
{
    struct server *server = &process->server;

    switch (order->kind) {
    case CONTROL_ADOPT:
        adopt(process, order->number, fds[0]);
        break;
    case CONTROL_SERVE:
        serve(server, order->body, fds[0]);
        break;
    case CONTROL_JOIN:
        listener_join(server, fds[0], fds[1]);
        break;
    case CONTROL_PART:
        if (order->number == 0)
            buffer_wipe(&process->next_settings);
        buffer_add(&process->next_settings, order->body);
        break;
    case CONTROL_RELOAD:
        reload(process);
        break;
    case CONTROL_TRUST:
        send_authority(process);
        break;
    case CONTROL_ALLOW:
    case CONTROL_REFUSE:
        pass_answer(server, order);
        break;
    case CONTROL_EXPORT:
        export(process, order->body);
        break;
    case CONTROL_LOGGED:
        report_logged(server->report, order->number);
        break;
    case CONTROL_DRAIN:
        drain(process);
        break;
    default: /* CONTROL_STOP: control_decode has let no other through */
        stop(process);
    }
}

static void on_orders(evutil_socket_t fd, short what, void *context)
{
    struct process *process = context;

    (void)what;
    for (size_t i = 0; i < ORDERS_PER_TURN; i++) {
        struct message_fds fds = {0};
        struct control order;
        const ssize_t length = message_receive(fd, process->packet, sizeof(process->packet), &fds);

        if (length < 0 && errno == EAGAIN)
            return;
        if (length < 0 && errno == EMSGSIZE) {
            report_notice(process->server.report,
                          "the proxy has run out of descriptors; raise ulimit -n");
        } else if (length > 0 &&
                   control_decode(&order, (struct slice){process->packet, (size_t)length},
                                  fds.count, FROM_SUPERVISOR)) {
            obey(process, &order, fds.at);
        } else {
            /* With nobody to log for it, it serves nobody. */
            leave_loop(process);
            return;
        }
    }
}

bool orders_watch(struct process *process, int socket)
{
    struct server *server = &process->server;

    server->drained = evtimer_new(server->base, on_drained, process);
    process->orders = loop_watch(server->base, socket, EV_READ, on_orders, process);
    return server->drained != NULL && process->orders != NULL;
}
