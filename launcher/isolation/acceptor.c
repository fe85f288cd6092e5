#include "launcher/isolation/acceptor.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "policy/time/loop.h"

enum {
    PAUSE_MS = 100
};

struct acceptor {
    int listener;
    struct event *ready, *pause;
    acceptor_callback *callback;
    void *context;
};

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    struct acceptor *acceptor = context;
    const int connection = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    (void)what;
    if (connection >= 0)
        acceptor->callback(acceptor->context, connection);
    /* Out of descriptors, the listener stays ready and the loop would spin. */
    else if (errno != EAGAIN && errno != ECONNABORTED && loop_timer(acceptor->pause, PAUSE_MS))
        event_del(acceptor->ready);
}

static void on_pause_over(evutil_socket_t fd, short what, void *context)
{
    const struct acceptor *acceptor = context;

    (void)fd;
    (void)what;
    if (event_add(acceptor->ready, NULL) < 0)
        (void)loop_timer(acceptor->pause, PAUSE_MS);
}

struct acceptor *acceptor_new(struct event_base *base, int listener, acceptor_callback *callback,
                              void *context)
{
    struct acceptor *acceptor = malloc(sizeof(*acceptor));

    if (acceptor == NULL) {
        close(listener);
        return NULL;
    }
    *acceptor = (struct acceptor){
        .listener = listener,
        .ready = loop_watch(base, listener, EV_READ, on_ready, acceptor),
        .pause = evtimer_new(base, on_pause_over, acceptor),
        .callback = callback,
        .context = context,
    };
    if (acceptor->ready != NULL && acceptor->pause != NULL)
        return acceptor;
    acceptor_free(acceptor);
    return NULL;
}

void acceptor_free(struct acceptor *acceptor)
{
    if (acceptor == NULL)
        return;
    loop_drop(&acceptor->ready);
    loop_drop(&acceptor->pause);
    close(acceptor->listener);
    free(acceptor);
}
