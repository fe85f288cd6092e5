/* Turns the files' rights into Landlock rules, as far as the kernel's ABI reaches. */
#pragma once

#include "launcher/linux/files/files.h"
#include "launcher/linux/guards/guards.h"

/* 0 where Landlock is missing or switched off. */
int landlock_abi(void);

/* Whether the guards use Landlock at all. */
bool landlock_applies(const struct guards *guards);

/* Makes the rules, with the standard streams as they now are. `*ruleset` stays -1 for none. */
bool landlock_build(const struct guards *guards, const struct files *files, int *ruleset,
                    struct fault *fault);

/*
 * For the fallback's broker, under no_new_privs: confines the caller to the files that the command
 * can reach, and the few that the broker and init need besides.
 */
bool landlock_confine_broker(const struct guards *guards, const struct files *files,
                             struct fault *fault);

/* Needs no_new_privs. Does nothing for -1. */
bool landlock_enforce(int ruleset, struct fault *fault);
