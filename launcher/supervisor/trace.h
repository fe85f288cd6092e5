/* For `run --trace`: logs each file that the policy kept from the command, once. */
#pragma once

#include "launcher/supervisor/supervisor.h"
#include "launcher/workspace/workspace.h"
#include "policy/files/attempt.h"

/* Set the first two, and leave the rest zero. */
struct trace {
    struct supervisor *supervisor;
    const struct workspace *workspace;
    struct list logged;
    bool has_overflowed;
};

void trace_attempt(struct trace *trace, const struct attempt *attempt);

/* Once the command has ended, since it must not learn even how many paths were recorded. */
void trace_finish(struct trace *trace);
