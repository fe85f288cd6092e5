/* What is said to another proxy that stands between this one and the hosts. Pure. */
#pragma once

#include "policy/config/policy.h"
#include "proxy/http/head.h"

/* Starts as zero, which is no upstream. */
struct upstream {
    bool is_set, tls;
    struct target target;
    struct buffer authorization; /* a whole field, or empty */
};

/* False, with nothing changed, when out of memory. */
bool upstream_set(struct upstream *upstream, const struct endpoint *endpoint);

/* Appends Via, as `via` and then `pseudonym`, and any credentials. */
void upstream_add_fields(const struct upstream *upstream, struct slice via, const char *pseudonym,
                         struct buffer *out);

/* Says why a status from the upstream is a failure. Its own words may not reach the log. */
void upstream_explain(const struct upstream *upstream, uint16_t status, struct fault *fault);

void upstream_clear(struct upstream *upstream);
