/*
 * Sets up a new network namespace, which has nothing but loopback. Every address is made local, so
 * that a connection to any of them can be steered to the proxy and no packet has a way out.
 */
#pragma once

#include "launcher/linux/process/channel.h"

#define NETWORK_NAMESERVER "127.0.0.1"

/* Moves the caller into a new one, and brings its loopback up. */
bool network_create(struct fault *fault);

/* Makes the proxy's sockets. The transparent ones are left out where the kernel cannot steer. */
bool network_route_to_proxy(struct handover *handover, uint16_t *proxy_port, struct fault *fault);
