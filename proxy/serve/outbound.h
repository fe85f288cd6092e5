/*
 * The connections to hosts that one client connection's requests share. An HTTP/1 client needs one
 * at a time. The streams of an HTTP/2 client share one if the host speaks HTTP/2, and otherwise
 * need one each.
 */
#pragma once

#include "proxy/gate/gate.h"
#include "proxy/http/request.h"
#include "proxy/http2/transport.h"
#include "proxy/serve/connection.h"

struct outbound {
    struct outbound_pool *pool;
    LIST_ENTRY(outbound) link;
    size_t claims;
    struct stream *stream;       /* NULL until the exchange that claimed it has dialled */
    struct transport *transport; /* if the host speaks HTTP/2 */
    struct permit *permit;
    bool is_secure;
    bool wants_whole_url; /* it is an upstream proxy */
    bool is_retired;      /* it takes no further request */
    char client[RECORD_NAME_SIZE];
};

/* Starts as zero but for the connection. */
struct outbound_pool {
    struct connection *connection;
    LIST_HEAD(, outbound) outbounds;
    bool dials_apart; /* the last dial gave nothing to share, so none waits for another */
    bool needs_http1; /* the host has said so */
};

enum claim {
    CLAIM_NO_MEMORY,
    CLAIM_NO_ROOM, /* under max_connections or max_client_connections */
    CLAIM_LATER,   /* another request's dial may give a connection that both can use */
    CLAIM_GRANTED,
};

/* Finds a connection that leads where the request goes, or else an empty place to dial one into. */
enum claim outbound_pool_claim(struct outbound_pool *pool, const struct request *request,
                               struct outbound **claimed);

/* Closes those between requests whose host has closed, or has spoken out of turn. */
void outbound_pool_watch(struct outbound_pool *pool);

/* After a reload, which may have changed the upstream or the roots: none is used again. */
void outbound_pool_retire(struct outbound_pool *pool);

/* Any one that is connected, or NULL. */
struct stream *outbound_pool_stream(const struct outbound_pool *pool);

/* Once every claim has been released. */
void outbound_pool_close(struct outbound_pool *pool);

/* Takes over what the gate has dialled, whatever the result. False when out of memory. */
bool outbound_adopt(struct outbound *outbound, const struct gate_result *dialled, bool is_http2);

/* Whether a request could be sent on it now. */
bool outbound_is_usable(struct outbound *outbound);

/* Ends a claim. An HTTP/1 connection is kept only if it `is_clean`. Accepts NULL. */
void outbound_release(struct outbound *outbound, bool is_clean);
