/*
 * One HTTP request and its response, plain or inspected: through the gate, to the host and back.
 * The client and the host may each speak HTTP/1 or HTTP/2.
 */
#pragma once

#include "proxy/serve/channel.h"
#include "proxy/serve/outbound.h"

enum exchange_end {
    EXCHANGE_CUT,       /* the client has gone, or there is no memory to answer it */
    EXCHANGE_FAILED,    /* a refusal or failure, which the client may hear of once it is logged */
    EXCHANGE_DONE,      /* the response is whole */
    EXCHANGE_DONE_LAST, /* the same, and an HTTP/1 connection can carry no other */
};

struct exchange_setup {
    struct outbound_pool *pool;
    struct channel client;
    struct slice head;                 /* sound, and not a CONNECT; copied */
    const struct request_scope *scope; /* as for request_read */
    enum via via;
    bool granted;
    /*
     * Must free the exchange. With EXCHANGE_FAILED, `reply` is a whole HTTP/1 response, or empty
     * where only a reset can tell the client.
     */
    void (*on_end)(void *context, enum exchange_end end, struct slice reply);
    void *context;
};

struct exchange;

/* NULL when out of memory. Pump it next. */
struct exchange *exchange_new(const struct exchange_setup *setup);

/* Does all that can be done now. The exchange may be gone when it returns. */
void exchange_pump(struct exchange *exchange);

/* After a reload: whether it may go on. */
bool exchange_review(struct exchange *exchange);

/* As permit_record_open. */
bool exchange_record_open(struct exchange *exchange);

/* Records it, if it reached the host. */
void exchange_free(struct exchange *exchange);
