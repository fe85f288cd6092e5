/*
 * One HTTP/2 connection, as server or as client, on top of nghttp2. It takes bytes and gives bytes,
 * and touches no socket: see transport.h for that.
 *
 * Each stream is read and written much like a `struct stream`. Heads and trailers are the text of
 * HTTP/1 (see fields.h), and bodies are bare bytes. No call here calls back into the owner, except
 * to ask for another turn.
 */
#pragma once

#include "proxy/net/stream.h"

enum {
    HTTP2_STREAMS_MAX = 100,
    HTTP2_CONTINUATIONS_MAX = 8, /* frames that go on with one header block */

    /* Streams that a client resets or botches: so many at once, and then so many a second. */
    HTTP2_RESETS_MAX = 500,
    HTTP2_RESETS_A_SECOND = 30,

    /* A stream's window grows while its reader keeps up. All share one allowance for that. */
    HTTP2_WINDOW_FIRST = 65535,
    HTTP2_WINDOW_MAX = 4 * 1024 * 1024,
    HTTP2_WINDOW_GROWTH_MAX = 8 * 1024 * 1024,

    HTTP2_LINGER_MS = 2000, /* for a client to stop an upload that has been answered */

    HTTP2_TURN_BYTES = 64 * 1024,       /* what a connection sends, or a stream gives, in a turn */
    HTTP2_MEMORY_MAX = 8 * 1024 * 1024, /* that nghttp2 may hold for one connection */
};

/* How a client that speaks HTTP/2 begins. */
#define HTTP2_PREFACE_LINE "PRI * HTTP/2.0\r\n"

enum http2_role {
    HTTP2_SERVER,
    HTTP2_CLIENT,
};

struct http2;
struct http2_stream;

/* `wake` asks for a turn soon: calls of the next three, and then a look at each stream. */
struct http2 *http2_new(enum http2_role role, void (*wake)(void *context), void *context);

/* Lets each stream give another turn's worth of input. */
void http2_begin_turn(struct http2 *http2);

void http2_receive(struct http2 *http2, struct slice bytes);

/* Appends a turn's worth of bytes to send. True if there may be more. */
bool http2_produce(struct http2 *http2, struct buffer *out);

/* Resets the streams whose HTTP2_LINGER_MS are over. Returns the time to the next, or 0. */
int64_t http2_end_lingering(struct http2 *http2);

/* What carried it has ended. `problem` must outlive the connection. */
void http2_lose(struct http2 *http2, const char *problem);

/* Sends GOAWAY. The streams that have begun go on. */
void http2_wind_down(struct http2 *http2);

/* Whether it has no stream. */
bool http2_is_idle(const struct http2 *http2);

/* Whether nothing more will be sent or received. */
bool http2_is_over(const struct http2 *http2);

/* Gives, once, the latest way in which the peer broke the protocol or a limit. Or NULL. */
const char *http2_take_offence(struct http2 *http2);

/* Frees its streams too, released or not. */
void http2_free(struct http2 *http2);

/* For a server: the next new request, whose head is its first input. Or NULL. */
struct http2_stream *http2_accept(struct http2 *http2);

/* For a client: whether http2_open is of any use. */
bool http2_takes_requests(const struct http2 *http2);

/* For a client: a stream that begins with http2_send_head. NULL when out of memory. */
struct http2_stream *http2_open(struct http2 *http2, bool is_secure, bool wants_trailers);

/* Whole heads first, and then the body a piece at a time. Valid until the next consume. */
struct slice http2_input(const struct http2_stream *stream);
void http2_consume(struct http2_stream *stream, size_t count);

/* STREAM_OK while there is input. An end or a failure is told only after all of that. */
enum stream_status http2_fill(struct http2_stream *stream);

/* After STREAM_ENDED: whole lines, or nothing. */
struct slice http2_trailers(const struct http2_stream *stream);

/* The next three queue what they are given. A failure shows in http2_flushed. */
void http2_send_interim(struct http2_stream *stream, struct slice head);
void http2_send_head(struct http2_stream *stream, struct slice head);
void http2_send(struct http2_stream *stream, struct slice bytes);

/* Ends the message, with these lines as its trailers. */
void http2_finish(struct http2_stream *stream, struct slice trailers);

/* STREAM_AGAIN while it should be given no more: the back-pressure. */
enum stream_status http2_flushed(const struct http2_stream *stream);

/* Has the connection's owner look at all of its streams again. */
void http2_wake(struct http2_stream *stream);

/* Why a stream failed. */
enum http2_failure {
    HTTP2_LOST,        /* with its connection, or over a fault in what the peer sent */
    HTTP2_RESET,       /* by the peer */
    HTTP2_REFUSED,     /* by the peer, which has not acted on it */
    HTTP2_NEEDS_HTTP1, /* the same, and the peer wants it over HTTP/1.1 */
};

enum http2_failure http2_failure(const struct http2_stream *stream);
const char *http2_problem(const struct http2_stream *stream);

/* Makes a later reset of `stream` carry the code with which the peer reset `source`. */
void http2_copy_reset(struct http2_stream *stream, const struct http2_stream *source);

/* Resets it now, dropping what is queued. */
void http2_abort(struct http2_stream *stream);

/*
 * Gives it up. A server's stream still sends what is queued, and is then reset unless it was
 * finished. A client's is cancelled unless it is complete. Accepts NULL.
 */
void http2_release(struct http2_stream *stream);
