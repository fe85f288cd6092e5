#include "launcher/linux/acceptor.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "policy/base/arrivals.h"

struct acceptor {
    int listener;
    struct arrivals arrivals;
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
    else
        arrivals_note_failure(&acceptor->arrivals, errno);
}

struct acceptor *acceptor_new(struct event_base *base, int listener, acceptor_callback *callback,
                              void *context)
{
    struct acceptor *acceptor = malloc(sizeof(*acceptor));

    if (acceptor == NULL) {
        close(listener);
        return NULL;
    }
    *acceptor = (struct acceptor){.listener = listener, .callback = callback, .context = context};
    if (arrivals_watch(&acceptor->arrivals, base, listener, on_ready, acceptor))
        return acceptor;
    acceptor_free(acceptor);
    return NULL;
}

void acceptor_free(struct acceptor *acceptor)
{
    if (acceptor == NULL)
        return;
    arrivals_stop(&acceptor->arrivals);
    close(acceptor->listener);
    free(acceptor);
}
