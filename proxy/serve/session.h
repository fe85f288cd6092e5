/* The phase in which a client sends HTTP requests, to the proxy or within an inspected tunnel. */
#pragma once

#include "proxy/gate/permit.h"
#include "proxy/serve/connection.h"

enum {
    SESSION_REST_MS = 120000 /* between requests */
};

/* Takes `tunnel`, which is NULL for requests to the proxy itself. */
void session_begin(struct connection *connection, struct permit *tunnel, bool is_secure);

/* Answers 408. */
void session_time_out(struct connection *connection);
