/* The [limits] that the kernel holds: all but wall time. */
#pragma once

#include "policy/config/policy.h"

/* How the command ended, and what it and the children that it waited for had used. */
struct ending {
    int status; /* as postern exits */
    uint64_t cpu_ms, resident_bytes;
    uint64_t processes_left; /* that had to be ended after it */
};

/* Zero holds nothing. */
struct limits {
    const struct limit_value *values;
    uint64_t amounts[LIMIT_KINDS]; /* for each rlimit; 0 leaves it alone */
    char *cgroup;                  /* the folder of the run's own cgroup, or NULL */
};

/* In the supervisor. Uses a cgroup if one is delegated and has something to hold. */
void limits_prepare(struct limits *limits, const struct policy *policy, bool shares_host);

/* A line for the user if a limit that was asked for does not hold, else NULL. */
const char *limits_lack(const struct limits *limits);

/* In init, while the host's files are in view: moves into the cgroup. */
bool limits_join(const struct limits *limits, struct fault *fault);

/* In the command, after its user namespace is made, so that only its own processes count. */
bool limits_apply(const struct limits *limits, struct fault *fault);

/* If a limit ended the command, or may well have: true, with a line that names the key. */
bool limits_explain(const struct limits *limits, const struct ending *ending, struct fault *why);

/* A cgroup counts the tree's CPU time but cannot cap it, so the supervisor must keep asking. */
bool limits_need_watching(const struct limits *limits);
bool limits_out_of_cpu(const struct limits *limits, struct fault *why);

/* Once every process is reaped. */
void limits_release(struct limits *limits);
