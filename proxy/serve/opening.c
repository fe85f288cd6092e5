#include "proxy/serve/opening.h"

#include <string.h>

#include "proxy/serve/closing.h"
#include "proxy/serve/inspection.h"
#include "proxy/serve/plain.h"
#include "proxy/serve/tunnel.h"
#include "proxy/socks/messages.h"

struct opening {
    struct gate *gate;
    enum via via;
    uint16_t port;
};

/* A transparent client thinks that it talks to the host, so only the port hints at its protocol. */
static enum protocol protocol_of(const struct opening *opening)
{
    if (opening->via == VIA_SOCKS)
        return PROTOCOL_SOCKS;
    if (opening->via == VIA_CONNECT || opening->port == PORT_HTTP)
        return PROTOCOL_HTTP;
    return opening->port == PORT_HTTPS ? PROTOCOL_TLS : PROTOCOL_UNKNOWN;
}

/* If the client has gone, the next phase finds that out. */
static void confirm(struct connection *connection, enum via via)
{
    AUTO_BUFFER struct buffer reply = {0};

    if (via == VIA_CONNECT) {
        (void)stream_send(connection->stream,
                          slice_of("HTTP/1.1 200 Connection established\r\n\r\n"));
    } else if (via == VIA_SOCKS) {
        socks_add_reply(SOCKS_SUCCEEDED, &reply);
        (void)stream_send(connection->stream, buffer_slice(&reply));
    }
}

static void on_gate(void *context, const struct gate_result *result)
{
    struct connection *connection = context;
    struct opening *opening = connection->state;

    opening->gate = NULL;
    if (result->permit == NULL) {
        closing_explain(connection, protocol_of(opening), result->record, result->failure);
        return;
    }
    confirm(connection, opening->via);
    if (result->stream != NULL)
        tunnel_begin(connection, result->stream, result->permit);
    else if (result->no_tunnel != NULL)
        plain_begin(connection, result->permit, result->no_tunnel);
    else
        inspection_begin(connection, result->permit);
}

static void on_ready(struct connection *connection)
{
    const struct opening *opening = connection->state;

    if (gate_is_asking(opening->gate) && connection_is_abandoned(connection, true))
        connection_close(connection);
}

static bool review(struct connection *connection)
{
    const struct opening *opening = connection->state;

    gate_review(opening->gate);
    return true;
}

static void release(struct connection *connection)
{
    const struct opening *opening = connection->state;

    gate_cancel(opening->gate);
}

void opening_begin(struct connection *connection, const struct target *target, enum via via,
                   struct slice proxies)
{
    static const struct phase phase = {.on_ready = on_ready, .review = review, .release = release};
    const struct gate_request request = {
        .target = target,
        .via = via,
        .goal = GATE_TUNNEL,
        .client = connection_client(connection),
        .program = &connection->program,
        .proxies = proxies,
        .on_done = on_gate,
        .context = connection,
    };
    struct opening *opening = connection_enter(connection, &phase, sizeof(*opening));

    if (opening == NULL)
        return;
    connection_set_deadline(connection, 0);
    *opening = (struct opening){gate_open(connection->worker, &request), via, target->port};
    if (opening->gate == NULL)
        connection_cut(connection);
    else
        on_ready(connection);
}

void opening_begin_transparent(struct connection *connection)
{
    struct address address;
    struct target target;
    struct record record;
    uint16_t port = 0;

    if (!address_of_socket(stream_socket(connection->stream), &address, &port)) {
        connection_cut(connection);
        return;
    }
    if (!stub_target(connection->worker->stub, &address, port, &target)) {
        closing_record_malformed(connection, VIA_TRANSPARENT, &target,
                                 "the sandbox's resolver gave that address to no name", &record);
        closing_send(connection, slice_of(""));
        return;
    }
    if (strcmp(target.host, "127.0.0.1") == 0 || strcmp(target.host, "::1") == 0)
        (void)target_from_host(&target, slice_of("localhost"), port);
    opening_begin(connection, &target, VIA_TRANSPARENT, slice_of(""));
}
