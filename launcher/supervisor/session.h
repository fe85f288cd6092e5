/*
 * The user's end of `postern enter`: sends the command, then relays its terminal, streams and
 * signals. It talks to the sandbox directly, so the supervisor carries none of that.
 */
#pragma once

#include "policy/base/fault.h"

/*
 * `connection` is from sandbox_enter, and the run's own messages arrive on `messages`, unless that
 * is -1. `words` ends with NULL. Returns the exit status, with `why` empty or a line for the user.
 */
int session_run(int connection, int messages, char *const *words, struct fault *why);
