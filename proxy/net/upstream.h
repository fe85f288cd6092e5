/* What is said to another proxy that stands between this one and the hosts. Pure. */
#pragma once

#include "policy/config/policy.h"
#include "proxy/http/head.h"

/* Starts as zero, which is no upstream. */
struct upstream {
    bool is_set, tls, is_socks;
    struct target target;
    struct buffer authorization; /* a whole HTTP field or SOCKS message, or empty */
};

/* False, with nothing changed, when out of memory. */
bool upstream_set(struct upstream *upstream, const struct endpoint *endpoint);

/* For an HTTP upstream: appends Via, as `via` and then `pseudonym`, and any credentials. */
void upstream_add_fields(const struct upstream *upstream, struct slice via, const char *pseudonym,
                         struct buffer *out);

/* Says why a status from the upstream is a failure. Its own words may not reach the log. */
void upstream_explain(const struct upstream *upstream, uint16_t status, struct fault *fault);

void upstream_clear(struct upstream *upstream);

/* Asking the upstream for one tunnel. It copies all it needs, so a reload may come between. */
struct negotiation {
    enum negotiation_step {
        NEGOTIATION_NONE,
        NEGOTIATION_CONNECT,
        NEGOTIATION_SOCKS_METHOD,
        NEGOTIATION_SOCKS_PASSWORD,
        NEGOTIATION_SOCKS_REQUEST,
    } step;
    struct upstream upstream;
    struct target target;
    struct buffer message; /* to send next */
};

/* Writes the first message. False when out of memory. */
bool negotiation_begin(struct negotiation *negotiation, const struct upstream *upstream,
                       const struct target *target, struct slice via, const char *pseudonym);

enum negotiation_result {
    NEGOTIATION_FAILED,
    NEGOTIATION_LOOP,
    NEGOTIATION_NO_TUNNEL, /* it gives none to that target, but may forward plain HTTP there */
    NEGOTIATION_INCOMPLETE,
    NEGOTIATION_GOES_ON, /* with the next message */
    NEGOTIATION_DONE,
};

/* Takes the upstream's answer off the front of `input`. The first three results set the fault. */
enum negotiation_result negotiation_hear(struct negotiation *negotiation, struct slice *input,
                                         struct fault *fault);

void negotiation_clear(struct negotiation *negotiation);
