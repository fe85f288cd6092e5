#include "proxy/serve/connection.h"

#include <stdlib.h>

#include "policy/time/clock.h"
#include "policy/time/loop.h"
#include "proxy/http/head.h"

/* Applies a test to every connection, and ends those that it is true of. */
static void end_those(struct server *server, bool (*test)(struct connection *),
                      void (*end)(struct connection *))
{
    for (struct connection *each = LIST_FIRST(&server->connections), *next; each != NULL;
         each = next) {
        next = LIST_NEXT(each, link);
        if (test == NULL || test(each))
            end(each);
    }
}

/*
 * A client's own keep-alives end here, and without any a NAT on the way forgets a quiet tunnel.
 * They start only now, so that the many short tunnels make no system call for them.
 */
static bool has_long_been_silent(struct connection *connection)
{
    if (connection->silent_sweeps == 1) {
        stream_keep_alive(connection->stream);
        if (connection->phase->far_stream != NULL)
            stream_keep_alive(connection->phase->far_stream(connection));
    }
    return ++connection->silent_sweeps > CONNECTION_SILENCE_MS / CONNECTION_SWEEP_MS;
}

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    end_those(context, has_long_been_silent, connection_cut);
}

/* One timer for all, so that an idle tunnel needs none of its own. */
static bool start_sweeping(struct server *server)
{
    if (server->sweep != NULL)
        return true;
    server->sweep = event_new(server->base, -1, EV_PERSIST, on_sweep, server);
    return server->sweep != NULL &&
           loop_timer(server->sweep, clock_limit("PROXY", CONNECTION_SWEEP_MS));
}

struct connection *connection_new(struct server *server, int fd)
{
    struct stream *stream = stream_new(server->base, fd);
    struct connection *connection = malloc(sizeof(*connection));

    if (stream == NULL || connection == NULL || !start_sweeping(server)) {
        stream_free(stream);
        free(connection);
        return NULL;
    }
    *connection = (struct connection){
        .server = server, .stream = stream, .accepted_ms = (uint32_t)clock_now_ms()};
    stream_own(stream, connection_on_ready, connection);
    LIST_INSERT_HEAD(&server->connections, connection, link);
    server->counters.accepted++;
    server->counters.open++;
    return connection;
}

static void leave_phase(struct connection *connection)
{
    if (connection->phase != NULL && connection->phase->release != NULL)
        connection->phase->release(connection);
    free(connection->state);
    connection->phase = NULL;
    connection->state = NULL;
}

void *connection_enter(struct connection *connection, const struct phase *phase, size_t size)
{
    leave_phase(connection);
    connection->state = calloc(1, size);
    if (connection->state == NULL) {
        connection_cut(connection);
        return NULL;
    }
    connection->phase = phase;
    return connection->state;
}

void connection_on_ready(void *context)
{
    struct connection *connection = context;

    connection->silent_sweeps = 0;
    connection->phase->on_ready(connection);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct connection *connection = context;

    (void)fd;
    (void)what;
    if (connection->phase->on_deadline != NULL)
        connection->phase->on_deadline(connection);
    else
        connection_close(connection);
}

/* Without memory for the timer, the sweep still ends the wait. */
void connection_set_deadline(struct connection *connection, int64_t ms)
{
    if (ms == 0) {
        loop_drop(&connection->timer);
        return;
    }
    if (connection->timer == NULL)
        connection->timer = evtimer_new(connection->server->base, on_timer, connection);
    if (connection->timer != NULL)
        (void)loop_timer(connection->timer, clock_limit("PROXY", ms));
}

const char *connection_client(const struct connection *connection)
{
    return connection->caller.name[0] != '\0' ? connection->caller.name : NULL;
}

enum admission connection_admit(struct connection *connection, struct credentials shown)
{
    struct server *server = connection->server;
    const struct tls *tls = stream_tls(connection->stream);

    shown.certificate_name = tls != NULL ? tls_peer_name(tls) : NULL;

    const enum admission admission = clients_admit(server->clients, &connection->caller, &shown);
    connection->is_admitted = admission == ADMISSION_GRANTED;
    server->counters.unauthenticated += admission == ADMISSION_UNKNOWN;
    server->counters.turned_away += admission == ADMISSION_FULL;
    /* Many clients ask without one first, so only a wrong one is news. */
    if (admission == ADMISSION_UNKNOWN && shown.authorization.length + shown.user.length > 0)
        report_notice(server->report, "a client gave the proxy a wrong name or password");
    return admission;
}

bool connection_is_abandoned(struct connection *connection, bool may_be_half_closed)
{
    struct stream *stream = connection->stream;
    enum stream_status status = STREAM_OK;

    while (status == STREAM_OK && stream_input(stream).length < HTTP_HEAD_MAX)
        status = stream_fill(stream);
    if (status != STREAM_ENDED)
        return status == STREAM_FAILED;

    /* No TLS client can do without writing again. */
    const struct slice said = stream_input(stream);
    return !may_be_half_closed || said.length == 0 || said.at[0] == TLS_HANDSHAKE_BYTE;
}

void connection_close(struct connection *connection)
{
    struct server *server = connection->server;

    leave_phase(connection);
    clients_leave(server->clients, &connection->caller);
    stream_free(connection->stream);
    loop_drop(&connection->timer);
    LIST_REMOVE(connection, link);
    free(connection);
    if (--server->counters.open == 0 && server->counters.draining)
        event_active(server->drained, EV_TIMEOUT, 0);
}

void connection_cut(struct connection *connection)
{
    stream_abort(connection->stream);
    connection_close(connection);
}

static bool is_no_longer_allowed(struct connection *connection)
{
    const struct server *server = connection->server;
    const struct tls *tls = stream_lowest_tls(connection->stream);

    if (tls != NULL && !tls_peer_holds(tls, server->tls))
        return true;
    if (server->standalone &&
        !(connection->is_admitted ? clients_still_admit(server->clients, &connection->caller)
                                  : clients_cover(server->clients, &connection->caller.address)))
        return true;
    return connection->phase->review != NULL && !connection->phase->review(connection);
}

void connections_review(struct server *server)
{
    end_those(server, is_no_longer_allowed, connection_cut);
}

static bool is_resting(struct connection *connection)
{
    return connection->phase->is_resting != NULL && connection->phase->is_resting(connection);
}

void connections_close_resting(struct server *server)
{
    end_those(server, is_resting, connection_close);
}

void connections_close(struct server *server)
{
    end_those(server, NULL, connection_close);
}

bool connections_evict(struct server *server)
{
    const uint32_t now = (uint32_t)clock_now_ms();
    struct connection *oldest = NULL;

    for (struct connection *each = LIST_FIRST(&server->connections); each != NULL;
         each = LIST_NEXT(each, link))
        if (!each->is_admitted && now - each->accepted_ms >= CONNECTION_GRACE_MS)
            oldest = each;
    if (oldest == NULL)
        return false;
    connection_close(oldest);
    return true;
}
