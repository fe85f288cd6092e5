/* The [limits] that the kernel holds: all but wall time. */
#pragma once

#include "launcher/backend/rlimits.h"
#include "launcher/linux/guards/guards.h"
#include "launcher/linux/guards/scope.h"

/* Zero holds nothing. */
struct limits {
    const struct limit_value *values;
    uint64_t amounts[LIMIT_KINDS]; /* for each rlimit; 0 leaves it alone */
    bool wants_cgroup;             /* a limit was asked for that is best held by one */
    char *cgroup;                  /* the folder of the run's own cgroup, or NULL */
    bool is_scope;                 /* that folder is systemd's to remove */
    bool keeps_memory_cap;         /* the caller's, which is lower than the policy's */
    struct scope_lack lack;        /* if one is wanted and there is none */
};

/* In the supervisor, before init is made. */
void limits_prepare(struct limits *limits, const struct policy *policy,
                    const struct guards *guards);

/* Once init is ready: moves it into a cgroup, if one is wanted and can be had. */
void limits_enclose(struct limits *limits, const struct policy *policy, pid_t init);

/* For `doctor`: whether that would work, tried on another process. */
bool limits_could_enclose(const struct policy *policy, struct scope_lack *lack);

/* Adds a line for the user for each limit that does not hold as it was asked for. */
void limits_list_weaker(const struct limits *limits, struct list *lines);

/* If a limit ended the command, or may well have: true, with a line that names the key. */
bool limits_explain(const struct limits *limits, const struct ending *ending, struct fault *why);

/* A cgroup counts the tree's CPU time but cannot cap it, so the supervisor must keep asking. */
bool limits_need_watching(const struct limits *limits);
bool limits_out_of_cpu(const struct limits *limits, struct fault *why);

/* Once every process is reaped. */
void limits_release(struct limits *limits);
