/* Gives up every capability for good, for root as for anyone. */
#pragma once

#include "policy/text/fault.h"

bool privileges_drop(struct fault *fault);
