/* Takes one request from each connection to a SOCK_SEQPACKET listener, with every part bounded. */
#pragma once

#include <event2/event.h>

#include "policy/text/slice.h"

enum {
    SERVER_REQUEST_MAX = 16384,
};

/* The handler owns `connection`, which does not block. The request is never empty. */
typedef void server_handler(void *context, int connection, struct slice request);

struct server;

/* Takes `listener`, whatever the result. */
struct server *server_new(struct event_base *base, int listener, server_handler *handler,
                          void *context);

void server_free(struct server *server);
