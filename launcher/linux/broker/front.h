/*
 * The proxy's port in the fallback. It is on the host's loopback, which every local user can reach,
 * so only a connection that the broker made for the sandbox is passed on. Others are closed unread.
 */
#pragma once

#include "launcher/linux/broker/handlers.h"

/* Takes the listener. */
struct front *front_new(struct broker *broker, int listener);

/* Before `socket` connects. `dialled` is as in struct report. False with errno set. */
bool front_expect(struct front *front, int socket, struct inet_end dialled);

/* After its connect has failed. */
void front_forget(struct front *front, uint64_t cookie);
