/* The secrets of a run or of `postern proxy`, each with the stand-in that clients see instead. */
#pragma once

#include "policy/config/policy.h"

struct secrets;

/*
 * Copies the values, one for each of the policy's secrets, and gives each a stand-in. Call it
 * before the proxy is forked: `standalone` keeps the stand-ins in the state folder.
 */
struct secrets *secrets_new(const struct policy *policy, const struct buffer *values,
                            bool standalone, struct fault *fault);

/* Sets NAME=STAND-IN for each secret. */
void secrets_variables(const struct secrets *secrets, struct list *variables);

/* Wipes the values. */
void secrets_free(struct secrets *secrets);
