/* The command's own process, from init's fork to the exec. */
#pragma once

#include "launcher/backend/exec.h"
#include "launcher/linux/backend.h"

struct command_start {
    struct exec_plan plan;
    int ruleset; /* of Landlock, or -1 */
    int filter;
    int starter_socket; /* the end that the starter reads */
    pid_t starter;      /* set by command_exec, in memory that it shares with init; or 0 */
};

/* In init: copies all that the exec needs, since postern's arguments are wiped before it. */
bool command_prepare(struct command_start *start, const struct launch *launch, struct fault *fault);

/* In a child of init: takes on the guards and execs, or reports why not. */
_Noreturn void command_exec(struct command_start *start, const struct launch *launch);
