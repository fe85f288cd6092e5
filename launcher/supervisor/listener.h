/* TCP listeners on the host's side. */
#pragma once

#include "policy/base/fault.h"
#include "policy/net/target.h"

/* `where` is an address. Returns a socket that does not block, or -1 with errno set as well. */
int listener_open(const struct target *where, struct fault *fault);

/* The address that it really has, which differs when port 0 was asked for. */
bool listener_address(int listener, struct target *where);
