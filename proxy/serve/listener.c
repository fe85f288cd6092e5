#include "proxy/serve/listener.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "policy/base/arrivals.h"
#include "policy/base/fd.h"
#include "policy/base/storage.h"
#include "proxy/serve/closing.h"
#include "proxy/serve/front.h"
#include "proxy/serve/opening.h"
#include "proxy/serve/tunnel.h"
#include "proxy/threads/workers.h"

enum {
    ACCEPTS_PER_TURN = 32,
    DEFAULT_MAX_CONNECTIONS = 16384,
    DESCRIPTORS_ASIDE = 96, /* for listeners, pipes and those being turned away */
};

struct listener {
    struct worker *worker;
    LIST_ENTRY(listener) link;
    struct arrivals arrivals;
    bool is_transparent;
};

/* A connection on its way from the first worker to the one that will serve it. */
struct handoff {
    struct task task;
    enum handoff_kind {
        HANDOFF_FRONT,
        HANDOFF_TRANSPARENT, /* its local address is its target */
        HANDOFF_TARGET,
        HANDOFF_JOIN,
    } kind;
    int fd;
    int other; /* for HANDOFF_JOIN, and otherwise -1 */
    struct address source;
    struct target target;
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

static void avoid_local_pacing(const struct worker *worker, int fd)
{
    struct address address;

    if (!worker->standalone ||
        (address_of_socket(fd, &address, NULL) && address_is_loopback(&address)))
        fd_mark_local(fd);
}

/* Answers without keeping anything. Reading first spares most clients a reset. */
static void brush_off(int fd, bool speaks_http, const char *text)
{
    AUTO_BUFFER struct buffer reply = {0};

    if (speaks_http) {
        char unwanted[STREAM_READ_MAX] UNZEROED;

        reply_format(no_room, text, &reply);
        (void)recv(fd, unwanted, sizeof(unwanted), MSG_DONTWAIT);
        (void)send(fd, buffer_text(&reply), reply.length, MSG_NOSIGNAL | MSG_DONTWAIT);
    }
    (void)close(fd);
}

static void note_no_room(struct worker *worker, const char *text)
{
    struct fault notice;

    worker->counters->turned_away++;
    fault_format(&notice, 0, "the proxy %s", text);
    report_notice(worker->report, notice.text);
}

static void turn_away(struct worker *worker, int fd, bool is_front)
{
    const bool speaks_http = is_front && !tls_context_listens(worker->tls);
    struct fault why;

    fault_format(&why, 0, "has too many connections (%zu); raise max_connections or ulimit -n",
                 worker->max_connections);
    note_no_room(worker, why.text);
    if (!speaks_http ||
        !connections_reserve(worker, worker->max_connections + LISTENER_GOODBYES_MAX)) {
        brush_off(fd, speaks_http, why.text);
        return;
    }
    worker->load++;

    struct connection *connection = connection_new(worker, fd);
    if (connection != NULL)
        closing_reply(connection, no_room, why.text);
}

static void refuse_source(struct connection *connection)
{
    struct worker *worker = connection->worker;

    worker->counters->unauthenticated++;
    report_notice(worker->report, "a connection from outside clients under [proxy] was refused");
    if (tls_context_listens(worker->tls))
        connection_cut(connection);
    else
        closing_reply(connection, (struct reply){.status = 403, .error = "http_request_denied"},
                      "takes no connections from your address (clients under [proxy])");
}

static void join(struct connection *connection, int other)
{
    struct stream *far = stream_new(connection->worker->base, other);

    if (far != NULL)
        tunnel_begin(connection, far, NULL);
    else
        connection_cut(connection);
}

static void begin(struct connection *connection, struct handoff *handoff)
{
    const struct worker *worker = connection->worker;

    connection->identity.address = handoff->source;
    /* Only at the front is there anything to prove. */
    connection->is_admitted = handoff->kind != HANDOFF_FRONT;
    if (handoff->kind == HANDOFF_TRANSPARENT)
        opening_begin_transparent(connection);
    else if (handoff->kind == HANDOFF_TARGET)
        opening_begin(connection, &handoff->target, VIA_TRANSPARENT, slice_of(""));
    else if (handoff->kind == HANDOFF_JOIN)
        join(connection, storage_take(&handoff->other));
    else if (worker->standalone && !clients_cover(worker->clients, &handoff->source))
        refuse_source(connection);
    else
        front_begin(connection);
}

static void on_handoff(struct worker *worker, struct task *task)
{
    struct handoff *handoff = (struct handoff *)task;
    struct connection *connection = connection_new(worker, handoff->fd);

    if (connection != NULL)
        begin(connection, handoff);
    storage_close(&handoff->other);
    free(handoff);
}

/* Gives a connection to a worker, or turns it away. */
static void take_in(struct worker *first, struct handoff arrived)
{
    struct handoff *handoff = malloc(sizeof(*handoff));

    if (handoff != NULL &&
        (connections_reserve(first, first->max_connections) ||
         (connections_evict(first) &&
          connections_reserve(first, first->max_connections + LISTENER_GOODBYES_MAX)))) {
        *handoff = arrived;
        handoff->task.run = on_handoff;
        workers_assign(first->all, &handoff->task);
        return;
    }
    free(handoff);
    storage_close(&arrived.other);
    turn_away(first, arrived.fd, arrived.kind == HANDOFF_FRONT);
}

static void greet(struct listener *listener, int fd, const struct sockaddr_storage *peer)
{
    struct handoff arrived = {
        .kind = listener->is_transparent ? HANDOFF_TRANSPARENT : HANDOFF_FRONT,
        .fd = fd,
        .other = -1,
    };

    (void)address_from_socket((const struct sockaddr *)peer, &arrived.source, NULL);
    take_in(listener->worker, arrived);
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
    struct worker *worker = listener->worker;

    storage_close(&worker->spare_fd);

    const int fd = fd_accept(socket, NULL, NULL);
    const bool was_empty = fd < 0 && errno == EAGAIN;
    if (fd >= 0) {
        note_no_room(worker, why);
        brush_off(fd, !listener->is_transparent && !tls_context_listens(worker->tls), why);
    }
    worker->spare_fd = fd_spare();
    return fd >= 0 || was_empty;
}

/* Returns 0 or an errno. */
static int accept_some(struct listener *listener, int socket, size_t most)
{
    for (size_t i = 0; i < most; i++) {
        struct sockaddr_storage peer = {0};
        socklen_t length = sizeof(peer);
        const int fd = fd_accept(socket, (struct sockaddr *)&peer, &length);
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

bool listener_adopt(struct worker *worker, int fd, bool is_transparent)
{
    struct listener *listener = malloc(sizeof(*listener));

    if (listener == NULL) {
        (void)close(fd);
        return false;
    }
    *listener = (struct listener){.worker = worker, .is_transparent = is_transparent};
    LIST_INSERT_HEAD(&worker->listeners, listener, link);
    if (worker->spare_fd < 0)
        worker->spare_fd = fd_spare();
    avoid_local_pacing(worker, fd);
    if (prepare(fd) && arrivals_watch(&listener->arrivals, worker->base, fd, on_readable, listener))
        return true;
    listener_free(listener, fd);
    return false;
}

void listener_serve(struct worker *worker, int fd, const struct target *target)
{
    struct handoff arrived = {.kind = HANDOFF_FRONT, .fd = fd, .other = -1};

    if (target != NULL) {
        arrived.kind = HANDOFF_TARGET;
        arrived.target = *target;
    }
    if (prepare(fd))
        take_in(worker, arrived);
    else
        (void)close(fd);
}

void listener_join(struct worker *worker, int one, int other)
{
    if (prepare(one) && prepare(other)) {
        take_in(worker, (struct handoff){.kind = HANDOFF_JOIN, .fd = one, .other = other});
        return;
    }
    (void)close(one);
    (void)close(other);
}

void listeners_close(struct worker *worker, bool serve_queued)
{
    for (struct listener *each = LIST_FIRST(&worker->listeners), *next; each != NULL; each = next) {
        const int fd = event_get_fd(each->arrivals.readable);
        next = LIST_NEXT(each, link);
        if (serve_queued)
            (void)accept_some(each, fd, SOMAXCONN);
        listener_free(each, fd);
    }
}
