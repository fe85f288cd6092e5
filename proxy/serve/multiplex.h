/* The phase in which a client speaks HTTP/2 within an inspected tunnel: an exchange a stream. */
#pragma once

#include "proxy/gate/permit.h"
#include "proxy/serve/connection.h"

/* Takes `tunnel`. */
void multiplex_begin(struct connection *connection, struct permit *tunnel, bool is_secure);
