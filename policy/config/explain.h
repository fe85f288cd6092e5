/* Writes the settings of a policy that was loaded with LOAD_EXPLAINED as INI. */
#pragma once

#include "policy/config/internal.h"

/* Appends the settings in force, each line with its origin in a comment. */
void explain_policy(const struct policy *policy, struct buffer *out);

/* Appends what the workspace's file does only when it is trusted. Nothing, if it only tightens. */
void explain_loosening(const struct policy *policy, struct buffer *out);

/* Appends what the program's [command] sections add. */
void explain_command(const struct policy *policy, struct buffer *out);

/* Adds a warning for each allowed wildcard under which anyone can get a name. */
void explain_wide_rules(const struct policy *policy, struct list *warnings);

/* The same for the rules that flags gave. It needs no LOAD_EXPLAINED. */
void explain_wide_flags(const struct policy *policy, struct list *warnings);

/* Whether this rule is such a wildcard, or could not be checked, with the warning in `why`. */
bool explain_wide_rule(const char *rule, struct fault *why);
