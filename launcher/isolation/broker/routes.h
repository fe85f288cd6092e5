/* Decides where a connect of the command's may go: to a server inside, to the proxy, or nowhere. */
#pragma once

#include "launcher/isolation/broker/handlers.h"

/*
 * `order` has a socket of `family`, and a copy of the address that was asked for. Returns 0, with
 * the address to use in its place, or an errno.
 */
int routes_choose(struct broker *broker, const struct call *call, int family,
                  struct connect_order *order);
