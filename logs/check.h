/* The answer of `postern check HOST`, worked out with no use of the network. */
#pragma once

#include "policy/config/policy.h"

/*
 * Appends the verdict on HOST[:PORT] or a URL, the line that decides it and any fix, each ending in
 * a newline. For STATUS_USAGE the text is one line of complaint. `client` may be NULL.
 */
enum status check_host(const struct policy *policy, const char *client, struct slice typed,
                       struct buffer *out);
