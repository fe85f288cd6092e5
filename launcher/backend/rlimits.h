/* The [limits] that setrlimit holds, and the words for a command that a limit has ended. */
#pragma once

#include <sys/resource.h>

#include "policy/config/policy.h"

/* How the command ended, and what it and the children that it waited for had used. */
struct ending {
    int status; /* as postern exits */
    uint64_t cpu_ms, resident_bytes;
    uint64_t processes_left; /* that had to be ended after it */
};

/* The amount for each rlimit, in the kernel's units. 0 leaves one alone. */
void rlimits_choose(const struct limit_value values[LIMIT_KINDS], uint64_t amounts[LIMIT_KINDS]);

/* Lowers the limits of the calling process. */
bool rlimits_apply(const uint64_t amounts[LIMIT_KINDS], struct fault *fault);

uint64_t rlimits_cpu_ms(const struct rusage *usage);

/* Fills in "the command VERB its limit", with the key and its value. Always true. */
bool rlimits_blame(const struct limit_value *value, const char *verb, struct fault *why);

/* Whether the limit on CPU time or on file size ended the command. */
bool rlimits_explain(const struct limit_value values[LIMIT_KINDS], const struct ending *ending,
                     struct fault *why);

/* A guess, from the many children that a command leaves behind when a fork fails. */
bool rlimits_may_lack_processes(const struct limit_value values[LIMIT_KINDS],
                                const struct ending *ending);
