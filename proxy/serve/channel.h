/*
 * One side of an exchange: a whole HTTP/1 connection, or one stream of an HTTP/2 connection. Each
 * call does what the call of the same name does in stream.h or http2.h.
 */
#pragma once

#include "proxy/http2/http2.h"

/* Exactly one is set. It owns neither. */
struct channel {
    struct stream *http1;
    struct http2_stream *http2;
};

static inline struct slice channel_input(struct channel channel)
{
    return channel.http2 != NULL ? http2_input(channel.http2) : stream_input(channel.http1);
}

static inline void channel_consume(struct channel channel, size_t count)
{
    if (channel.http2 != NULL)
        http2_consume(channel.http2, count);
    else
        stream_consume(channel.http1, count);
}

static inline enum stream_status channel_fill(struct channel channel)
{
    return channel.http2 != NULL ? http2_fill(channel.http2) : stream_fill(channel.http1);
}

static inline enum stream_status channel_flushed(struct channel channel)
{
    return channel.http2 != NULL ? http2_flushed(channel.http2) : stream_flushed(channel.http1);
}

static inline bool channel_send(struct channel channel, struct slice bytes)
{
    if (channel.http2 == NULL)
        return stream_send(channel.http1, bytes);
    http2_send(channel.http2, bytes);
    return http2_flushed(channel.http2) != STREAM_FAILED;
}

static inline void channel_send_interim(struct channel channel, struct slice head)
{
    if (channel.http2 != NULL)
        http2_send_interim(channel.http2, head);
    else
        (void)stream_send(channel.http1, head);
}

static inline void channel_abort(struct channel channel)
{
    if (channel.http2 != NULL)
        http2_abort(channel.http2);
    else
        stream_abort(channel.http1);
}

static inline const char *channel_problem(struct channel channel)
{
    return channel.http2 != NULL ? http2_problem(channel.http2) : stream_problem(channel.http1);
}
