/*
 * A connection that never blocks, plain or under one or two layers of TLS.
 *
 * Its owner has one handler, which does all that it can and returns. The handler runs again once a
 * read that said STREAM_AGAIN may get further, once a backlog has drained, or after a failure. It
 * may also run for no reason, and it never runs from inside one of these calls.
 */
#pragma once

#include <event2/event.h>

#include "proxy/tls/tls.h"

enum {
    STREAM_READ_MAX = 64 * 1024,         /* what one stream_fill adds */
    STREAM_BACKLOG_MAX = 4 * 1024 * 1024 /* past this, sending fails */
};

enum stream_status {
    STREAM_FAILED,
    STREAM_AGAIN,
    STREAM_ENDED, /* the peer has no more to send */
    STREAM_OK,
};

struct stream;

typedef void stream_handler(void *context);

/* Takes a connected, non-blocking socket, and closes it on failure. */
struct stream *stream_new(struct event_base *base, int fd);

/* Names the new owner. */
void stream_own(struct stream *stream, stream_handler *handler, void *context);

/*
 * Reads more bytes onto the end of stream_input. The caller bounds how much it leaves there.
 * It reads once in each round of the loop, which is what bounds a connection's turn.
 */
enum stream_status stream_fill(struct stream *stream);

/* Ends a turn with work left: the handler runs again once every other stream has had its own. */
void stream_yield(struct stream *stream);

/* What has been read and not consumed. Valid until the next fill. */
struct slice stream_input(const struct stream *stream);
void stream_consume(struct stream *stream, size_t count);

/* Writes what it can and queues the rest. False once the stream has failed. */
bool stream_send(struct stream *stream, struct slice bytes);

/* STREAM_OK with nothing queued, STREAM_AGAIN while there is a backlog: the back-pressure. */
enum stream_status stream_flushed(const struct stream *stream);

/* Sends the end of the stream, after any backlog. Reading goes on. */
void stream_finish(struct stream *stream);

/* What a new TLS session on a flushed stream runs over. It takes the unconsumed input. */
struct tls_carrier stream_carrier(struct stream *stream);

/* Puts that session on top, and owns it whatever the result. False for NULL. */
bool stream_secure(struct stream *stream, struct tls *tls);

/* Call until it is not STREAM_AGAIN. */
enum stream_status stream_handshake(struct stream *stream);

/* The top layer, or NULL. */
struct tls *stream_tls(const struct stream *stream);

/* The layer next to the socket, or NULL. */
struct tls *stream_lowest_tls(const struct stream *stream);

/* Why it failed, in a few words. */
const char *stream_problem(const struct stream *stream);

/* For the relay, which moves the bytes of a stream with no TLS layer by itself. */
int stream_socket(const struct stream *stream);
void stream_wait(struct stream *stream, short what);

/* Whether to read the socket now; if not, waits for it. One read a turn keeps streams fair. */
bool stream_take_turn(struct stream *stream);

/* Has the kernel probe the peer while nothing moves. Accepts NULL, as the next two do. */
void stream_keep_alive(struct stream *stream);

/* Makes the close a reset, so that the peer cannot take a cut-off stream for a whole one. */
void stream_abort(struct stream *stream);

/* Closes at once, dropping any backlog. */
void stream_free(struct stream *stream);
