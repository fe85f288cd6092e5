/* Timers, signals and descriptors in an event loop: the supervisor's or the proxy's. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

/* A loop for a process that watches terminals and signals. NULL on failure. */
struct event_base *loop_new(void);

/* The same, and it can also watch a regular file, as a standard stream may be. */
struct event_base *loop_new_for_files(void);

/* Makes a persistent event and adds it. NULL on failure. */
struct event *loop_watch(struct event_base *base, int fd, short what, event_callback_fn callback,
                         void *context);

/* Starts or restarts the timeout of an event, which may be NULL for want of memory. */
bool loop_timer(struct event *event, int64_t ms);

/* Frees `*event` unless it is NULL, and sets it to NULL. */
void loop_drop(struct event **event);
