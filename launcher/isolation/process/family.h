/* Chores of a process that starts others: what they inherit, and ending them. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include "policy/text/fault.h"

/* Tells a process that adopts orphans to end them all. No one sends this by habit. */
#define FAMILY_END_SIGNAL SIGPWR

/* False in a container, whose first process often leaves each orphan a zombie for good. */
bool family_orphans_are_reaped(void);

/*
 * Kills and reaps every descendant of the caller: a `subreaper`, or else a PID namespace's init.
 * Returns how many it reaped.
 */
size_t family_end_all(bool subreaper);

/* Reaps a child of the set-up. False if it has not ended in the time that a set-up has. */
bool family_await(pid_t child, int *status);

/*
 * Runs `attempt` in a child made with these clone flags, and returns its result, fault and errno:
 * ETIMEDOUT if it hangs.
 */
bool family_try(unsigned long flags, bool (*attempt)(const void *context, struct fault *fault),
                const void *context, struct fault *fault);

/* As fork, with CLONE_NEW* flags. */
pid_t family_clone(unsigned long flags);
