#include "proxy/serve/session.h"

#include <stdlib.h>

#include "proxy/serve/closing.h"
#include "proxy/serve/exchange.h"
#include "proxy/serve/multiplex.h"
#include "proxy/serve/opening.h"

struct session {
    struct permit *tunnel;
    bool is_secure;
    bool is_resting; /* a request has been served, and no byte of the next has come */
    size_t seen;     /* bytes that have been found not to hold a whole head */
    struct exchange *exchange;
    struct outbound_pool pool;
};

static enum via via_of(const struct permit *tunnel, const struct http_head *head)
{
    if (tunnel != NULL)
        return tunnel->via;
    return slice_is(head->method, "CONNECT") ? VIA_CONNECT : VIA_HTTP;
}

void session_refuse(struct connection *connection, const struct permit *tunnel,
                    const struct http_head *head, enum bad_request why, struct buffer *reply)
{
    struct target target;
    struct record record;
    struct fault problem;

    if (tunnel != NULL)
        permit_target(tunnel, &target);
    record_begin(&record, EVENT_REFUSED, via_of(tunnel, head), tunnel != NULL ? &target : NULL);
    record.reason = why == BAD_REQUEST_MISDIRECTED ? REASON_REQUEST : REASON_MALFORMED;
    fault_format(&problem, 0, "%s%s", head->problem,
                 tunnel != NULL && why == BAD_REQUEST_NOT_HTTP
                     ? "; only HTTP can reach an inspected host"
                     : "");
    (void)slice_copy(slice_of(problem.text), record.detail, sizeof(record.detail));
    permit_sign(&record, connection_requester(connection),
                why == BAD_REQUEST_MISDIRECTED ? head->method : slice_of(""));
    report_add(connection->worker->report, &record);

    struct reply form = closing_reply_for(&record, DIAL_FAILED);
    if (why == BAD_REQUEST_TOO_LARGE)
        form.status = 431;
    form.without_body = slice_is(head->method, "HEAD");
    closing_format(connection, form, &record, reply);
}

static void refuse(struct connection *connection, const struct http_head *head,
                   enum bad_request why)
{
    const struct session *session = connection->state;
    AUTO_BUFFER struct buffer reply = {0};

    session_refuse(connection, session->tunnel, head, why, &reply);
    closing_send(connection, reply.failed ? slice_of("") : buffer_slice(&reply));
}

/* False if the connection has left this phase. */
static bool admit(struct connection *connection, const struct http_head *head)
{
    struct credentials shown = {0};

    (void)http_find(head, "Proxy-Authorization", &shown.authorization);

    const enum admission admission = connection_admit(connection, shown);
    if (admission == ADMISSION_UNKNOWN)
        closing_reply(
            connection, (struct reply){407, "http_request_denied", CLIENTS_CHALLENGE, false},
            "does not know this client. Give the proxy as http://NAME:PASSWORD@HOST:PORT,"
            " or show a client certificate. After many wrong passwords from one address, a"
            " right one may have to be tried again");
    else if (admission == ADMISSION_FULL)
        closing_reply(connection,
                      (struct reply){.status = 503, .error = "connection_limit_reached"},
                      "has too many connections from this client (max_client_connections)");
    return admission == ADMISSION_GRANTED;
}

static void on_ready(struct connection *connection);

static void on_exchange_end(void *context, enum exchange_end end, struct slice reply)
{
    struct connection *connection = context;
    struct session *session = connection->state;

    exchange_free(session->exchange);
    session->exchange = NULL;
    if (end == EXCHANGE_CUT) {
        connection_cut(connection);
    } else if (end == EXCHANGE_FAILED) {
        closing_send(connection, reply);
    } else if (end == EXCHANGE_DONE_LAST || connection->worker->counters->draining) {
        closing_begin(connection);
    } else {
        session->is_resting = true;
        connection_set_deadline(connection, SESSION_REST_MS);
        on_ready(connection);
    }
}

static void forward(struct connection *connection, const struct http_head *head,
                    const struct request_scope *scope)
{
    struct session *session = connection->state;
    const struct exchange_setup setup = {
        .pool = &session->pool,
        .client = {.http1 = connection->stream},
        .head = {stream_input(connection->stream).at, head->length},
        .scope = scope,
        .via = via_of(session->tunnel, head),
        .granted = session->tunnel != NULL && session->tunnel->granted,
        .on_end = on_exchange_end,
        .context = connection,
    };

    connection_set_deadline(connection, 0);
    session->seen = 0;
    session->exchange = exchange_new(&setup);
    stream_consume(connection->stream, head->length);
    if (session->exchange == NULL)
        connection_cut(connection);
    else
        exchange_pump(session->exchange);
}

static void serve(struct connection *connection, struct http_head *head)
{
    const struct session *session = connection->state;
    struct request_scope tunnel = {.is_secure = session->is_secure};
    const struct request_scope *scope = session->tunnel != NULL ? &tunnel : NULL;
    AUTO_BUFFER struct buffer proxies = {0};
    struct request request;

    if (scope != NULL)
        permit_target(session->tunnel, &tunnel.target);
    else if (!admit(connection, head))
        return;

    const enum request_reading reading = request_read(&request, head, scope);
    if (reading == REQUEST_MALFORMED) {
        refuse(connection, head, BAD_REQUEST_MALFORMED);
    } else if (reading == REQUEST_MISDIRECTED) {
        refuse(connection, head, BAD_REQUEST_MISDIRECTED);
    } else if (request.is_connect) {
        http_join(head, "Via", &proxies);
        stream_consume(connection->stream, head->length);
        opening_begin(connection, &request.target, VIA_CONNECT, buffer_slice(&proxies));
    } else {
        forward(connection, head, scope);
    }
}

/* Blank lines may follow a body. They begin no request, and hold back no deadline. */
static struct slice skip_blank_lines(struct stream *stream)
{
    while (slice_starts(stream_input(stream), "\r") || slice_starts(stream_input(stream), "\n"))
        stream_consume(stream, 1);
    return stream_input(stream);
}

/* Without TLS a client that knows its host to speak HTTP/2, as gRPC's do, simply begins. */
static bool begins_plain_http2(const struct connection *connection)
{
    const struct session *session = connection->state;

    return session->tunnel != NULL && !session->is_secure &&
           slice_starts(stream_input(connection->stream), HTTP2_PREFACE_LINE);
}

static void switch_to_http2(struct connection *connection)
{
    struct session *session = connection->state;
    struct permit *tunnel = session->tunnel;

    session->tunnel = NULL;
    multiplex_begin(connection, tunnel, false);
}

static void read_head(struct connection *connection)
{
    struct session *session = connection->state;
    enum stream_status status = stream_flushed(connection->stream);
    enum http_parse parsed = HTTP_INCOMPLETE;
    HTTP_HEAD(head);

    while (status == STREAM_OK) {
        const struct slice input = skip_blank_lines(connection->stream);
        if (input.length > 0 && session->is_resting) {
            session->is_resting = false;
            connection_set_deadline(connection, CONNECTION_HEAD_MS);
        }
        if (http_worth_parsing(input, session->seen) &&
            (parsed = http_parse_request(&head, input)) != HTTP_INCOMPLETE)
            break;
        session->seen = input.length;
        status = stream_fill(connection->stream);
    }
    if (parsed == HTTP_COMPLETE)
        serve(connection, &head);
    else if (parsed == HTTP_MALFORMED && begins_plain_http2(connection))
        switch_to_http2(connection);
    else if (parsed != HTTP_INCOMPLETE)
        refuse(connection, &head,
               parsed == HTTP_TOO_LARGE ? BAD_REQUEST_TOO_LARGE : BAD_REQUEST_NOT_HTTP);
    else if (status == STREAM_ENDED && session->seen > 0)
        refuse(connection, &(struct http_head){.problem = "the head was cut short"},
               BAD_REQUEST_NOT_HTTP);
    else if (status != STREAM_AGAIN)
        connection_close(connection);
}

static void on_ready(struct connection *connection)
{
    struct session *session = connection->state;

    if (session->exchange != NULL) {
        exchange_pump(session->exchange);
        return;
    }
    outbound_pool_watch(&session->pool);
    read_head(connection);
}

void session_time_out(struct connection *connection)
{
    closing_reply(connection, (struct reply){.status = 408, .error = "http_request_error"},
                  "got no whole request in time");
}

static bool is_resting(const struct connection *connection)
{
    const struct session *session = connection->state;

    return session->is_resting && stream_flushed(connection->stream) == STREAM_OK;
}

static void on_deadline(struct connection *connection)
{
    const struct session *session = connection->state;

    if (session->is_resting)
        closing_begin(connection);
    else
        session_time_out(connection);
}

static bool record_open(struct connection *connection)
{
    const struct session *session = connection->state;

    return exchange_record_open(session->exchange);
}

static bool review(struct connection *connection)
{
    struct session *session = connection->state;

    outbound_pool_retire(&session->pool);
    if (session->exchange != NULL)
        return exchange_review(session->exchange);
    return session->tunnel == NULL ||
           permit_holds(session->tunnel, connection->worker, connection_requester(connection));
}

static struct stream *far_stream(const struct connection *connection)
{
    const struct session *session = connection->state;

    return outbound_pool_stream(&session->pool);
}

static void release(struct connection *connection)
{
    struct session *session = connection->state;

    exchange_free(session->exchange);
    outbound_pool_close(&session->pool);
    free(session->tunnel);
}

void session_begin(struct connection *connection, struct permit *tunnel, bool is_secure)
{
    static const struct phase phase = {.on_ready = on_ready,
                                       .on_deadline = on_deadline,
                                       .review = review,
                                       .record_open = record_open,
                                       .is_resting = is_resting,
                                       .far_stream = far_stream,
                                       .release = release};
    struct session *session = connection_enter(connection, &phase, sizeof(*session));

    if (session == NULL) {
        free(tunnel);
        return;
    }
    session->pool.connection = connection;
    session->tunnel = tunnel;
    session->is_secure = is_secure;
    /* Clients open spare connections to a host, and a 408 would answer their next request. */
    if (is_secure) {
        session->is_resting = true;
        connection_set_deadline(connection, SESSION_REST_MS);
    }
    on_ready(connection);
}
