/*
 * Connects the command's sockets for it. The broker never waits in a connect, as the server may be
 * waiting for the broker. Where a blocking socket would wait, the connect is tried again later.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/xattr.h>

#include "launcher/linux/broker/copies.h"
#include "launcher/linux/broker/front.h"
#include "launcher/linux/broker/sockets.h"
#include "launcher/linux/process/procfs.h"
#include "policy/base/clock.h"
#include "policy/base/loop.h"
#include "policy/base/storage.h"

enum {
    WAITING_MAX = 256,
    RETRY_MS = 20,
    WOULD_WAIT = -3, /* beside the results in call.h */
};

struct waiting {
    struct broker *broker;
    struct connect_order order;
    struct event *retry;
    int64_t deadline; /* by SO_SNDTIMEO */
};

static int connect_once(const struct connect_order *order)
{
    return connect(order->socket, (const struct sockaddr *)&order->address, order->length) == 0
               ? 0
               : errno;
}

/* The command shares the flag, and can stall the broker, and so itself, by clearing it. */
static int attempt(const struct connect_order *order)
{
    const int flags = fcntl(order->socket, F_GETFL);

    if (flags >= 0 && (flags & O_NONBLOCK))
        return connect_once(order);
    if (flags < 0 || fcntl(order->socket, F_SETFL, flags | O_NONBLOCK) < 0)
        return errno;
    int error = connect_once(order);
    /* On loopback the handshake is over by now, and a second call gives its result. */
    if (error == EINPROGRESS)
        error = connect_once(order);
    if (fcntl(order->socket, F_SETFL, flags) < 0)
        return errno;
    return error == EALREADY || (error == EAGAIN && order->family == AF_UNIX) ? WOULD_WAIT : error;
}

/* Closes the order's descriptors, and returns `error`. */
static int finish(struct broker *broker, struct connect_order *order, int error)
{
    const bool under_way =
        error == 0 || error == EINPROGRESS || error == EALREADY || error == EISCONN;

    /* A copy would keep the connection open. But a datagram socket may connect again. */
    if (under_way && order->type != SOCK_DGRAM && broker->copies != NULL)
        copies_drop(broker->copies, copies_cookie(order->socket));
    if (!under_way && broker->front != NULL)
        front_forget(broker->front, copies_cookie(order->socket));
    storage_close(&order->socket);
    storage_close(&order->file);
    return error;
}

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    struct waiting *waiting = context;
    struct connect_order *order = &waiting->order;
    int error = attempt(order);

    (void)fd;
    (void)what;
    if (error == WOULD_WAIT && call_still_waits(&order->call) && clock_now_ms() < waiting->deadline)
        return;
    if (error == WOULD_WAIT)
        error = order->family == AF_UNIX ? EAGAIN : EINPROGRESS;
    call_answer(&order->call, finish(waiting->broker, order, error));
    waiting->broker->connects_waiting--;
    event_free(waiting->retry);
    free(waiting);
}

/* A TCP socket becomes writable when it connects. Nothing tells of room at a Unix server. */
static int try_later(struct broker *broker, struct connect_order *order)
{
    struct waiting *waiting =
        broker->connects_waiting < WAITING_MAX ? malloc(sizeof(*waiting)) : NULL;
    struct timeval most = {0};
    socklen_t size = sizeof(most);

    if (waiting == NULL)
        return finish(broker, order, EAGAIN);
    *waiting = (struct waiting){.broker = broker, .order = *order, .deadline = INT64_MAX};
    if (getsockopt(order->socket, SOL_SOCKET, SO_SNDTIMEO, &most, &size) == 0 &&
        timerisset(&most) && most.tv_sec < INT32_MAX)
        waiting->deadline = clock_now_ms() + most.tv_sec * 1000 + most.tv_usec / 1000;
    waiting->retry =
        order->family == AF_UNIX
            ? event_new(broker->base, -1, EV_PERSIST, on_retry, waiting)
            : event_new(broker->base, order->socket, EV_WRITE | EV_PERSIST, on_retry, waiting);
    if (loop_timer(waiting->retry, RETRY_MS)) {
        broker->connects_waiting++;
        return CALL_ANSWERED;
    }
    loop_drop(&waiting->retry);
    free(waiting);
    return finish(broker, order, ENOMEM);
}

/* Some programs learn how a connect went by calling it again, and expect EISCONN. Keeps errno. */
static bool is_tcp(const struct call *call)
{
    char link[PROCFS_NAME_SIZE], protocol[sizeof("TCPv6")] = "";
    const int error = errno;

    (void)getxattr(procfs_descriptor(call->thread, call_int(call, 0), link), "system.sockprotoname",
                   protocol, sizeof(protocol));
    errno = error;
    return strncmp(protocol, "TCP", strlen("TCP")) == 0;
}

int broker_connect(struct broker *broker, const struct call *call)
{
    struct connect_order order = {.call = *call, .socket = sockets_get(broker, call), .file = -1};

    /*
     * Landlock judges a Unix socket by itself here, and refuses every TCP socket that another
     * thread might put in its place. No other kind that could leave the host can be made.
     */
    if (order.socket < 0 && broker->guards.unix_guard == UNIX_BY_LANDLOCK && !is_tcp(call))
        return CALL_CONTINUE;
    if (order.socket < 0)
        return errno;
    order.type = sockets_option(order.socket, SO_TYPE);
    order.family = sockets_option(order.socket, SO_DOMAIN);

    int result =
        order.family < 0 ? errno : sockets_read_address(call, &order.address, &order.length);
    if (result == 0)
        result = broker_route(broker, &order);
    if (result == 0)
        result = attempt(&order);
    return result == WOULD_WAIT ? try_later(broker, &order) : finish(broker, &order, result);
}
