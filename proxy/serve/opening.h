/* The phase in which a request for a tunnel, however it came, goes through the gate. */
#pragma once

#include "proxy/serve/connection.h"

/* `proxies` is the request's Via, if it has one. */
void opening_begin(struct connection *connection, const struct target *target, enum via via,
                   struct slice proxies);

/* For a connection whose local address is its target. */
void opening_begin_transparent(struct connection *connection);
