/* Adds rules to a config file and removes them, keeping everything else as it was written. */
#pragma once

#include "policy/config/policy.h"

struct edit {
    bool deny; /* the key: deny, or allow */
    bool here; /* the user's file for this workspace, or their main one */
    bool remove;
    const char *rule;
};

/* Atomic, and safe beside other editors. `*changed` is false if there was nothing to do. */
bool edit_rule(const struct policy *policy, const struct edit *edit, bool *changed,
               struct fault *fault);
