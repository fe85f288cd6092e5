#include "proxy/telemetry/monitor.h"

#include <errno.h>
#include <stdlib.h>

#include "logs/export/prometheus.h"
#include "policy/base/arrivals.h"
#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/loop.h"
#include "policy/base/storage.h"
#include "proxy/http/head.h"

enum {
    VISITORS_MAX = 32, /* one more, and the one that came first is dropped */
    TIMEOUT_MS = 5000,
};

struct visitor {
    const struct monitor *monitor;
    struct stream *stream; /* NULL while the seat is free */
    struct event *deadline;
    uint64_t ticket; /* the order of arrival */
    bool answered;
};

struct monitor {
    struct event_base *base;
    const struct counters *counters;
    const struct exporter_counts *exported;
    int listener;
    struct arrivals arrivals;
    uint64_t tickets;
    struct visitor visitors[VISITORS_MAX];
};

/* No label holds a host: a client could then make series without end. */
static void add_metrics(const struct monitor *monitor, struct buffer *out)
{
    const struct counters *seen = monitor->counters;
    const struct exporter_counts *exported = monitor->exported;
    struct sample refusals = {"refusals_total", "Refused requests, by reason.", 0, "reason", NULL};
    uint64_t refused = 0;

    for (size_t reason = 0; reason < REASON_KINDS; reason++) {
        refusals.label_value = record_reason_name((enum reason)reason);
        refusals.value = seen->refused[reason];
        prometheus_add(&refusals, out);
        refusals.help = NULL;
        refused += refusals.value;
    }

    const struct sample labelled[] = {
        {"build_info", "The version of postern.", 1, "version", PACKAGE_VERSION},
        {"requests_total", "Requests, by what became of them.", seen->allowed, "event", "allowed"},
        {"requests_total", NULL, seen->learned, "event", "learned"},
        {"requests_total", NULL, refused, "event", "refused"},
        {"requests_total", NULL, seen->failed, "event", "failed"},
        {"relayed_bytes_total", "Bytes to and from hosts.", seen->bytes_sent, "direction", "sent"},
        {"relayed_bytes_total", NULL, seen->bytes_received, "direction", "received"},
        {"reloads_total", "Reloads of the policy.", seen->reloads, "result", "ok"},
        {"reloads_total", NULL, seen->reloads_failed, "result", "failed"},
    };
    const struct {
        const char *name, *help;
        uint64_t value;
    } plain[] = {
        {"connections_total", "Connections accepted from clients.", seen->accepted},
        {"connections_open", "Connections from clients that are open now.", seen->open},
        {"connections_turned_away_total", "Connections over a limit.", seen->turned_away},
        {"unauthenticated_total", "Clients that were not let in.", seen->unauthenticated},
        {"questions_waiting", "Hosts that wait for a person's answer.", seen->questions_waiting},
        {"draining", "1 once the proxy has been told to stop.", seen->draining},
        {"log_dropped_total", "Records that the proxy dropped, as the log fell behind.",
         seen->records_dropped},
        {"telemetry_sent_total", "Records that the collector accepted.", exported->sent},
        {"telemetry_dropped_total", "Records that the collector never got.", exported->dropped},
        {"telemetry_queued", "Records that wait for the collector.", exported->queued},
    };

    for (size_t i = 0; i < COUNT_OF(labelled); i++)
        prometheus_add(&labelled[i], out);
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        prometheus_add(&(struct sample){plain[i].name, plain[i].help, plain[i].value, NULL, NULL},
                       out);
}

/* Returns the status. `page` is left empty where the status says it all. */
static const char *route(const struct monitor *monitor, const struct http_head *head,
                         struct buffer *page)
{
    struct slice query = head->target;
    struct slice path;

    (void)slice_cut(&query, '?', &path);
    if (!slice_is(head->method, "GET") && !slice_is(head->method, "HEAD"))
        return "405 Method Not Allowed";
    if (slice_is(path, "/metrics")) {
        add_metrics(monitor, page);
        return "200 OK";
    }
    if (!slice_is(path, "/healthz")) {
        buffer_add_text(page, "postern serves /metrics and /healthz here\n");
        return "404 Not Found";
    }
    buffer_add_text(page, monitor->counters->draining ? "draining\n" : "ok\n");
    return monitor->counters->draining ? "503 Service Unavailable" : "200 OK";
}

static void answer(struct visitor *visitor)
{
    AUTO_BUFFER struct buffer page = {0};
    AUTO_BUFFER struct buffer reply = {0};
    const char *status = "400 Bad Request";
    HTTP_HEAD(head);

    const enum http_parse parse = http_parse_request(&head, stream_input(visitor->stream));
    if (parse == HTTP_INCOMPLETE)
        return;
    if (parse == HTTP_COMPLETE)
        status = route(visitor->monitor, &head, &page);
    else if (parse == HTTP_TOO_LARGE)
        status = "431 Request Header Fields Too Large";

    buffer_printf(&reply,
                  "HTTP/1.1 %s\r\nContent-Type: " PROMETHEUS_CONTENT_TYPE "\r\n"
                  "Content-Length: %zu\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
                  status, page.length);
    if (parse != HTTP_COMPLETE || !slice_is(head.method, "HEAD"))
        buffer_add(&reply, buffer_slice(&page));
    if (!page.failed && !reply.failed)
        (void)stream_send(visitor->stream, buffer_slice(&reply)); /* reading sees a failure */
    stream_finish(visitor->stream);
    visitor->answered = true;
}

static void dismiss(struct visitor *visitor)
{
    stream_free(visitor->stream);
    loop_drop(&visitor->deadline);
    *visitor = (struct visitor){0};
}

/* A visitor that goes on sending after its answer is left to the deadline. */
static void on_visitor(void *context)
{
    struct visitor *visitor = context;
    enum stream_status status = STREAM_OK;

    while (status == STREAM_OK &&
           (!visitor->answered || stream_input(visitor->stream).length <= HTTP_HEAD_MAX)) {
        const size_t seen = stream_input(visitor->stream).length;
        status = stream_fill(visitor->stream);
        if (status == STREAM_OK && !visitor->answered &&
            http_worth_parsing(stream_input(visitor->stream), seen))
            answer(visitor);
    }
    if (status == STREAM_FAILED ||
        (status == STREAM_ENDED && stream_flushed(visitor->stream) != STREAM_AGAIN))
        dismiss(visitor);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    dismiss(context);
}

/* Idle visitors give way, so that they cannot make a health check fail. */
static void seat(struct monitor *monitor, int fd)
{
    struct visitor *visitor = monitor->visitors;

    for (size_t i = 1; i < VISITORS_MAX; i++)
        if (monitor->visitors[i].ticket < visitor->ticket)
            visitor = &monitor->visitors[i];
    dismiss(visitor);
    *visitor = (struct visitor){
        .monitor = monitor,
        .stream = stream_new(monitor->base, fd),
        .deadline = evtimer_new(monitor->base, on_deadline, visitor),
        .ticket = ++monitor->tickets,
    };
    if (visitor->stream == NULL || visitor->deadline == NULL) {
        dismiss(visitor);
        return;
    }
    (void)loop_timer(visitor->deadline, clock_limit("PROXY", TIMEOUT_MS));
    stream_own(visitor->stream, on_visitor, visitor);
    on_visitor(visitor);
}

static void on_arrival(evutil_socket_t listener, short what, void *context)
{
    struct monitor *monitor = context;
    const int fd = fd_accept(listener, NULL, NULL);

    (void)what;
    if (fd >= 0)
        seat(monitor, fd);
    else
        arrivals_note_failure(&monitor->arrivals, errno);
}

struct monitor *monitor_new(struct event_base *base, int listener, const struct counters *counters,
                            const struct exporter_counts *exported)
{
    struct monitor *monitor = calloc(1, sizeof(*monitor));

    if (monitor == NULL) {
        storage_close(&listener);
        return NULL;
    }
    *monitor = (struct monitor){
        .base = base,
        .counters = counters,
        .exported = exported,
        .listener = listener,
    };
    if (evutil_make_socket_nonblocking(listener) == 0 &&
        arrivals_watch(&monitor->arrivals, base, listener, on_arrival, monitor))
        return monitor;
    monitor_free(monitor);
    return NULL;
}

void monitor_free(struct monitor *monitor)
{
    if (monitor == NULL)
        return;
    for (size_t i = 0; i < VISITORS_MAX; i++)
        dismiss(&monitor->visitors[i]);
    arrivals_stop(&monitor->arrivals);
    storage_close(&monitor->listener);
    free(monitor);
}
