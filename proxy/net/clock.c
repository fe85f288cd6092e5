#include "proxy/net/clock.h"

#include <stdlib.h>
#include <time.h>

#include "policy/text/slice.h"

int64_t clock_now_ms(void)
{
    struct timespec now = {0};

    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t clock_limit(int64_t ms)
{
#ifdef POSTERN_TEST_HOOKS
    const char *text = getenv("POSTERN_TEST_PROXY_SPEEDUP");
    uint64_t factor = 0;

    if (text != NULL && slice_number(slice_of(text), INT32_MAX, &factor) && factor > 0)
        return ms / (int64_t)factor + 1;
#endif
    return ms;
}

bool clock_arm(struct event *timer, int64_t ms)
{
    const struct timeval span = {.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000};

    return event_add(timer, &span) == 0;
}

void clock_free(struct event *timer)
{
    if (timer != NULL)
        event_free(timer);
}
