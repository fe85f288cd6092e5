/*
 * Passes on one request from `postern log`, `check` or `escalate` inside, which arrives on a named
 * pipe, to the supervisor's message socket; and passes back the replies, with their handles.
 */
#pragma once

#include "launcher/windows/handle.h"

/*
 * Works on a thread of its own. Takes the pipe and the handle of the client's process, which has
 * PROCESS_DUP_HANDLE, whatever the result. `slots` is as for bridge_start.
 */
void requests_start(HANDLE pipe, HANDLE client, const char *socket, HANDLE slots);
