/*
 * The proxy's port on the host's loopback, which every local user can reach. Only a connection that
 * the broker made for the sandbox is passed on; any other is closed unread.
 */
#pragma once

#include "launcher/isolation/backend.h"

enum {
    GATE_EXPECTED_MAX = 256
};

struct gate;

/* Takes the listener, even when it returns NULL. */
struct gate *gate_new(const struct launch *launch, int listener);
void gate_free(struct gate *gate);

/* Before `socket` connects. `target` is as in proxy_serve. False with errno set. */
bool gate_expect(struct gate *gate, int socket, const struct target *target);

/* After its connect has failed. */
void gate_forget(struct gate *gate, uint64_t cookie);
