/* Gives up every capability for good, for root as for anyone. */
#pragma once

#include "policy/text/fault.h"

/* Makes it so that no exec, by this process or its descendants, gains a privilege. */
bool privileges_seal(struct fault *fault);

/* In a sealed process: gives up the capabilities that it still has. */
bool privileges_drop(struct fault *fault);
