/* The one path of every way in: decide, ask, resolve, check the address, dial, and record. */
#pragma once

#include "proxy/gate/permit.h"

enum gate_goal {
    GATE_DECISION, /* dials nothing */
    GATE_TUNNEL,   /* dials, unless the host is inspected: no raw connection to one is given out */
    GATE_HTTP,     /* stops at an upstream HTTP proxy */
    GATE_PLAIN_HTTP2,
    GATE_HTTPS,   /* offers HTTP/2 and HTTP/1.1 */
    GATE_HTTPS_1, /* offers only HTTP/1.1 */
};

struct gate_result {
    /* When allowed. Both are the callee's; there is no stream if nothing was dialled. */
    struct permit *permit;
    struct stream *stream;
    bool wants_whole_url;  /* the stream ends at an upstream HTTP proxy */
    const char *no_tunnel; /* why the upstream gave none, if plain HTTP may pass all the same */

    /* Otherwise: the refusal or failure, which has been reported. */
    const struct record *record;
    enum dial_outcome failure; /* for EVENT_FAILED */
};

/* The program behind a client's connection. The connection's first gate looks it up. */
struct gate_program {
    int socket; /* -1 once it has been asked about */
    char *name; /* NULL if it is not known; the connection frees it */
};

/* What it points to must last until the gate is done or cancelled, but for `target`. */
struct gate_request {
    const struct target *target;
    enum via via;
    enum gate_goal goal;
    const char *client;
    struct gate_program *program;
    bool granted;                /* a person has allowed this target on this connection */
    const struct permit *tunnel; /* the target is the server name in this tunnel's ClientHello */
    struct slice method;         /* of an HTTP request */
    struct slice proxies;        /* its Via; copied */
    /* For an inspected host: the verdict on the request itself. */
    struct verdict (*judge_request)(void *context);
    /* Called once, from the loop. The gate is freed when it returns, and must not be cancelled. */
    void (*on_done)(void *context, const struct gate_result *result);
    void *context;
};

struct gate;

/* NULL when out of memory. */
struct gate *gate_open(struct worker *worker, const struct gate_request *request);

/* Whether it waits for a person, and so for long enough that the client may leave. */
bool gate_is_asking(const struct gate *gate);

/* After a reload: starts again what the old rules had let through. Accepts NULL. */
void gate_review(struct gate *gate);

void gate_cancel(struct gate *gate);
