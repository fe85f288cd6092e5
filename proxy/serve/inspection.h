/* The phase in which the proxy stands in for an inspected host, up to the first request. */
#pragma once

#include "proxy/gate/permit.h"
#include "proxy/serve/connection.h"

/* Takes the permit. */
void inspection_begin(struct connection *connection, struct permit *permit);
