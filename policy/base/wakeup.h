/* Continues this process at a deadline, if a signal has stopped it. */
#pragma once

#include <stdint.h>

struct wakeup;

/* Sends SIGCONT within a second after `deadline_ms`, a time of clock_now_ms. NULL on failure. */
struct wakeup *wakeup_new(int64_t deadline_ms);

/* Cancels it. */
void wakeup_free(struct wakeup *wakeup);
