#include "proxy/serve/connection.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "policy/base/clock.h"
#include "policy/base/loop.h"
#include "proxy/http/head.h"
#include "proxy/threads/workers.h"

/* Applies a test to each of a worker's connections, and ends those that it is true of. */
static void end_those(struct worker *worker, bool (*test)(struct connection *),
                      void (*end)(struct connection *))
{
    for (struct connection *each = LIST_FIRST(&worker->connections), *next; each != NULL;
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

static void on_open_check(evutil_socket_t fd, short what, void *context)
{
    struct worker *worker = context;
    bool is_to_come = false;

    (void)fd;
    (void)what;
    for (struct connection *each = LIST_FIRST(&worker->connections); each != NULL;
         each = LIST_NEXT(each, link))
        is_to_come |= each->phase->record_open != NULL && each->phase->record_open(each);
    worker->is_checking_open =
        is_to_come && loop_timer(worker->open_check, CONNECTION_OPEN_CHECK_MS);
}

void connection_expect_open(struct connection *connection)
{
    struct worker *worker = connection->worker;

    if (!worker->is_checking_open)
        worker->is_checking_open = loop_timer(worker->open_check, CONNECTION_OPEN_CHECK_MS);
}

/* Two timers for all, so that an idle tunnel needs none of its own. */
static bool start_sweeping(struct worker *worker)
{
    if (worker->open_check == NULL)
        worker->open_check = evtimer_new(worker->base, on_open_check, worker);
    if (worker->sweep != NULL || worker->open_check == NULL)
        return worker->open_check != NULL;
    worker->sweep = event_new(worker->base, -1, EV_PERSIST, on_sweep, worker);
    return worker->sweep != NULL &&
           loop_timer(worker->sweep, clock_limit("PROXY", CONNECTION_SWEEP_MS));
}

bool connections_reserve(struct worker *worker, size_t most)
{
    uint64_t taken = worker->counters->places;

    while (taken < most)
        if (atomic_compare_exchange_weak(&worker->counters->places, &taken, taken + 1))
            return true;
    return false;
}

void connections_release(struct worker *worker)
{
    if (--worker->counters->places == 0 && worker->counters->draining)
        event_active(worker->drained, EV_TIMEOUT, 0);
}

struct connection *connection_new(struct worker *worker, int fd)
{
    struct stream *stream = stream_new(worker->base, fd);
    struct connection *connection = malloc(sizeof(*connection));

    if (stream == NULL || connection == NULL || !start_sweeping(worker)) {
        stream_free(stream);
        free(connection);
        worker->load--;
        connections_release(worker);
        return NULL;
    }
    *connection = (struct connection){.worker = worker,
                                      .stream = stream,
                                      .accepted_ms = (uint32_t)clock_now_ms(),
                                      .program.socket = fd};
    stream_own(stream, connection_on_ready, connection);
    LIST_INSERT_HEAD(&worker->connections, connection, link);
    worker->counters->accepted++;
    worker->counters->open++;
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
    if (connection->hold != HOLD_WAITING)
        connection->phase->on_ready(connection);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct connection *connection = context;

    (void)fd;
    (void)what;
    if (connection->hold == HOLD_WAITING) {
        connection->hold = HOLD_OVER;
        connection_set_deadline(connection, CONNECTION_HEAD_MS);
        connection_on_ready(connection);
    } else if (connection->phase->on_deadline != NULL) {
        connection->phase->on_deadline(connection);
    } else {
        connection_close(connection);
    }
}

/* Without memory for the timer, the sweep still ends the wait. */
void connection_set_deadline(struct connection *connection, int64_t ms)
{
    if (ms == 0) {
        loop_drop(&connection->timer);
        return;
    }
    if (connection->timer == NULL)
        connection->timer = evtimer_new(connection->worker->base, on_timer, connection);
    if (connection->timer != NULL)
        (void)loop_timer(connection->timer, clock_limit("PROXY", ms));
}

const char *connection_client(const struct connection *connection)
{
    return connection->identity.name[0] != '\0' ? connection->identity.name : NULL;
}

struct requester connection_requester(const struct connection *connection)
{
    return (struct requester){connection_client(connection), connection->program.name};
}

static enum admission judge_client(struct connection *connection, struct credentials shown)
{
    struct clients *clients = connection->worker->clients;
    const struct tls *tls = stream_tls(connection->stream);
    int64_t delay_ms = 0;

    if (connection->hold == HOLD_OVER) {
        connection->hold = HOLD_NONE;
        /* A reload may have come meanwhile. */
        return clients_still_admit(clients, &connection->identity)
                   ? (enum admission)connection->held_admission
                   : ADMISSION_UNKNOWN;
    }
    shown.certificate_name = tls != NULL ? tls_peer_name(tls) : NULL;

    const enum admission admission =
        clients_admit(clients, &connection->identity, &shown, &delay_ms);
    if (delay_ms == 0)
        return admission;
    connection->hold = HOLD_WAITING;
    connection->held_admission = admission & 3U;
    connection_set_deadline(connection, delay_ms);
    return ADMISSION_LATER;
}

enum admission connection_admit(struct connection *connection, struct credentials shown)
{
    struct worker *worker = connection->worker;
    const enum admission admission = judge_client(connection, shown);

    connection->is_admitted = admission == ADMISSION_GRANTED;
    worker->counters->unauthenticated += admission == ADMISSION_UNKNOWN;
    worker->counters->turned_away += admission == ADMISSION_FULL;
    /* Many clients ask without one first, so only a wrong one is news. */
    if (admission == ADMISSION_UNKNOWN && shown.authorization.length + shown.user.length > 0)
        report_notice(worker->report, "a client gave the proxy a wrong name or password");
    return admission;
}

bool connection_count_extra(struct connection *connection)
{
    struct worker *worker = connection->worker;

    if (clients_count_extra(worker->clients, &connection->identity)) {
        if (connections_reserve(worker, worker->max_connections))
            return true;
        clients_drop_extra(worker->clients, &connection->identity);
    }
    worker->counters->turned_away++;
    return false;
}

void connection_drop_extra(struct connection *connection)
{
    clients_drop_extra(connection->worker->clients, &connection->identity);
    connections_release(connection->worker);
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
    struct worker *worker = connection->worker;

    leave_phase(connection);
    clients_leave(worker->clients, &connection->identity);
    stream_free(connection->stream);
    loop_drop(&connection->timer);
    LIST_REMOVE(connection, link);
    free(connection->program.name);
    free(connection);
    worker->counters->open--;
    worker->load--;
    connections_release(worker);
}

void connection_cut(struct connection *connection)
{
    stream_abort(connection->stream);
    connection_close(connection);
}

static bool is_no_longer_allowed(struct connection *connection)
{
    const struct worker *worker = connection->worker;
    const struct tls *tls = stream_lowest_tls(connection->stream);

    if (tls != NULL && !tls_peer_holds(tls, worker->tls))
        return true;
    if (worker->standalone &&
        !(connection->is_admitted ? clients_still_admit(worker->clients, &connection->identity)
                                  : clients_cover(worker->clients, &connection->identity.address)))
        return true;
    return connection->phase->review != NULL && !connection->phase->review(connection);
}

void connections_review(struct worker *worker)
{
    (void)interfaces_refresh(&worker->interfaces); /* a failure counts against a permit */
    end_those(worker, is_no_longer_allowed, connection_cut);
}

static bool is_resting(struct connection *connection)
{
    return connection->phase->is_resting != NULL && connection->phase->is_resting(connection);
}

void connections_close_resting(struct worker *worker)
{
    end_those(worker, is_resting, connection_close);
}

void connections_close(struct worker *worker)
{
    end_those(worker, NULL, connection_close);
}

/* The oldest that has not said what it wants, or NULL. */
static struct connection *oldest_unadmitted(struct workers *all, uint32_t now, uint32_t *age_ms)
{
    struct connection *oldest = NULL;
    struct worker *worker = NULL;

    *age_ms = 0;
    for (size_t i = 0; (worker = workers_at(all, i)) != NULL; i++) {
        for (struct connection *each = LIST_FIRST(&worker->connections); each != NULL;
             each = LIST_NEXT(each, link)) {
            if (!each->is_admitted && now - each->accepted_ms >= *age_ms) {
                oldest = each;
                *age_ms = now - each->accepted_ms;
            }
        }
    }
    return oldest;
}

/* A search pauses every worker, so after one in vain the next waits until it could succeed. */
bool connections_evict(struct worker *first)
{
    uint32_t age_ms = 0;

    if (clock_now_ms() < first->next_eviction_ms)
        return false;
    workers_pause(first->all);

    const int64_t now = clock_now_ms();
    struct connection *oldest = oldest_unadmitted(first->all, (uint32_t)now, &age_ms);
    const bool is_due = age_ms >= CONNECTION_GRACE_MS;
    if (is_due)
        connection_close(oldest);
    else
        first->next_eviction_ms = now + CONNECTION_GRACE_MS - age_ms;
    workers_resume(first->all);
    return is_due;
}
