/* Says what the sandbox kept from a command that failed, and which option would give it that. */
#pragma once

#include "policy/files/view.h"

enum caller {
    CALLER_PERSON, /* at a terminal */
    CALLER_SCRIPT,
    CALLER_CLIENT, /* talks to the command through pipes, as to an MCP server */
};

/* Looks at the standard streams, so call it before they are released. */
enum caller failure_find_caller(void);

/*
 * Adds a line for each of the first few arguments that name a hidden path, and one on the dropped
 * variables that the command may have missed, and those of common_refusals.h. Adds nothing unless
 * `status` is that of a failure. `guards_hold` is false if the isolation left git writable.
 */
void failure_explain(const struct view *view, const struct list *words, enum caller caller,
                     int status, bool guards_hold, struct list *lines);
