/* All of a policy that the proxy follows and a reload can change, as values and as bytes. */
#pragma once

#include "policy/config/policy.h"

struct settings_limits {
    uint64_t approval_timeout_ms;
    uint32_t max_connections, workers;
};

/* Its slices and strings point into the bytes that it was read from. */
struct settings {
    struct settings_limits limits;
    struct endpoint upstream;
    struct slice tls, clients, rules;
};

/* For the supervisor: reads the files that the policy names, and appends. Wipe `out` after use. */
bool settings_gather(const struct policy *policy, bool standalone, struct buffer *out,
                     struct fault *fault);

bool settings_read(struct settings *settings, struct slice bytes);

/* As the functions of pack.h, for an endpoint. */
void settings_add_endpoint(struct buffer *packed, const struct endpoint *endpoint);
bool settings_take_endpoint(struct slice *packed, struct endpoint *endpoint);
