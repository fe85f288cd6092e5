/* Adds rules to a config file and removes them, keeping everything else as it was written. */
#pragma once

#include "policy/config/policy.h"

enum edit_key {
    EDIT_ALLOW,
    EDIT_DENY,
    EDIT_READ,
    EDIT_WRITE,
    EDIT_KEYS,
};

struct edit {
    enum edit_key key;
    const char *command; /* the name of the [command] section to edit, or NULL */
    bool here;           /* the user's file for this workspace, or their main one */
    bool remove;
    const char *rule; /* for the last two keys a path, as a file would have it */
    const char *home; /* for a path: what ~ stands for */
};

const char *edit_key_name(enum edit_key key);

/* Atomic, and safe beside other editors. `*changed` is false if there was nothing to do. */
bool edit_rule(const struct policy *policy, const struct edit *edit, bool *changed,
               struct fault *fault);

/* The same on the text of the file called `name`. `out` starts empty; the caller frees it. */
bool edit_text(struct slice text, const char *name, const struct edit *edit, struct buffer *out,
               bool *changed, struct fault *fault);

/* Appends a rule or a @preset as edit_rule would write it. */
bool edit_canonical(const char *rule, struct buffer *out, struct fault *fault);
