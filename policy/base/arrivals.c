#include "policy/base/arrivals.h"

#include <errno.h>

static void on_rested(evutil_socket_t fd, short what, void *context)
{
    struct arrivals *arrivals = context;

    (void)fd;
    (void)what;
    if (event_add(arrivals->readable, NULL) != 0)
        arrivals_rest(arrivals);
}

bool arrivals_watch(struct arrivals *arrivals, struct event_base *base, int listener,
                    event_callback_fn callback, void *context)
{
    arrivals->readable = loop_watch(base, listener, EV_READ, callback, context);
    arrivals->rest = evtimer_new(base, on_rested, arrivals);
    return arrivals->readable != NULL && arrivals->rest != NULL;
}

void arrivals_rest(struct arrivals *arrivals)
{
    if (loop_timer(arrivals->rest, ARRIVALS_REST_MS))
        (void)event_del(arrivals->readable);
}

void arrivals_note_failure(struct arrivals *arrivals, int error)
{
    if (error != EAGAIN && error != EINTR && error != ECONNABORTED)
        arrivals_rest(arrivals);
}

void arrivals_stop(struct arrivals *arrivals)
{
    loop_drop(&arrivals->readable);
    loop_drop(&arrivals->rest);
}
