/*
 * Runs an HTTP/2 connection over a stream, in turns. A turn reads once and writes once, and then
 * calls the owner's handler, which looks at its HTTP/2 streams. What the owner queues goes out in
 * the next turn, after every other connection of the loop has had one.
 */
#pragma once

#include "proxy/http2/http2.h"

struct transport;

/*
 * Borrows the stream, and is its handler until it is freed. The first turn comes from the loop, and
 * takes any input that the stream holds. NULL when out of memory.
 */
struct transport *transport_new(struct event_base *base, struct stream *stream,
                                enum http2_role role, stream_handler *handler, void *context);

struct http2 *transport_http2(const struct transport *transport);

/* Gives the stream back to the handler. Accepts NULL. */
void transport_free(struct transport *transport);
