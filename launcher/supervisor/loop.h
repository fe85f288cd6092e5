/* Timers, signals and descriptors in the supervisor's event loop. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

/* Makes an event and adds it. NULL on failure. */
struct event *loop_watch(struct event_base *base, int fd, short what, event_callback_fn callback,
                         void *context);

/* Adds an event, which may be NULL for want of memory, with a timeout. */
bool loop_timer(struct event *event, uint64_t ms);

/* Frees `*event` unless it is NULL, and sets it to NULL. */
void loop_drop(struct event **event);

/* Milliseconds on a clock that never goes back. */
int64_t loop_now(void);
