/*
 * Starts a helper process, such as the proxy or the broker, by executing postern afresh. A helper
 * that was only forked would keep all of the supervisor's memory, and with it every key in the
 * caller's environment.
 */
#pragma once

#include <sys/types.h>

#include "policy/base/fault.h"

enum {
    HELPER_SOCKET = 3 /* what helper_socket gives on every system but Windows */
};

/* In a helper: its socket to the supervisor. */
int helper_socket(void);

/*
 * Executes this program with `name` as its only argument, argv[0], which postern.c looks up in its
 * table of helpers. The helper gets an empty environment, /dev/null as its standard streams, a
 * process group of its own and `socket`, which stays the caller's. Everything else must be sent to
 * it.
 *
 * All signals stay blocked in the helper: a service manager may send TERM to every process of a
 * unit, and it is the supervisor that decides when to stop. Returns its id, or -1.
 */
pid_t helper_start(const char *name, int socket, struct fault *fault);

/*
 * The same, in place of the calling process, which has all signals blocked and whose parent made
 * `socket`. It stays in its session. Returns only on failure.
 */
void helper_exec(const char *name, int socket, struct fault *fault);

/*
 * The first call in a helper. Closes the descriptors that it was not meant to get, bars other
 * processes from tracing it or reading its memory, and on Linux has it killed when the supervisor
 * ends. Elsewhere it must end when its socket closes.
 */
bool helper_enter(const char *name, struct fault *fault);
