/* One HTTP request and its response, plain or inspected: through the gate, to the host and back. */
#pragma once

#include "proxy/serve/connection.h"
#include "proxy/serve/onward.h"

struct exchange_setup {
    struct connection *connection;
    struct slice head;                 /* sound, and not a CONNECT; copied */
    const struct request_scope *scope; /* as for request_read */
    enum via via;
    bool granted;
    struct onward *onward; /* used if it suits, and left open if the next request may use it */
    /* The response is whole. An exchange that fails ends the connection's phase instead. */
    void (*on_done)(struct connection *connection, bool keep_alive);
};

struct exchange;

/* NULL when out of memory. */
struct exchange *exchange_new(const struct exchange_setup *setup);

/* Does all that can be done now. The exchange may be gone when it returns. */
void exchange_pump(struct exchange *exchange);

/* After a reload: whether it may go on. */
bool exchange_review(struct exchange *exchange);

/* Records it, if it reached the host. */
void exchange_free(struct exchange *exchange);
