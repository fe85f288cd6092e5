/* Takes from the proxy process all that carrying bytes does not need. */
#pragma once

#include "policy/base/fault.h"

/* NULL if confine_restrict will limit reading too, or else a line for the user. Ask before it. */
const char *confine_shortfall(void);

/*
 * From here on it can run no program, change no file, and signal or trace no other process. Where
 * the kernel has Landlock, it reads only what resolving a name needs. Call it before any thread.
 */
bool confine_restrict(struct fault *fault);
