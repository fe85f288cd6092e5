/* Makes git inside a sandbox offer a secret's stand-in as the password for that secret's hosts. */
#pragma once

#include "policy/config/policy.h"

/* Gives git a setting through its environment, as its -c option would. */
void git_parameter_add(struct list *variables, const char *key, const char *value);

/* Adds the variable that gives git a credential helper to `variables`, which has the stand-ins. */
bool git_credentials_add(const struct policy *policy, struct list *variables, struct fault *fault);
