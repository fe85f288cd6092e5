/*
 * Watches a listener, and can stop for a moment. One whose connection cannot be accepted, for want
 * of a descriptor or of room, stays readable and would spin the loop.
 */
#pragma once

#include "policy/base/loop.h"

enum {
    ARRIVALS_REST_MS = 100
};

/* Starts as zero, and must not move once it is watching. */
struct arrivals {
    struct event *readable, *rest;
};

/* False when out of memory. The listener stays the caller's. */
bool arrivals_watch(struct arrivals *arrivals, struct event_base *base, int listener,
                    event_callback_fn callback, void *context);

void arrivals_rest(struct arrivals *arrivals);

/* Rests after a failure of accept that trying again at once would only repeat. */
void arrivals_note_failure(struct arrivals *arrivals, int error);

/* Harmless for one that is zero. */
void arrivals_stop(struct arrivals *arrivals);
