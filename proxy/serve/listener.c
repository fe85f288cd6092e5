#include "proxy/serve/listener.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "policy/config/storage.h"
#include "policy/time/arrivals.h"
#include "proxy/serve/farewell.h"
#include "proxy/serve/front.h"
#include "proxy/serve/opening.h"
#include "proxy/serve/tunnel.h"

enum {
    ACCEPTS_PER_TURN = 32,
    DEFAULT_MAX_CONNECTIONS = 16384,
    DESCRIPTORS_ASIDE = 96, /* for listeners, pipes and those being turned away */
};

struct listener {
    struct server *server;
    LIST_ENTRY(listener) link;
    struct arrivals arrivals;
    bool is_transparent;
};

static const struct reply no_room = {.status = 503, .error = "connection_limit_reached"};

size_t listener_capacity(uint32_t configured, uint64_t descriptors)
{
    const uint64_t wanted = configured > 0 ? configured : DEFAULT_MAX_CONNECTIONS;
    const uint64_t aside =
        descriptors / 2 < DESCRIPTORS_ASIDE ? descriptors / 2 : DESCRIPTORS_ASIDE;
    const uint64_t fitting = (descriptors - aside) / 2;

    return (size_t)(wanted < fitting ? wanted : fitting);
}

/* Accepted sockets inherit the option from their listener. */
static bool prepare(int fd)
{
    const int on = 1;

    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    return evutil_make_socket_nonblocking(fd) == 0;
}

/*
 * There is no congestion within a machine, and a default such as BBR would pace the data all the
 * same, at a tenth more CPU. Every user may choose Reno.
 */
static void spare_local_pacing(const struct server *server, int fd)
{
    static const char reno[] = "reno";
    struct address address;

    if (!server->standalone ||
        (address_of_socket(fd, &address, NULL) && address_is_loopback(&address)))
        (void)setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, reno, sizeof(reno) - 1);
}

/* Answers without keeping anything. Reading first spares most clients a reset. */
static void brush_off(int fd, bool speaks_http, const char *text)
{
    AUTO_BUFFER struct buffer reply = {0};

    if (speaks_http) {
        reply_format(no_room, text, &reply);
        (void)recv(fd, NULL, STREAM_READ_MAX, MSG_TRUNC | MSG_DONTWAIT);
        (void)send(fd, buffer_text(&reply), reply.length, MSG_NOSIGNAL | MSG_DONTWAIT);
    }
    (void)close(fd);
}

static void note_no_room(struct server *server, const char *text)
{
    struct fault notice;

    server->counters.turned_away++;
    fault_format(&notice, 0, "the proxy %s", text);
    report_notice(server->report, notice.text);
}

/* NULL if it was turned away. */
static struct connection *take_in(struct server *server, int fd, bool is_front)
{
    const bool speaks_http = is_front && !tls_context_listens(server->tls);
    struct fault why;

    if (server->counters.open < server->max_connections || connections_evict(server)) {
        struct connection *connection = connection_new(server, fd);
        /* Only at the front is there anything to prove. */
        if (connection != NULL)
            connection->is_admitted = !is_front;
        return connection;
    }
    fault_format(&why, 0, "has too many connections (%zu); raise max_connections or ulimit -n",
                 server->max_connections);
    note_no_room(server, why.text);
    if (!speaks_http || server->counters.open >= server->max_connections + LISTENER_GOODBYES_MAX) {
        brush_off(fd, speaks_http, why.text);
        return NULL;
    }

    struct connection *connection = connection_new(server, fd);
    if (connection != NULL)
        farewell_reply(connection, no_room, why.text);
    return NULL;
}

static void refuse_source(struct connection *connection)
{
    struct server *server = connection->server;

    server->counters.unauthenticated++;
    report_notice(server->report, "a connection from outside clients under [proxy] was refused");
    if (tls_context_listens(server->tls))
        connection_cut(connection);
    else
        farewell_reply(connection, (struct reply){.status = 403, .error = "http_request_denied"},
                       "takes no connections from your address (clients under [proxy])");
}

static void greet(struct listener *listener, int fd, const struct sockaddr_storage *peer)
{
    struct server *server = listener->server;
    struct connection *connection = take_in(server, fd, !listener->is_transparent);

    if (connection == NULL)
        return;
    (void)address_from_socket((const struct sockaddr *)peer, &connection->caller.address, NULL);
    if (listener->is_transparent)
        opening_begin_transparent(connection);
    else if (server->standalone && !clients_cover(server->clients, &connection->caller.address))
        refuse_source(connection);
    else
        front_begin(connection);
}

static void listener_free(struct listener *listener, int fd)
{
    LIST_REMOVE(listener, link);
    arrivals_stop(&listener->arrivals);
    (void)close(fd);
    free(listener);
}

/* Gives up the spare descriptor for a moment, so that the client is told and not left to hang. */
static bool shed(struct listener *listener, int socket)
{
    static const char why[] = "has run out of descriptors; raise ulimit -n";
    struct server *server = listener->server;

    storage_close(&server->spare_fd);

    const int fd = accept4(socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    const bool was_empty = fd < 0 && errno == EAGAIN;
    if (fd >= 0) {
        note_no_room(server, why);
        brush_off(fd, !listener->is_transparent && !tls_context_listens(server->tls), why);
    }
    server->spare_fd = eventfd(0, EFD_CLOEXEC);
    return fd >= 0 || was_empty;
}

/* Returns 0 or an errno. */
static int accept_some(struct listener *listener, int socket, size_t most)
{
    for (size_t i = 0; i < most; i++) {
        struct sockaddr_storage peer = {0};
        socklen_t length = sizeof(peer);
        const int fd =
            accept4(socket, (struct sockaddr *)&peer, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0)
            greet(listener, fd, &peer);
        else if (errno != ECONNABORTED)
            return errno == EAGAIN ? 0 : errno;
    }
    return 0;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct listener *listener = context;
    const int error = accept_some(listener, fd, ACCEPTS_PER_TURN);

    (void)what;
    if (error == 0 || ((error == EMFILE || error == ENFILE) && shed(listener, fd)))
        return;
    /* Whoever made the listener has shut it down. */
    if (error == EINVAL)
        listener_free(listener, fd);
    else
        arrivals_rest(&listener->arrivals);
}

bool listener_adopt(struct server *server, int fd, bool is_transparent)
{
    struct listener *listener = malloc(sizeof(*listener));

    if (listener == NULL) {
        (void)close(fd);
        return false;
    }
    *listener = (struct listener){.server = server, .is_transparent = is_transparent};
    LIST_INSERT_HEAD(&server->listeners, listener, link);
    if (server->spare_fd < 0)
        server->spare_fd = eventfd(0, EFD_CLOEXEC);
    spare_local_pacing(server, fd);
    if (prepare(fd) && arrivals_watch(&listener->arrivals, server->base, fd, on_readable, listener))
        return true;
    listener_free(listener, fd);
    return false;
}

static struct connection *take_over(struct server *server, int fd, bool is_front)
{
    if (prepare(fd))
        return take_in(server, fd, is_front);
    (void)close(fd);
    return NULL;
}

void listener_serve(struct server *server, int fd, const struct target *target)
{
    struct connection *connection = take_over(server, fd, target == NULL);

    if (connection != NULL && target != NULL)
        opening_begin(connection, target, VIA_TRANSPARENT, slice_of(""));
    else if (connection != NULL)
        front_begin(connection);
}

void listener_join(struct server *server, int one, int other)
{
    struct stream *far = stream_new(server->base, other);
    struct connection *connection = take_over(server, one, false);

    if (connection != NULL && far != NULL && prepare(other)) {
        tunnel_begin(connection, far, NULL);
        return;
    }
    stream_free(far);
    if (connection != NULL)
        connection_cut(connection);
}

void listeners_close(struct server *server, bool serve_queued)
{
    for (struct listener *each = LIST_FIRST(&server->listeners), *next; each != NULL; each = next) {
        const int fd = event_get_fd(each->arrivals.readable);
        next = LIST_NEXT(each, link);
        if (serve_queued)
            (void)accept_some(each, fd, SOMAXCONN);
        listener_free(each, fd);
    }
}
