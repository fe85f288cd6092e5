#include "proxy/serve/front.h"

#include "proxy/serve/closing.h"
#include "proxy/serve/session.h"
#include "proxy/serve/socks.h"
#include "proxy/socks/messages.h"

struct front {
    bool is_shaking_hands;
};

static void refuse(struct connection *connection, enum protocol protocol, const char *problem)
{
    struct record record;

    closing_record_malformed(connection, VIA_NONE, NULL, problem, &record);
    closing_explain(connection, protocol, &record, DIAL_FAILED);
}

/* Each of these two is true if the connection is still in this phase, with more to do at once. */

static bool shake_hands(struct connection *connection, struct front *front)
{
    const enum stream_status status = stream_handshake(connection->stream);
    struct fault fault;

    if (status == STREAM_FAILED) {
        connection->worker->counters->unauthenticated++;
        fault_format(&fault, 0, "the TLS handshake with the proxy failed: %s",
                     stream_problem(connection->stream));
        refuse(connection, PROTOCOL_UNKNOWN, fault.text);
        return false;
    }
    front->is_shaking_hands = status == STREAM_AGAIN;
    return status == STREAM_OK;
}

static bool sort(struct connection *connection, struct front *front)
{
    struct worker *worker = connection->worker;
    struct stream *stream = connection->stream;
    const enum stream_status status = stream_fill(stream);
    struct fault fault;

    if (status != STREAM_OK) {
        if (status != STREAM_AGAIN)
            connection_close(connection);
        return false;
    }

    const char first = stream_input(stream).at[0];
    const bool needs_tls = tls_context_listens(worker->tls) && stream_tls(stream) == NULL;
    if (needs_tls && first == TLS_HANDSHAKE_BYTE) {
        front->is_shaking_hands = true;
        if (stream_secure(stream, tls_accept(worker->tls, stream_carrier(stream),
                                             &connection->identity.address, &fault)))
            return true;
        report_notice(worker->report, fault.text);
        connection_cut(connection);
    } else if (needs_tls) {
        refuse(connection, PROTOCOL_HTTP, "this proxy speaks TLS; give its address as https://");
    } else if (first == TLS_HANDSHAKE_BYTE) {
        refuse(connection, PROTOCOL_HTTP,
               "this proxy does not speak TLS; give its address as http://");
    } else if (first == SOCKS_VERSION || first == SOCKS4_VERSION) {
        socks_begin(connection);
    } else {
        session_begin(connection, NULL, false);
    }
    return false;
}

static void on_ready(struct connection *connection)
{
    struct front *front = connection->state;

    while (front->is_shaking_hands ? shake_hands(connection, front) : sort(connection, front))
        continue;
}

static void on_deadline(struct connection *connection)
{
    const struct front *front = connection->state;

    if (front->is_shaking_hands)
        connection_close(connection);
    else
        session_time_out(connection);
}

void front_begin(struct connection *connection)
{
    static const struct phase phase = {.on_ready = on_ready, .on_deadline = on_deadline};

    if (connection_enter(connection, &phase, sizeof(struct front)) == NULL)
        return;
    connection_set_deadline(connection, CONNECTION_HEAD_MS);
    on_ready(connection);
}
