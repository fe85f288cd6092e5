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

/* The same on the text of the file called `name`. `out` starts empty; the caller frees it. */
bool edit_text(struct slice text, const char *name, const struct edit *edit, struct buffer *out,
               bool *changed, struct fault *fault);

/* Appends a rule or a @preset as edit_rule would write it. */
bool edit_canonical(const char *rule, struct buffer *out, struct fault *fault);
