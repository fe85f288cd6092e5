/* What the files of this folder share: the insides of a connection and of its streams. */
#pragma once

#include <event2/buffer.h>
#include <sys/queue.h>

#include "proxy/http2/fields.h"
#include "proxy/http2/http2.h"

#define BROKEN_MESSAGE "a message breaks the rules of HTTP/2"
#define NO_MEMORY "the proxy has run out of memory"

struct http2 {
    nghttp2_session *session;
    enum http2_role role;
    void (*wake)(void *context);
    void *context;
    TAILQ_HEAD(, http2_stream) streams;

    /* Of the header block that is arriving. Only one can be, at any time. */
    struct fields block;
    size_t block_bytes, continuations;

    size_t memory;        /* that nghttp2 holds */
    size_t window_growth; /* of all streams together */
    int64_t resets_ms;    /* when the resets so far will have been forgiven */

    const char *problem; /* once the connection has failed */
    const char *offence;
    bool is_broken; /* nghttp2 must not be called again */
    bool is_winding_down;
};

/* It lasts until nghttp2 has closed it and its owner has released it. */
struct http2_stream {
    struct http2 *http2;
    TAILQ_ENTRY(http2_stream) link;
    int32_t id; /* 0 until a client's head is submitted */
    bool is_accepted, is_released, is_closed;
    bool is_secure, wants_trailers; /* of a client's request */

    struct {
        struct buffer heads, trailers;
        struct evbuffer *body;
        size_t window, passed; /* `passed` counts toward the window's next growth */
        size_t this_turn;
        int64_t lingers_until_ms; /* once the response has gone out before the request ended */
        bool has_ended;
    } in;

    struct {
        struct buffer head, trailers; /* the head waits here until http2_produce */
        struct evbuffer *body;
        size_t interims; /* that nghttp2 has not sent yet */
        bool has_begun, is_finished;
        bool has_ended; /* END_STREAM has gone out, or this side has reset the stream */
        bool is_deferred;
        uint32_t reset_code;
    } out;

    bool was_reset; /* by the peer */
    uint32_t peer_code;
    char problem[80];
};

/* NULL when out of memory. */
struct http2_stream *streams_add(struct http2 *http2, int32_t id);

/* NULL for an id that was never accepted, or is gone. */
struct http2_stream *streams_find(const struct http2 *http2, int32_t id);

/* Resets a stream over a fault of its own, which its owner then learns of. */
void streams_fail(struct http2_stream *stream, uint32_t code, const char *problem);

/* Notes the code of the peer's RST_STREAM. */
void streams_note_reset(struct http2_stream *stream, uint32_t code);

/* nghttp2 is done with it. It is freed unless it has an owner. */
void streams_close(struct http2_stream *stream);

/* Hands the heads that are waiting to nghttp2. */
void streams_submit_heads(struct http2 *http2);

/* Whether a client's request waits for the host to allow one more stream. */
bool streams_are_waiting(const struct http2 *http2);

void streams_free_all(struct http2 *http2);

/* Fails the connection, and has a GOAWAY with that code sent. */
void http2_terminate(struct http2 *http2, uint32_t code, const char *offence);

/* Sets the functions through which nghttp2 reports frames. */
void callbacks_install(nghttp2_session_callbacks *callbacks);
