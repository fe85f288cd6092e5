/* The phase in which a client sends HTTP/1 requests, to the proxy or within an inspected tunnel. */
#pragma once

#include "proxy/gate/permit.h"
#include "proxy/http/head.h"
#include "proxy/serve/connection.h"

enum {
    SESSION_REST_MS = 120000 /* between requests */
};

/* Takes `tunnel`, which is NULL for requests to the proxy itself. */
void session_begin(struct connection *connection, struct permit *tunnel, bool is_secure);

/* Answers 408. */
void session_time_out(struct connection *connection);

enum bad_request {
    BAD_REQUEST_NOT_HTTP,
    BAD_REQUEST_TOO_LARGE,
    BAD_REQUEST_MALFORMED,
    BAD_REQUEST_MISDIRECTED,
};

/* Reports the head's `problem`, and appends the response to it. HTTP/2 requests come here too. */
void session_refuse(struct connection *connection, const struct permit *tunnel,
                    const struct http_head *head, enum bad_request why, struct buffer *reply);
