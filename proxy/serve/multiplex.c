/*
 * Whatever happens on the client's connection or on a host's, every stream is looked at. There are
 * at most HTTP2_STREAMS_MAX, and one with nothing to do costs no system call.
 */
#include "proxy/serve/multiplex.h"

#include <stdlib.h>

#include "proxy/serve/closing.h"
#include "proxy/serve/exchange.h"
#include "proxy/serve/session.h"

/* One request of the client's. Without an exchange, it waits for its refusal to be logged. */
struct call {
    struct multiplex *multiplex;
    TAILQ_ENTRY(call) link;
    struct http2_stream *stream;
    struct exchange *exchange;
    struct report_wait logging;
    struct buffer reply;
    bool is_grpc;
};

struct multiplex {
    struct permit *tunnel;
    bool is_secure;
    struct transport *transport;
    TAILQ_HEAD(, call) calls;
    struct outbound_pool pool;
    bool is_resting; /* there is no call, and the deadline runs */
    bool is_winding_down;
};

static void call_free(struct call *call)
{
    TAILQ_REMOVE(&call->multiplex->calls, call, link);
    exchange_free(call->exchange);
    report_cancel(&call->logging);
    buffer_free(&call->reply);
    http2_release(call->stream);
    free(call);
}

/* Without a reply, releasing the stream resets it. */
static void on_logged(void *context)
{
    struct call *call = context;
    const struct slice reply = buffer_slice(&call->reply);
    AUTO_BUFFER struct buffer grpc = {0};
    HTTP_HEAD(head);

    if (!call->reply.failed && http_parse_response(&head, reply) == HTTP_COMPLETE) {
        if (call->is_grpc)
            reply_format_grpc(head.status, head.phrase, &grpc);
        if (call->is_grpc && !grpc.failed) {
            http2_send_head(call->stream, buffer_slice(&grpc));
        } else {
            http2_send_head(call->stream, (struct slice){reply.at, head.length});
            http2_send(call->stream, slice_skip(reply, head.length));
        }
        http2_finish(call->stream, slice_of(""));
    }
    call_free(call);
}

static void reply_once_logged(struct call *call)
{
    const struct worker *worker = call->multiplex->pool.connection->worker;

    call->logging = (struct report_wait){.on_logged = on_logged, .context = call};
    if (!report_await(worker->report, worker->base, &call->logging))
        on_logged(call);
}

static void on_exchange_end(void *context, enum exchange_end end, struct slice reply)
{
    struct call *call = context;

    if (end != EXCHANGE_FAILED) {
        call_free(call);
        return;
    }
    exchange_free(call->exchange);
    call->exchange = NULL;
    buffer_add(&call->reply, reply);
    reply_once_logged(call);
}

static void refuse(struct call *call, const struct http_head *head, enum bad_request why)
{
    const struct multiplex *multiplex = call->multiplex;

    session_refuse(multiplex->pool.connection, multiplex->tunnel, head, why, &call->reply);
    reply_once_logged(call);
}

static void forward(struct call *call, const struct request_scope *scope)
{
    struct multiplex *multiplex = call->multiplex;
    const struct exchange_setup setup = {
        .pool = &multiplex->pool,
        .client = {.http2 = call->stream},
        .head = http2_input(call->stream),
        .scope = scope,
        .via = multiplex->tunnel->via,
        .granted = multiplex->tunnel->granted,
        .on_end = on_exchange_end,
        .context = call,
    };

    call->exchange = exchange_new(&setup);
    http2_consume(call->stream, setup.head.length);
    if (call->exchange == NULL)
        call_free(call);
}

/* The head is read as an HTTP/1 client's is, so its authority has to be the tunnel's host. */
static void serve(struct call *call)
{
    struct request_scope scope = {.is_secure = call->multiplex->is_secure};
    struct request request;
    struct slice type;
    HTTP_HEAD(head);
    const enum http_parse parsed = http_parse_request(&head, http2_input(call->stream));

    if (parsed != HTTP_COMPLETE) {
        refuse(call, &head,
               parsed == HTTP_TOO_LARGE ? BAD_REQUEST_TOO_LARGE : BAD_REQUEST_MALFORMED);
        return;
    }
    call->is_grpc = http_find(&head, "Content-Type", &type) == 1 && reply_is_for_grpc(type);
    permit_target(call->multiplex->tunnel, &scope.target);

    const enum request_reading reading = request_read(&request, &head, &scope);
    if (reading == REQUEST_SOUND)
        forward(call, &scope);
    else
        refuse(call, &head,
               reading == REQUEST_MISDIRECTED ? BAD_REQUEST_MISDIRECTED : BAD_REQUEST_MALFORMED);
}

static void accept_calls(struct multiplex *multiplex)
{
    for (struct http2_stream *stream;
         (stream = http2_accept(transport_http2(multiplex->transport))) != NULL;) {
        struct call *call = malloc(sizeof(*call));

        if (call == NULL) {
            http2_release(stream);
            continue;
        }
        *call = (struct call){.multiplex = multiplex, .stream = stream};
        TAILQ_INSERT_TAIL(&multiplex->calls, call, link);
        multiplex->is_resting = false;
        serve(call);
    }
}

static void pump_calls(struct multiplex *multiplex)
{
    for (struct call *each = TAILQ_FIRST(&multiplex->calls), *next; each != NULL; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->exchange != NULL)
            exchange_pump(each->exchange);
        else if (http2_flushed(each->stream) == STREAM_FAILED)
            call_free(each);
    }
}

static void report_offence(struct connection *connection, struct multiplex *multiplex)
{
    const char *offence = http2_take_offence(transport_http2(multiplex->transport));
    struct target target;
    struct record record;

    if (offence == NULL)
        return;
    permit_target(multiplex->tunnel, &target);
    closing_record_malformed(connection, multiplex->tunnel->via, &target, offence, &record);
}

static void wind_down(struct multiplex *multiplex)
{
    multiplex->is_winding_down = true;
    http2_wind_down(transport_http2(multiplex->transport));
}

static void on_ready(struct connection *connection)
{
    struct multiplex *multiplex = connection->state;

    report_offence(connection, multiplex);
    if (http2_is_over(transport_http2(multiplex->transport))) {
        closing_begin(connection);
        return;
    }
    if (connection->worker->counters->draining)
        wind_down(multiplex);
    outbound_pool_watch(&multiplex->pool);
    accept_calls(multiplex);
    pump_calls(multiplex);
    if (!TAILQ_EMPTY(&multiplex->calls)) {
        connection_set_deadline(connection, 0);
    } else if (!multiplex->is_resting) {
        multiplex->is_resting = true;
        connection_set_deadline(connection, SESSION_REST_MS);
    }
}

/* The ends of responses may still be on their way to a client that reads slowly. */
static void on_deadline(struct connection *connection)
{
    struct multiplex *multiplex = connection->state;

    if (multiplex->is_winding_down) {
        connection_cut(connection);
        return;
    }
    wind_down(multiplex);
    connection_set_deadline(connection, CLOSING_FLUSH_MS);
}

static bool is_resting(const struct connection *connection)
{
    const struct multiplex *multiplex = connection->state;

    return http2_is_idle(transport_http2(multiplex->transport)) &&
           stream_flushed(connection->stream) == STREAM_OK;
}

static bool record_open(struct connection *connection)
{
    const struct multiplex *multiplex = connection->state;
    bool is_to_come = false;

    for (struct call *each = TAILQ_FIRST(&multiplex->calls); each != NULL;
         each = TAILQ_NEXT(each, link))
        is_to_come |= exchange_record_open(each->exchange);
    return is_to_come;
}

/* A request that the new rules refuse loses its stream, and the others go on. */
static bool review(struct connection *connection)
{
    struct multiplex *multiplex = connection->state;

    if (!permit_holds(multiplex->tunnel, connection->worker, connection_requester(connection)))
        return false;
    outbound_pool_retire(&multiplex->pool);
    for (struct call *each = TAILQ_FIRST(&multiplex->calls), *next; each != NULL; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->exchange != NULL && !exchange_review(each->exchange)) {
            http2_abort(each->stream);
            call_free(each);
        }
    }
    return true;
}

static struct stream *far_stream(const struct connection *connection)
{
    const struct multiplex *multiplex = connection->state;

    return outbound_pool_stream(&multiplex->pool);
}

static void release(struct connection *connection)
{
    struct multiplex *multiplex = connection->state;

    for (struct call *each = TAILQ_FIRST(&multiplex->calls), *next; each != NULL; each = next) {
        next = TAILQ_NEXT(each, link);
        call_free(each);
    }
    outbound_pool_close(&multiplex->pool);
    transport_free(multiplex->transport);
    free(multiplex->tunnel);
}

void multiplex_begin(struct connection *connection, struct permit *tunnel, bool is_secure)
{
    static const struct phase phase = {.on_ready = on_ready,
                                       .on_deadline = on_deadline,
                                       .review = review,
                                       .record_open = record_open,
                                       .is_resting = is_resting,
                                       .far_stream = far_stream,
                                       .release = release};
    struct multiplex *multiplex = connection_enter(connection, &phase, sizeof(*multiplex));

    if (multiplex == NULL) {
        free(tunnel);
        return;
    }
    multiplex->tunnel = tunnel;
    multiplex->is_secure = is_secure;
    multiplex->pool.connection = connection;
    TAILQ_INIT(&multiplex->calls);
    multiplex->transport = transport_new(connection->worker->base, connection->stream, HTTP2_SERVER,
                                         connection_on_ready, connection);
    if (multiplex->transport == NULL)
        connection_cut(connection);
}
