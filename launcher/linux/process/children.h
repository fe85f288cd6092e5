/* Starting child processes, waiting for them, and ending all of their descendants. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include "policy/base/fault.h"

/* Tells a process that adopts orphans to end them all. No one sends this by habit. */
#define CHILDREN_END_SIGNAL SIGPWR

/* False in a container, whose first process often leaves each orphan a zombie for good. */
bool children_orphans_are_reaped(void);

/*
 * Kills and reaps every descendant of the caller: a `subreaper`, or else a PID namespace's init.
 * Returns how many it reaped.
 */
size_t children_end_all(bool subreaper);

/* Signals every descendant of such a caller. */
void children_signal_all(bool subreaper, int number);

/* Reaps a child of the set-up. False if it has not ended in the time that a set-up has. */
bool children_await(pid_t child, int *status);

/*
 * Runs `attempt` in a child made with these clone flags, and returns its result, fault and errno:
 * ETIMEDOUT if it hangs.
 */
bool children_try(unsigned long flags, bool (*attempt)(const void *context, struct fault *fault),
                  const void *context, struct fault *fault);

/* As fork, with clone flags. */
pid_t children_clone(unsigned long flags);
