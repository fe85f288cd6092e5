/*
 * A cgroup from the user's systemd, for a caller that may not make one itself. A login by ssh is
 * such a caller: its cgroup belongs to root, and only systemd can move a process out of it.
 */
#pragma once

#include "launcher/linux/guards/cgroup.h"
#include "policy/config/policy.h"

/* Why there is no scope, and how to get one. */
struct scope_lack {
    struct fault cause;
    const char *fix;
};

/*
 * Has `process` moved into a new scope with these caps. Returns the cgroup's folder, which the
 * caller frees, or NULL. systemd removes that folder as soon as no process is left in it.
 */
char *scope_enter(const struct policy *policy, pid_t process, const struct cgroup_caps *caps,
                  struct scope_lack *lack);
