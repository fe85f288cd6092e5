/* Decides which of the caller's variables go into a sandbox. */
#pragma once

#include "policy/config/policy.h"

/*
 * Adds NAME=VALUE to `kept` for what passes from `variables` and for what the policy sets, and
 * the names of the rest to `dropped`. Either may be NULL. A secret's variable never passes.
 */
void environment_filter(const struct policy *policy, char *const *variables, struct list *kept,
                        struct list *dropped);

/* What a prompt inside starts with, and the shell command that puts it there. */
#define ENVIRONMENT_MARK "(postern)"
#define ENVIRONMENT_MARK_PROMPT \
    "case ${PS1-} in *'" ENVIRONMENT_MARK "'*) ;; *) PS1=\"" ENVIRONMENT_MARK " ${PS1-}\";; esac"

/* Adds the variables that tell shells and tools where they are. PATH has its final value. */
void environment_complete(struct list *variables);

/* Adds each absolute folder of the caller's PATH, once. */
void environment_list_path(struct list *folders);

/* The caller's PATH, or the usual one if there is none. */
const char *environment_path(void);
