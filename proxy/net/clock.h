/* Durations and deadlines, in milliseconds of a clock that never steps. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

int64_t clock_now_ms(void);

/* One of the proxy's fixed time limits. Tests may shorten them all. */
int64_t clock_limit(int64_t ms);

/* Starts or restarts a timer. */
bool clock_arm(struct event *timer, int64_t ms);

/* As event_free, and accepts NULL. */
void clock_free(struct event *timer);
