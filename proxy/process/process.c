#include "proxy/process/process.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "policy/time/clock.h"
#include "policy/time/loop.h"
#include "proxy/control/settings.h"
#include "proxy/process/confine.h"
#include "proxy/serve/connection.h"
#include "proxy/serve/listener.h"
#include "proxy/telemetry/telemetry.h"

enum {
    DRAIN_MS = 25000, /* within the 30 s that service managers commonly allow */
    DEFAULT_MAX_CONNECTIONS = 16384,
    LAST_WORDS_MS = 3000,
    ORDERS_PER_TURN = 64,
    DESCRIPTORS_ASIDE = 96, /* for listeners, pipes and those being turned away */
    HEAP_KEPT = 1024 * 1024,
};

struct process {
    struct server server;
    int socket;
    struct event *orders;
    struct outbox *outbox;
    struct telemetry *telemetry;
    struct rules *reloaded_rules; /* the first rules belong to the inherited policy */
    struct buffer next_settings;
    size_t connections_that_fit;
    bool is_stopping;
    char packet[CONTROL_MESSAGE_MAX];
};

static void on_record_out(void *context, const struct record *record)
{
    const struct process *process = context;

    telemetry_add(process->telemetry, record);
}

static void on_telemetry_notice(void *context, const char *text)
{
    const struct process *process = context;

    report_notice(process->server.report, text);
}

static struct verdict judge_name(void *context, const struct target *name)
{
    const struct server *server = context;

    return rules_judge(server->rules, NULL, name);
}

static void on_stub_record(void *context, struct record *record)
{
    const struct server *server = context;

    report_add(server->report, record);
}

/* What can fail for a reason other than memory comes first, so that nothing is half applied. */
static bool apply(struct process *process, struct slice bytes, struct fault *fault)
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
    server->max_connections =
        settings.max_connections > 0 ? settings.max_connections : DEFAULT_MAX_CONNECTIONS;
    if (server->max_connections > process->connections_that_fit)
        server->max_connections = process->connections_that_fit;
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
                             : apply(process, buffer_slice(&process->next_settings), &fault);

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
    default:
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

/* Raises the limit on descriptors, and returns how many tunnels fit under it. */
static size_t make_room(void)
{
    struct rlimit limit = {0};

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    if (limit.rlim_cur > INT32_MAX)
        limit.rlim_cur = INT32_MAX;
#ifdef M_TRIM_THRESHOLD
    /* Buffers come and go with every read, and each would otherwise move the end of the heap. */
    (void)mallopt(M_TRIM_THRESHOLD, HEAP_KEPT);
#endif
    if (limit.rlim_cur < (rlim_t)2 * DESCRIPTORS_ASIDE)
        return (size_t)limit.rlim_cur / 4;
    return (size_t)(limit.rlim_cur - DESCRIPTORS_ASIDE) / 2;
}

static struct event_base *new_loop(void)
{
    struct event_config *config = event_config_new();
    struct event_base *base = NULL;

    if (config == NULL)
        return NULL;
    if (event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV) == 0)
        base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

static bool assemble(struct process *process, const struct proxy_setup *setup)
{
    struct server *server = &process->server;
    struct event_base *base = server->base;

    server->tls = tls_context_new();
    server->clients = clients_new();
    server->dialer = dialer_new(base, server->tls);
    server->pipes = pipes_new(base);
    server->questions = questions_new(base, process->outbox, &server->counters);
    server->report = report_new(base, process->outbox, &server->counters, on_record_out, process);
    server->stub =
        stub_new(base, server->report, (struct stub_events){server, judge_name, on_stub_record});
    server->drained = evtimer_new(base, on_drained, process);
    if (server->tls == NULL || server->clients == NULL || server->stub == NULL ||
        server->dialer == NULL || server->pipes == NULL || server->questions == NULL ||
        server->report == NULL || server->drained == NULL)
        return false;
    process->telemetry = telemetry_new(base, &(struct telemetry_setup){
                                                 .policy = setup->policy,
                                                 .run = setup->run,
                                                 .command = setup->command,
                                                 .dialer = server->dialer,
                                                 .counters = &server->counters,
                                                 .on_notice = on_telemetry_notice,
                                                 .context = process,
                                             });
    process->orders = event_new(base, process->socket, EV_READ | EV_PERSIST, on_orders, process);
    return process->telemetry != NULL && process->orders != NULL &&
           event_add(process->orders, NULL) == 0;
}

static bool start_up(struct process *process, struct process_start *start, struct fault *fault)
{
    struct server *server = &process->server;

    if (!confine_detach(start->socket, start->supervisor, fault))
        return false;
    process->connections_that_fit = make_room();
    process->socket = start->socket;
    *server = (struct server){
        .base = new_loop(),
        .standalone = start->setup->standalone,
        .rules = start->setup->policy->network.rules,
        .places = &start->setup->policy->places,
        .secrets = start->secrets,
        .spare_fd = -1,
    };
    if (server->base == NULL)
        return fault_errno(fault, "cannot start the proxy's event loop");
    process->outbox = outbox_new(server->base, start->socket);
    if (process->outbox == NULL || !assemble(process, start->setup))
        return fault_errno(fault, "cannot start the proxy");
    /* A run starts too often for this line; `postern doctor` says it there. */
    if (server->standalone && !confine_can_hide_files())
        report_notice(server->report,
                      "this host has no Landlock, so the proxy process can read what its user can; "
                      "give it a user of its own");
    return confine_restrict(fault) && apply(process, buffer_slice(&start->settings), fault);
}

/* Nothing is taken apart at the end: the command's launcher is waiting, and exiting is quicker. */
_Noreturn void process_main(struct process_start *start)
{
    struct process *process = calloc(1, sizeof(*process));
    AUTO_BUFFER struct buffer packet = {0};
    struct fault fault = {"cannot start the proxy: out of memory"};

    if (process == NULL || !start_up(process, start, &fault)) {
        control_encode(&(struct control){CONTROL_FAILED, 0, slice_of(fault.text)}, &packet);
        (void)message_send(start->socket, buffer_slice(&packet), NULL, 0);
        _exit(EXIT_FAILURE);
    }
    buffer_wipe(&start->settings);
    answer(process, true, "");

    const bool ran = event_base_dispatch(process->server.base) == 0;
    outbox_flush(process->outbox, LAST_WORDS_MS);
    _exit(ran && process->is_stopping ? EXIT_SUCCESS : EXIT_FAILURE);
}
