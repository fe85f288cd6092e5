/* Fetches the values of a policy's secrets, and leaves no copy once the proxy has them. */
#pragma once

#include <event2/event.h>

#include "policy/config/policy.h"

struct secrets {
    struct buffer *values; /* one for each of the policy's secrets */
    size_t count;
};

/* Takes out of this process's environment each secret's variable, and any with the same value. */
void secrets_erase_variables(const struct policy *policy);

/* Also erases their variables. Wipe them in any case. */
bool secrets_fetch(struct event_base *base, const struct policy *policy, struct secrets *secrets,
                   struct fault *fault);

void secrets_wipe(struct secrets *secrets);
