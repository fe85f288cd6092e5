/* Copies from one descriptor to another in the event loop, reading no faster than it can write. */
#pragma once

#include <event2/event.h>

#include "policy/base/slice.h"

struct pump_hooks {
    void *context;
    /* Asked before each read; false stops the pump until it is started again. May be NULL. */
    bool (*may_read)(void *context);
    /* Sees what was read before it is written. May be NULL. */
    void (*on_bytes)(void *context, struct slice bytes);
    /* The source has ended or the sink has failed, and the pump has stopped. May be NULL. */
    void (*on_end)(void *context, bool sink_failed);
};

struct pump;

/* It starts stopped. The descriptors stay the caller's. */
struct pump *pump_new(struct event_base *base, int from, int to, struct pump_hooks hooks);

void pump_start(struct pump *pump);
void pump_stop(struct pump *pump);

/* Moves what a non-blocking source has ready, up to a bound. True if nothing is left unwritten. */
bool pump_flush(struct pump *pump);

/* Removes and returns what was read but not yet written. It is valid until the pump next reads. */
struct slice pump_take(struct pump *pump);

void pump_free(struct pump *pump);
