/* Messages that start with where a line of the policy was written. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/config/policy.h"

/* Appends "FILE:LINE" with ~ for home, or a flag's name, or "default". */
void origin_show(const struct policy *policy, struct origin origin, struct buffer *text);

/* Adds a warning to a list, unless it is there. */
void origin_warn(const struct policy *policy, struct origin origin, struct list *warnings,
                 const char *text);

/* Sets a fault. Returns false. */
bool origin_refuse(const struct policy *policy, struct origin origin, struct fault *fault,
                   const char *format, ...) __attribute__((format(printf, 4, 5)));
