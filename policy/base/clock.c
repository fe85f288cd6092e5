#include "policy/base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "policy/base/slice.h"

int64_t clock_now_ms(void)
{
    struct timespec now = {0};

    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t clock_limit(const char *group, int64_t ms)
{
#ifdef POSTERN_TEST_HOOKS
    char name[64];
    const int length = snprintf(name, sizeof name, "POSTERN_TEST_%s_SPEEDUP", group);
    const char *text = length > 0 && (size_t)length < sizeof name ? getenv(name) : NULL;
    uint64_t factor = 0;

    if (text != NULL && slice_number(slice_of(text), INT32_MAX, &factor) && factor > 0)
        return ms / (int64_t)factor + 1;
#else
    (void)group;
#endif
    return ms;
}
