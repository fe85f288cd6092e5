/* Finds out what keeps namespaces from postern on this host. */
#pragma once

#include "policy/base/fault.h"

/* Takes the failed probe's errno and fault. Adds the cause to that, and returns the fix. */
const char *obstacles_explain(int error, struct fault *lack);
