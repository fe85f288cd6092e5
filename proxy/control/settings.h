/* All of a policy that the proxy follows and a reload can change, as values and as bytes. */
#pragma once

#include "policy/config/policy.h"

/* Its slices and strings point into the bytes that it was read from. */
struct settings {
    uint64_t approval_timeout_ms;
    uint32_t max_connections;
    struct endpoint upstream;
    struct slice tls, clients;
    struct slice rules; /* empty at the start, when they are inherited */
};

/* For the supervisor: reads the files that the policy names. Wipe `out` after use. */
bool settings_gather(const struct policy *policy, bool standalone, bool with_rules,
                     struct buffer *out, struct fault *fault);

bool settings_read(struct settings *settings, struct slice bytes);
