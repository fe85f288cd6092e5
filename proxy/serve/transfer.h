/*
 * The inside of an exchange. exchange.c takes it through the gate to a connection, and transfer.c
 * then carries the request and the response.
 */
#pragma once

#include "proxy/http/reply.h"
#include "proxy/serve/exchange.h"
#include "proxy/serve/flow.h"

enum stage {
    STAGE_QUEUED, /* for a place in the pool */
    STAGE_GATE,
    STAGE_AWAITING, /* the final head of the response */
    STAGE_RESPONDING,
    STAGE_UPGRADED, /* both flows are raw bytes, and end apart */
};

struct exchange {
    struct connection *connection;
    struct outbound_pool *pool;
    struct channel client;
    void (*on_end)(void *context, enum exchange_end end, struct slice reply);
    void *context;
    struct buffer head_bytes;
    struct request request; /* points into head_bytes */
    struct buffer proxies;
    enum via via;
    bool granted;
    uint8_t attempts;

    /* Of one attempt. */
    enum stage stage;
    struct outbound *outbound;
    struct gate *gate;
    struct channel host;
    struct permit *permit; /* from the time that the request is sent */
    struct swap *swap;     /* for an inspected host */
    struct buffer strays;  /* the record's detail */
    struct flow up, down;
    size_t seen;    /* of the response's head */
    bool reuses;    /* a connection that it did not dial */
    bool has_heard; /* anything from the host */
    bool client_stays, host_stays;
    bool is_host_clean; /* both messages are whole, so its connection can carry another */
};

/* Opens the host's channel and readies the request. False when out of memory. */
bool transfer_begin(struct exchange *exchange);

enum transfer_result {
    TRANSFER_GOES_ON,
    TRANSFER_ENDED, /* and the exchange is gone */
    TRANSFER_RETRY, /* the host has not acted on the request, or it does no harm to repeat */
};

enum transfer_result transfer_pump(struct exchange *exchange);

/* Signs and reports a record about the exchange. */
void transfer_report(const struct exchange *exchange, struct record *record, const char *detail);

/* Ends the exchange with a response that explains a record which has been reported. */
void transfer_explain(struct exchange *exchange, struct reply reply, const struct record *record);
