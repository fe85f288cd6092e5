/* Decides which of the caller's variables go into a sandbox. */
#pragma once

#include "policy/config/policy.h"

/*
 * Adds NAME=VALUE to `kept` for what passes from `variables` and for what the policy sets, and
 * the names of the rest to `dropped`. Either may be NULL. A secret's variable never passes.
 */
void environment_filter(const struct policy *policy, char *const *variables, struct list *kept,
                        struct list *dropped);

/* Adds each absolute folder of the caller's PATH, once. */
void environment_list_path(struct list *folders);

/* The caller's PATH, or the usual one if there is none. */
const char *environment_path(void);
