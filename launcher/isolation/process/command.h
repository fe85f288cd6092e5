/* The command's own process, from init's fork to the exec. */
#pragma once

#include "launcher/isolation/backend.h"

struct command_start {
    struct list words, variables;
    bool blocked;
    struct fault why_blocked;
    int terminal; /* the slave side, or -1 */
    int ruleset;  /* of Landlock, or -1 */
    int filter;
};

/* In init: copies all that the exec needs, since postern's arguments are wiped before it. */
bool command_prepare(struct command_start *start, const struct launch *launch, struct fault *fault);

/*
 * In init, whose signals are all blocked: sets the signal actions and the bar on new privileges
 * that the command inherits. Init keeps its capabilities, which also keep the command from tracing
 * it.
 */
bool command_bequeath(struct fault *fault);

/* After command_bequeath: takes on every other guard and execs, or reports why not. */
_Noreturn void command_exec(const struct command_start *start, const struct launch *launch);
