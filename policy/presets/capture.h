/* Runs an installed tool for its answer, where no workspace can forge it. */
#pragma once

#include "policy/config/policy.h"

/* Appends what `words`, whose first is an absolute path, prints. Time and size are bounded. */
bool capture_output(const struct policy *policy, char *const *words, struct buffer *out,
                    struct fault *fault);
