/* The services on the host's loopback that `allow = localhost:PORT` brings into a sandbox. */
#pragma once

#include "policy/net/rules.h"

/*
 * Names what a connection to `address` and `port` inside asks the proxy for. False if no rule lets
 * it through. Such a port is brought in by a rule alone, never by asking or learning.
 */
bool localhost_target(const struct rules *rules, const struct address *address, uint16_t port,
                      struct target *target);
