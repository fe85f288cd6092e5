/* Accepts connections from the sandbox in the supervisor's event loop. */
#pragma once

#include <event2/event.h>

/* The connection is non-blocking, and the callee's. */
typedef void acceptor_callback(void *context, int connection);

struct acceptor;

/* Takes the listener, even when it returns NULL. */
struct acceptor *acceptor_new(struct event_base *base, int listener, acceptor_callback *callback,
                              void *context);
void acceptor_free(struct acceptor *acceptor);
