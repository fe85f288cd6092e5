#include "proxy/serve/tunnel.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/net/relay.h"
#include "proxy/serve/closing.h"
#include "proxy/tls/hello.h"

/*
 * The host's bytes flow from the start, since it may speak first. The client's are held until they
 * prove not to be a ClientHello, or its server name has passed.
 */
struct tunnel {
    struct stream *host;
    struct permit *permit;
    struct permit *name; /* for a server name that is not the target's */
    struct gate *gate;   /* while that name is judged */
    struct relay up, down;
    bool is_checked;
    bool was_refused;
};

static void on_ready(struct connection *connection);

static void refuse_hello(struct connection *connection, const char *problem)
{
    struct tunnel *tunnel = connection->state;
    struct target target;
    struct record record;

    tunnel->was_refused = true;
    permit_target(tunnel->permit, &target);
    closing_record_malformed(connection, tunnel->permit->via, &target, problem, &record);
    closing_explain(connection, PROTOCOL_TLS, &record, DIAL_FAILED);
}

static void on_name_judged(void *context, const struct gate_result *result)
{
    struct connection *connection = context;
    struct tunnel *tunnel = connection->state;

    tunnel->gate = NULL;
    tunnel->name = result->permit;
    tunnel->is_checked = result->permit != NULL;
    tunnel->was_refused = result->permit == NULL;
    if (tunnel->was_refused)
        closing_explain(connection, PROTOCOL_TLS, result->record, result->failure);
    else
        on_ready(connection);
}

/* The next two are false if the connection has left this phase. */

static bool judge_name(struct connection *connection, const struct target *name)
{
    struct tunnel *tunnel = connection->state;
    const struct gate_request request = {
        .target = name,
        .via = tunnel->permit->via,
        .goal = GATE_DECISION,
        .client = connection_client(connection),
        .program = &connection->program,
        .tunnel = tunnel->permit,
        .on_done = on_name_judged,
        .context = connection,
    };

    tunnel->gate = gate_open(connection->worker, &request);
    if (tunnel->gate != NULL)
        return true;
    connection_cut(connection);
    return false;
}

static bool check_hello(struct connection *connection)
{
    struct tunnel *tunnel = connection->state;
    struct stream *client = connection->stream;
    enum stream_status status = stream_input(client).length > 0 ? STREAM_OK : stream_fill(client);
    enum hello hello = HELLO_INCOMPLETE;
    struct target name;

    while (status == STREAM_OK && (hello = hello_parse(stream_input(client), tunnel->permit->port,
                                                       &name)) == HELLO_INCOMPLETE)
        status = stream_fill(client);
    if (stream_input(client).length == 0) {
        tunnel->is_checked = status != STREAM_AGAIN;
        return true;
    }
    if (status == STREAM_AGAIN) {
        if (connection->timer == NULL)
            connection_set_deadline(connection, CONNECTION_HEAD_MS);
        return true;
    }
    if (hello == HELLO_MALFORMED || hello == HELLO_INCOMPLETE) {
        refuse_hello(connection, hello == HELLO_MALFORMED ? "the TLS ClientHello cannot be read"
                                                          : "the TLS ClientHello was cut short");
        return false;
    }
    connection_set_deadline(connection, 0);
    if (hello == HELLO_NAMED && strcmp(name.host, tunnel->permit->host) != 0)
        return judge_name(connection, &name);
    tunnel->is_checked = true;
    return true;
}

/*
 * A direction that ends passes its end on, and the other goes on. So it does when a sink turns
 * deaf, since a peer may answer and close without reading all. A reset is passed on as a reset.
 */
static void settle(struct connection *connection, struct tunnel *tunnel)
{
    struct stream *client = connection->stream;
    const bool is_over = tunnel->up.state != RELAY_OPEN && tunnel->down.state != RELAY_OPEN;

    if (tunnel->up.state == RELAY_RESET || tunnel->down.state == RELAY_RESET) {
        stream_abort(tunnel->host);
        connection_cut(connection);
        return;
    }
    /* Closing a plain socket says the same, in one system call less. */
    if (tunnel->up.state == RELAY_ENDED && (!is_over || stream_tls(tunnel->host) != NULL))
        stream_finish(tunnel->host);
    if (tunnel->down.state == RELAY_ENDED && (!is_over || stream_tls(client) != NULL))
        stream_finish(client);
    if (is_over)
        connection_close(connection);
}

static void on_ready(struct connection *connection)
{
    struct tunnel *tunnel = connection->state;
    struct pipes *pipes = connection->worker->pipes;

    if (!tunnel->is_checked && tunnel->gate == NULL && !check_hello(connection))
        return;
    if (tunnel->gate != NULL && gate_is_asking(tunnel->gate) &&
        connection_is_abandoned(connection, false)) {
        connection_close(connection);
        return;
    }
    if (tunnel->is_checked)
        relay_pump(&tunnel->up, connection->stream, tunnel->host, pipes);
    relay_pump(&tunnel->down, tunnel->host, connection->stream, pipes);
    settle(connection, tunnel);
}

static void on_deadline(struct connection *connection)
{
    refuse_hello(connection, "the TLS ClientHello did not arrive in time");
}

static bool record_open(struct connection *connection)
{
    const struct tunnel *tunnel = connection->state;

    return permit_record_open(tunnel->permit, connection->worker, connection_requester(connection),
                              slice_of(""));
}

static bool review(struct connection *connection)
{
    const struct tunnel *tunnel = connection->state;
    const struct permit *const permits[] = {tunnel->permit, tunnel->name};
    struct target target;

    gate_review(tunnel->gate);
    for (size_t i = 0; i < COUNT_OF(permits) && permits[i] != NULL; i++) {
        permit_target(permits[i], &target);
        if (!permit_holds(permits[i], connection->worker, connection_requester(connection)) ||
            rules_inspect(connection->worker->rules, &target)) {
            stream_abort(tunnel->host);
            return false;
        }
    }
    return true;
}

static struct stream *far_stream(const struct connection *connection)
{
    const struct tunnel *tunnel = connection->state;

    return tunnel->host;
}

static void release(struct connection *connection)
{
    struct tunnel *tunnel = connection->state;

    gate_cancel(tunnel->gate);
    relay_release(&tunnel->up, connection->worker->pipes);
    relay_release(&tunnel->down, connection->worker->pipes);
    stream_free(tunnel->host);
    if (tunnel->permit != NULL && !tunnel->was_refused)
        permit_record(tunnel->permit, connection->worker, connection_requester(connection),
                      (struct usage){.sent = tunnel->up.bytes, .received = tunnel->down.bytes});
    free(tunnel->permit);
    free(tunnel->name);
}

void tunnel_begin(struct connection *connection, struct stream *host, struct permit *permit)
{
    static const struct phase phase = {.on_ready = on_ready,
                                       .on_deadline = on_deadline,
                                       .review = review,
                                       .record_open = record_open,
                                       .far_stream = far_stream,
                                       .release = release};
    struct tunnel *tunnel = connection_enter(connection, &phase, sizeof(*tunnel));

    if (tunnel == NULL) {
        stream_free(host);
        free(permit);
        return;
    }
    *tunnel = (struct tunnel){.host = host, .permit = permit, .is_checked = permit == NULL};
    stream_own(host, connection_on_ready, connection);
    connection_expect_open(connection);
    on_ready(connection);
}
