/* The phase in which a SOCKS5 client says who it is and what it wants. */
#pragma once

#include "proxy/serve/connection.h"

void socks_begin(struct connection *connection);
