/* Chores of a process that starts others: what they inherit, finding them and ending them. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include "policy/text/fault.h"

/* Tells a process that adopts orphans to end them all. No one sends this by habit. */
#define FAMILY_END_SIGNAL SIGPWR

/* Closes every descriptor but the standard streams and `kept`, in which -1 is ignored. */
void family_close_others(const int *kept, size_t count);

/* Calls `visit` for every process in /proc. False if that cannot be listed. */
bool family_each_process(void (*visit)(void *context, pid_t pid), void *context);

/* The number after `label` at the start of a line of /proc/PID/`file`, or -1. */
long family_read_number(pid_t pid, const char *file, const char *label);

/* -1 if there is no such process. */
pid_t family_parent(pid_t pid);

bool family_descends(pid_t pid, pid_t ancestor);

/* False in a container, whose first process often leaves each orphan a zombie for good. */
bool family_orphans_are_reaped(void);

/*
 * Kills and reaps every descendant of the caller: a `subreaper`, or else a PID namespace's init.
 * Returns how many it reaped.
 */
size_t family_end_all(bool subreaper);

/* Runs `attempt` in a child made with these clone flags, and returns its result and fault. */
bool family_try(unsigned long flags, bool (*attempt)(const void *context, struct fault *fault),
                const void *context, struct fault *fault);

/* As fork, with CLONE_NEW* flags. */
pid_t family_clone(unsigned long flags);
