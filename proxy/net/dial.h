/* Turns a target into a connected stream: resolve, check each address, race them, add TLS. */
#pragma once

#include "policy/config/policy.h"
#include "proxy/net/stream.h"

enum {
    DIAL_TIMEOUT_MS = 30000
};

/* What every dial of one process shares: the resolver, the roots and the upstream proxy. */
struct dialer;

/* `base` comes from thread_new_loop, and `tls` outlives the dialer. Starts no thread. */
struct dialer *dialer_new(struct event_base *base, struct tls_context *tls);

/* Copies the upstream proxy. Its `is_set` may be false. */
bool dialer_set_upstream(struct dialer *dialer, const struct endpoint *upstream);

/* The name that this process gives itself in Via, by which it knows its own requests. */
const char *dialer_pseudonym(const struct dialer *dialer);

/* Cancel every dial first. Does not wait for a lookup that hangs. */
void dialer_free(struct dialer *dialer);

enum dial_outcome {
    DIAL_FAILED,
    DIAL_NO_SUCH_NAME,
    DIAL_LOOKUP_TIMEOUT,
    DIAL_NO_ADDRESS_PASSED,
    DIAL_REFUSED,
    DIAL_UNREACHABLE,
    DIAL_TIMEOUT,
    DIAL_TLS_FAILED,
    DIAL_UPSTREAM_FAILED,
    DIAL_LOOP,
    DIAL_EXHAUSTED, /* out of descriptors, memory or room to wait */
    DIAL_CONNECTED,
};

struct dial_result {
    enum dial_outcome outcome;
    struct stream *stream;         /* the callee's, when connected */
    const char *cause;             /* otherwise, for a person; valid during the call */
    bool through_upstream;         /* then `address` is not the target's */
    bool wants_whole_url;          /* it stopped at the upstream: see `forward_http` */
    bool upstream_gives_no_tunnel; /* by its rules, which may let plain HTTP through */
    struct address address;        /* the one that answered */
};

struct dial_request {
    struct event_base *base;     /* the loop that the dial and its stream run on */
    const struct target *target; /* copied */
    bool tls;                    /* shake hands, and verify the target's certificate */
    bool offers_http2;           /* in that handshake */
    bool use_upstream;           /* if there is one; never for this host's loopback */
    bool forward_http;           /* stop at an HTTP upstream, which takes absolute-form requests */
    struct slice via;            /* the Via of the request being served; copied */
    uint32_t timeout_ms;         /* for all of it; 0 for DIAL_TIMEOUT_MS */
    /* Whether one of the target's addresses may be dialled. NULL passes all. */
    bool (*passes)(void *context, const struct address *address);
    /* Called once, from the loop. The dial is freed when it returns, and must not be cancelled. */
    void (*on_done)(void *context, const struct dial_result *result);
    void *context;
};

struct dial;

/* NULL when out of memory. */
struct dial *dial_start(struct dialer *dialer, const struct dial_request *request);
void dial_cancel(struct dial *dial);

/* Appends the fields that a request to the upstream carries: Via, and its credentials. */
void dialer_add_upstream_fields(const struct dialer *dialer, struct slice via, struct buffer *out);

/* Says why a status from the upstream is a failure. */
void dialer_explain_upstream(const struct dialer *dialer, uint16_t status, struct fault *fault);
