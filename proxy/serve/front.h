/* The first phase at the proxy's own port: any TLS handshake, then telling SOCKS from HTTP. */
#pragma once

#include "proxy/serve/connection.h"

void front_begin(struct connection *connection);
