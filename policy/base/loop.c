#include "policy/base/loop.h"

#include <stddef.h>

struct event *loop_watch(struct event_base *base, int fd, short what, event_callback_fn callback,
                         void *context)
{
    struct event *event = event_new(base, fd, (short)(what | EV_PERSIST), callback, context);

    if (event != NULL && event_add(event, NULL) != 0)
        loop_drop(&event);
    return event;
}

bool loop_timer(struct event *event, int64_t ms)
{
    const struct timeval delay = {(long)(ms / 1000), (suseconds_t)(ms % 1000 * 1000)};

    return event != NULL && event_add(event, &delay) == 0;
}

void loop_drop(struct event **event)
{
    if (*event != NULL)
        event_free(*event);
    *event = NULL;
}
