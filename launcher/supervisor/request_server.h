/* Takes one request from each connection to a message listener, with every part bounded. */
#pragma once

#include <event2/event.h>

#include "policy/base/slice.h"

enum {
    SERVER_REQUEST_MAX = 16384,
};

/* The handler owns `connection`, which does not block. The request is never empty. */
typedef void request_server_handler(void *context, int connection, struct slice request);

struct request_server;

/* Takes `listener`, whatever the result. */
struct request_server *request_server_new(struct event_base *base, int listener,
                                          request_server_handler *handler, void *context);

void request_server_free(struct request_server *server);
