#include "proxy/http2/transport.h"

#include <stdlib.h>

#include "policy/base/loop.h"

struct transport {
    struct http2 *http2;
    struct stream *stream;
    stream_handler *handler;
    void *context;
    struct event *next_turn;
    bool is_woken;
};

/* A timer, unlike an event that is made active, lets the loop poll the other sockets first. */
static void wake(void *context)
{
    struct transport *transport = context;

    if (!transport->is_woken && !loop_timer(transport->next_turn, 0))
        event_active(transport->next_turn, EV_TIMEOUT, 0);
    transport->is_woken = true;
}

/* Reading goes on while writing is blocked: the windows bound what can arrive. */
static void read_some(struct transport *transport)
{
    struct stream *stream = transport->stream;
    enum stream_status status = STREAM_OK;

    while (status == STREAM_OK && !http2_is_over(transport->http2)) {
        http2_receive(transport->http2, stream_input(stream));
        stream_consume(stream, SIZE_MAX);
        status = stream_fill(stream);
    }
    if (status == STREAM_ENDED || status == STREAM_FAILED)
        http2_lose(transport->http2, stream_problem(stream));
}

static void write_some(struct transport *transport)
{
    struct stream *stream = transport->stream;
    AUTO_WIPE struct buffer out = {0};

    if (stream_flushed(stream) == STREAM_OK) {
        const bool has_more = http2_produce(transport->http2, &out);
        if (out.length > 0)
            (void)stream_send(stream, buffer_slice(&out));
        if (has_more && stream_flushed(stream) == STREAM_OK)
            wake(transport);
    }
    if (stream_flushed(stream) == STREAM_FAILED)
        http2_lose(transport->http2, stream_problem(stream));
}

static void take_turn(void *context)
{
    struct transport *transport = context;

    http2_begin_turn(transport->http2);
    read_some(transport);
    write_some(transport);

    const int64_t next_ms = http2_end_lingering(transport->http2);
    if (next_ms > 0 && !transport->is_woken)
        (void)loop_timer(transport->next_turn, next_ms);
    transport->handler(transport->context);
}

static void on_next_turn(evutil_socket_t fd, short what, void *context)
{
    struct transport *transport = context;

    (void)fd;
    (void)what;
    transport->is_woken = false;
    take_turn(transport);
}

struct transport *transport_new(struct event_base *base, struct stream *stream,
                                enum http2_role role, stream_handler *handler, void *context)
{
    struct transport *transport = malloc(sizeof(*transport));

    if (transport == NULL)
        return NULL;
    *transport = (struct transport){
        .http2 = http2_new(role, wake, transport),
        .stream = stream,
        .handler = handler,
        .context = context,
        .next_turn = evtimer_new(base, on_next_turn, transport),
    };
    if (transport->http2 == NULL || transport->next_turn == NULL) {
        transport_free(transport);
        return NULL;
    }
    stream_own(stream, take_turn, transport);
    wake(transport);
    return transport;
}

struct http2 *transport_http2(const struct transport *transport)
{
    return transport->http2;
}

void transport_free(struct transport *transport)
{
    if (transport == NULL)
        return;
    stream_own(transport->stream, transport->handler, transport->context);
    http2_free(transport->http2);
    loop_drop(&transport->next_turn);
    free(transport);
}
