/* The ports inside a network namespace that the rules call for, kept in step with them. */
#pragma once

#include "launcher/linux/backend.h"

enum {
    PORTS_LOCALHOST_MAX = 128,
    PORTS_UNSTEERED_MAX = 64,
};

struct ports;

/*
 * Each localhost:PORT gets a listener. Unless connections are steered, so does each port that the
 * other rules allow, on every address: servers inside then cannot have that port.
 */
struct ports *ports_new(struct launch *launch);

/* Says what it cannot listen on. The rules stay valid until the next call. */
void ports_follow(struct ports *ports, const struct rules *rules);

void ports_free(struct ports *ports);
