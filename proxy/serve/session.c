#include "proxy/serve/session.h"

#include <stdlib.h>

#include "proxy/serve/exchange.h"
#include "proxy/serve/farewell.h"
#include "proxy/serve/opening.h"

struct session {
    struct permit *tunnel;
    bool is_secure;
    bool is_resting; /* a request has been served, and no byte of the next has come */
    size_t seen;     /* bytes that have been found not to hold a whole head */
    struct exchange *exchange;
    struct onward onward;
};

static enum via via_of(const struct session *session, const struct http_head *head)
{
    if (session->tunnel != NULL)
        return session->tunnel->via;
    return slice_is(head->method, "CONNECT") ? VIA_CONNECT : VIA_HTTP;
}

static void refuse_head(struct connection *connection, const struct http_head *head,
                        uint16_t status)
{
    const struct session *session = connection->state;
    struct target target;
    struct record record;
    struct fault problem;

    if (session->tunnel != NULL)
        permit_target(session->tunnel, &target);
    fault_format(&problem, 0, "%s%s", head->problem,
                 session->tunnel != NULL ? "; only HTTP/1 can reach an inspected host" : "");
    farewell_note_malformed(connection, via_of(session, head),
                            session->tunnel != NULL ? &target : NULL, problem.text, &record);
    farewell_explain_as(connection, (struct reply){.status = status, .error = "http_request_error"},
                        &record);
}

static void refuse_misdirected(struct connection *connection, const struct http_head *head,
                               const struct target *target)
{
    struct record record;

    record_begin(&record, EVENT_REFUSED, via_of(connection->state, head), target);
    record.reason = REASON_REQUEST;
    (void)slice_copy(slice_of(head->problem), record.detail, sizeof(record.detail));
    permit_sign(&record, connection_client(connection), head->method);
    report_add(connection->server->report, &record);
    farewell_explain(connection, DIALECT_HTTP, &record, DIAL_FAILED);
}

/* False if the connection has left this phase. */
static bool admit(struct connection *connection, const struct http_head *head)
{
    struct credentials shown = {0};

    (void)http_find(head, "Proxy-Authorization", &shown.authorization);

    const enum admission admission = connection_admit(connection, shown);
    if (admission == ADMISSION_UNKNOWN)
        farewell_reply(
            connection, (struct reply){407, "http_request_denied", CLIENTS_CHALLENGE, false},
            "does not know this client. Give the proxy as http://NAME:PASSWORD@HOST:PORT,"
            " or show a client certificate");
    else if (admission == ADMISSION_FULL)
        farewell_reply(connection,
                       (struct reply){.status = 503, .error = "connection_limit_reached"},
                       "has too many connections from this client (max_client_connections)");
    return admission == ADMISSION_GRANTED;
}

static void on_ready(struct connection *connection);

static void on_exchange_done(struct connection *connection, bool keep_alive)
{
    struct session *session = connection->state;

    exchange_free(session->exchange);
    session->exchange = NULL;
    if (!keep_alive || connection->server->counters.draining) {
        farewell_quiet(connection);
        return;
    }
    session->is_resting = true;
    connection_set_deadline(connection, SESSION_REST_MS);
    on_ready(connection);
}

static void forward(struct connection *connection, const struct http_head *head,
                    const struct request_scope *scope)
{
    struct session *session = connection->state;
    const struct exchange_setup setup = {
        .connection = connection,
        .head = {stream_input(connection->stream).at, head->length},
        .scope = scope,
        .via = via_of(session, head),
        .granted = session->tunnel != NULL && session->tunnel->granted,
        .onward = &session->onward,
        .on_done = on_exchange_done,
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
        refuse_head(connection, head, 400);
    } else if (reading == REQUEST_MISDIRECTED) {
        refuse_misdirected(connection, head, &tunnel.target);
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
    else if (parsed != HTTP_INCOMPLETE)
        refuse_head(connection, &head, parsed == HTTP_TOO_LARGE ? 431 : 400);
    else if (status == STREAM_ENDED && session->seen > 0)
        refuse_head(connection, &(struct http_head){.problem = "the head was cut short"}, 400);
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
    onward_watch(&session->onward);
    read_head(connection);
}

void session_time_out(struct connection *connection)
{
    farewell_reply(connection, (struct reply){.status = 408, .error = "http_request_error"},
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
        farewell_quiet(connection);
    else
        session_time_out(connection);
}

static bool review(struct connection *connection)
{
    struct session *session = connection->state;

    if (session->exchange != NULL)
        return exchange_review(session->exchange);
    onward_close(&session->onward);
    return session->tunnel == NULL ||
           permit_holds(session->tunnel, connection->server, connection_client(connection));
}

static struct stream *far_stream(const struct connection *connection)
{
    const struct session *session = connection->state;

    return session->onward.stream;
}

static void release(struct connection *connection)
{
    struct session *session = connection->state;

    exchange_free(session->exchange);
    onward_close(&session->onward);
    free(session->tunnel);
}

void session_begin(struct connection *connection, struct permit *tunnel, bool is_secure)
{
    static const struct phase phase = {.on_ready = on_ready,
                                       .on_deadline = on_deadline,
                                       .review = review,
                                       .is_resting = is_resting,
                                       .far_stream = far_stream,
                                       .release = release};
    struct session *session = connection_enter(connection, &phase, sizeof(*session));

    if (session == NULL) {
        free(tunnel);
        return;
    }
    session->tunnel = tunnel;
    session->is_secure = is_secure;
    /* Clients open spare connections to a host, and a 408 would answer their next request. */
    if (is_secure) {
        session->is_resting = true;
        connection_set_deadline(connection, SESSION_REST_MS);
    }
    on_ready(connection);
}
