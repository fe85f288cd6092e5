/* Gives up every capability for good, for root as for anyone. */
#pragma once

#include <linux/capability.h>
#include <stdint.h>

#include "policy/base/fault.h"

/* Makes it so that no exec, by this process or its descendants, gains a privilege. */
bool privileges_seal(struct fault *fault);

/* In a sealed process: gives up its capabilities, but for those with a bit in `kept`. */
bool privileges_drop(uint32_t kept, struct fault *fault);

/* For one of the first 32 capabilities. */
bool privileges_has(unsigned capability);
