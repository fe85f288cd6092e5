#include "launcher/isolation/acceptor.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    BACKLOG = 4096,
    PAUSE_US = 100000,
};

const struct address acceptor_loopback4 = {{[10] = 0xff, 0xff, 127, 0, 0, 1}};
const struct address acceptor_loopback6 = {{[15] = 1}};

struct acceptor {
    int listener;
    struct event *ready, *pause;
    acceptor_callback *callback;
    void *context;
};

uint16_t acceptor_listen(int fd, const struct address *address, uint16_t port)
{
    const int on = 1;
    struct sockaddr_storage local;
    socklen_t length = address_to_socket(address, port, &local);
    struct address bound;

    if (fd < 0 || (port != 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0) ||
        bind(fd, (struct sockaddr *)&local, length) < 0 || listen(fd, BACKLOG) < 0 ||
        getsockname(fd, (struct sockaddr *)&local, &length) < 0 ||
        !address_from_socket((struct sockaddr *)&local, &bound, &port))
        return 0;
    return port;
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    const struct timeval pause = {.tv_usec = PAUSE_US};
    struct acceptor *acceptor = context;
    const int connection = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    (void)what;
    if (connection >= 0)
        acceptor->callback(acceptor->context, connection);
    /* Out of descriptors, the listener stays ready and the loop would spin. */
    else if (errno != EAGAIN && errno != ECONNABORTED && event_add(acceptor->pause, &pause) == 0)
        event_del(acceptor->ready);
}

static void on_pause_over(evutil_socket_t fd, short what, void *context)
{
    const struct acceptor *acceptor = context;

    (void)fd;
    (void)what;
    event_add(acceptor->ready, NULL);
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
        .ready = event_new(base, listener, EV_READ | EV_PERSIST, on_ready, acceptor),
        .pause = evtimer_new(base, on_pause_over, acceptor),
        .callback = callback,
        .context = context,
    };
    if (acceptor->ready != NULL && acceptor->pause != NULL && event_add(acceptor->ready, NULL) == 0)
        return acceptor;
    acceptor_free(acceptor);
    return NULL;
}

void acceptor_free(struct acceptor *acceptor)
{
    if (acceptor == NULL)
        return;
    if (acceptor->ready != NULL)
        event_free(acceptor->ready);
    if (acceptor->pause != NULL)
        event_free(acceptor->pause);
    close(acceptor->listener);
    free(acceptor);
}
