/* Listens on a loopback port for the sandbox, and accepts in the supervisor. */
#pragma once

#include <event2/event.h>

#include "policy/net/target.h"

extern const struct address acceptor_loopback4, acceptor_loopback6;

/* Binds and listens, at any free port for 0. Returns the port, or 0 with errno set. */
uint16_t acceptor_listen(int fd, const struct address *address, uint16_t port);

/* The connection is non-blocking, and the callee's. */
typedef void acceptor_callback(void *context, int connection);

struct acceptor;

/* Takes the listener, even when it returns NULL. */
struct acceptor *acceptor_new(struct event_base *base, int listener, acceptor_callback *callback,
                              void *context);
void acceptor_free(struct acceptor *acceptor);
