/* Fetches the values of a policy's secrets, and leaves no copy once the proxy has them. */
#pragma once

#include <event2/event.h>

#include "policy/config/policy.h"

enum {
    SECRET_VALUE_MAX = 16384
};

struct secrets {
    struct buffer *values; /* one for each of the policy's secrets */
    size_t count;
};

/* Also takes each secret's variable out of this process's environment. Wipe them in any case. */
bool secrets_fetch(struct event_base *base, const struct policy *policy, struct secrets *secrets,
                   struct fault *fault);

void secrets_wipe(struct secrets *secrets);
