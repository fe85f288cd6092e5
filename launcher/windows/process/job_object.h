/* The job object that holds every process of a sandbox, caps them, and ends them with postern. */
#pragma once

#include "launcher/windows/handle.h"
#include "policy/config/policy.h"

/* For the whole tree. 0 is no limit. */
struct job_limits {
    uint64_t cpu_ms, memory_bytes, processes;
};

/* False for a limit that Windows has no means to enforce. */
bool job_object_limits(const struct policy *policy, struct job_limits *limits, struct fault *fault);

/* No process can leave it, and all end when the handle is closed. NULL on failure. */
HANDLE job_object_new(const struct job_limits *limits, struct fault *fault);

/* Whether the limits read back as they were set. */
bool job_object_has(HANDLE job, const struct job_limits *limits);

/* In user and kernel mode, by all that ever ran in it. */
uint64_t job_object_cpu_ms(HANDLE job);

/* Opens a process if it is in the job, with `rights` besides that to query it. Else NULL. */
HANDLE job_object_open_member(HANDLE job, DWORD id, DWORD rights);

/* Calls `visit` for each process, or for the first 1,024 of them. */
void job_object_list(HANDLE job, void (*visit)(void *context, DWORD id), void *context);

/* Ends every process, and waits a bounded time for that. */
void job_object_empty(HANDLE job);
