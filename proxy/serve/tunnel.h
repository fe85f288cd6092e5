/* The phase in which bytes pass unread, once any TLS server name in the first has been judged. */
#pragma once

#include "proxy/gate/permit.h"
#include "proxy/serve/connection.h"

/* Takes the stream and the permit. With no permit, nothing is judged or recorded. */
void tunnel_begin(struct connection *connection, struct stream *host, struct permit *permit);
