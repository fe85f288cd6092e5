/* Takes from the proxy process all that carrying bytes does not need. */
#pragma once

#include <sys/types.h>

#include "policy/text/fault.h"

/*
 * Parts the process from the supervisor's terminal and descriptors, but for `keep`, and ties its
 * life to the supervisor's.
 */
bool confine_detach(int keep, pid_t supervisor, struct fault *fault);

/* Whether confine_restrict will limit reading too. Ask before it. */
bool confine_can_hide_files(void);

/*
 * From here on it can run no program, change no file, and signal or trace no other process. Where
 * the kernel has Landlock, it reads only what resolving a name needs. Call it before any thread.
 */
bool confine_restrict(struct fault *fault);
