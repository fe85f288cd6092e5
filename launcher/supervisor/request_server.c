#include "launcher/supervisor/request_server.h"

#include <stdlib.h>

#include "logs/message.h"
#include "policy/base/clock.h"
#include "policy/base/loop.h"
#include "policy/base/storage.h"

enum {
    SERVER_WAITING_MAX = 8, /* connections that have sent nothing yet */
    SERVER_WAIT_MS = 2000,
    SERVER_BURST = 50, /* connections accepted in one period; the rest wait for the next */
    SERVER_PERIOD_MS = 1000,
};

struct caller {
    struct request_server *server;
    struct event *request; /* NULL in a free slot */
    int fd;
};

struct request_server {
    struct event_base *base;
    int listener;
    struct event *arrival, *period;
    unsigned accepted; /* in this period */
    request_server_handler *handler;
    void *context;
    struct caller callers[SERVER_WAITING_MAX];
};

static struct caller *free_slot(struct request_server *server)
{
    for (size_t i = 0; i < SERVER_WAITING_MAX; i++)
        if (server->callers[i].request == NULL)
            return &server->callers[i];
    return NULL;
}

static void admit(struct request_server *server)
{
    if (server->accepted < SERVER_BURST && free_slot(server) != NULL)
        (void)event_add(server->arrival, NULL);
    else
        (void)event_del(server->arrival);
}

static void on_period(evutil_socket_t fd, short what, void *context)
{
    struct request_server *server = context;

    (void)fd;
    (void)what;
    server->accepted = 0;
    admit(server);
}

static void on_request(evutil_socket_t fd, short what, void *context)
{
    struct caller *caller = context;
    struct request_server *server = caller->server;
    char request[SERVER_REQUEST_MAX];
    const ssize_t length = what & EV_READ ? message_receive(fd, request, sizeof(request), NULL) : 0;

    loop_drop(&caller->request);
    admit(server);
    if (length > 0)
        server->handler(server->context, storage_take(&caller->fd),
                        (struct slice){request, (size_t)length});
    else
        storage_close(&caller->fd);
}

static void on_arrival(evutil_socket_t listener, short what, void *context)
{
    struct request_server *server = context;
    struct caller *caller = free_slot(server);

    (void)what;
    /* A failed accept counts too, so that running out of descriptors does not spin the loop. */
    if (server->accepted++ == 0 &&
        !loop_timer(server->period, clock_limit("SERVER", SERVER_PERIOD_MS)))
        server->accepted = 0;
    const int fd = caller != NULL ? message_accept(listener) : -1;
    if (fd >= 0) {
        *caller =
            (struct caller){server, event_new(server->base, fd, EV_READ, on_request, caller), fd};
        if (!loop_timer(caller->request, clock_limit("CALLER", SERVER_WAIT_MS))) {
            loop_drop(&caller->request);
            storage_close(&caller->fd);
        }
    }
    admit(server);
}

struct request_server *request_server_new(struct event_base *base, int listener,
                                          request_server_handler *handler, void *context)
{
    struct request_server *server = calloc(1, sizeof(*server));

    if (server == NULL) {
        storage_close(&listener);
        return NULL;
    }
    *server = (struct request_server){
        .base = base, .listener = listener, .handler = handler, .context = context};
    server->period = evtimer_new(base, on_period, server);
    server->arrival = loop_watch(base, listener, EV_READ, on_arrival, server);
    if (server->period != NULL && server->arrival != NULL &&
        evutil_make_socket_nonblocking(listener) == 0)
        return server;
    request_server_free(server);
    return NULL;
}

void request_server_free(struct request_server *server)
{
    if (server == NULL)
        return;
    for (size_t i = 0; i < SERVER_WAITING_MAX; i++) {
        if (server->callers[i].request != NULL) {
            loop_drop(&server->callers[i].request);
            storage_close(&server->callers[i].fd);
        }
    }
    loop_drop(&server->arrival);
    loop_drop(&server->period);
    storage_close(&server->listener);
    free(server);
}
