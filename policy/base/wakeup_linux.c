#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "policy/base/wakeup.h"

struct wakeup {
    timer_t timer;
};

struct wakeup *wakeup_new(int64_t deadline_ms)
{
    struct sigevent wake = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    const struct itimerspec when = {.it_value.tv_sec = (time_t)(deadline_ms / 1000) + 1};
    struct wakeup *wakeup = malloc(sizeof(*wakeup));

    if (wakeup == NULL || timer_create(CLOCK_MONOTONIC, &wake, &wakeup->timer) != 0) {
        free(wakeup);
        return NULL;
    }
    if (timer_settime(wakeup->timer, TIMER_ABSTIME, &when, NULL) == 0)
        return wakeup;
    wakeup_free(wakeup);
    return NULL;
}

void wakeup_free(struct wakeup *wakeup)
{
    if (wakeup != NULL)
        (void)timer_delete(wakeup->timer);
    free(wakeup);
}
