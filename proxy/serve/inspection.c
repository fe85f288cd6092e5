#include "proxy/serve/inspection.h"

#include <stdlib.h>

#include "proxy/serve/closing.h"
#include "proxy/serve/multiplex.h"
#include "proxy/serve/session.h"

struct inspection {
    struct permit *permit;
    bool is_shaking_hands;
};

static void fail(struct connection *connection, const char *step, const char *cause)
{
    const struct inspection *inspection = connection->state;
    const char *other =
        inspection->is_shaking_hands ? tls_wrong_name(stream_tls(connection->stream)) : NULL;
    const enum via via = inspection->permit->via;
    struct target target;
    struct target named;
    struct record record;
    struct fault detail;

    permit_target(inspection->permit, &target);
    if (other != NULL && target_from_host(&named, slice_of(other), target.port)) {
        record_server_name(&record, via, &target, &named, &(struct verdict){.reason = REASON_SNI});
    } else {
        record_begin(&record, EVENT_FAILED, via, &target);
        fault_format(&detail, 0, "%s: %s", step, cause);
        (void)slice_copy(slice_of(detail.text), record.detail, sizeof(record.detail));
    }
    permit_sign(&record, connection_requester(connection), slice_of(""));
    report_add(connection->worker->report, &record);
    closing_send(connection, slice_of(""));
}

static void hand_over(struct connection *connection, bool is_secure)
{
    struct inspection *inspection = connection->state;
    struct permit *permit = inspection->permit;

    inspection->permit = NULL;
    if (is_secure && tls_chose_http2(stream_tls(connection->stream)))
        multiplex_begin(connection, permit, true);
    else
        session_begin(connection, permit, is_secure);
}

/* True once a handshake has begun. What is not TLS has to be plain HTTP. */
static bool look_at_first_byte(struct connection *connection)
{
    struct inspection *inspection = connection->state;
    struct stream *stream = connection->stream;
    enum stream_status status = stream_flushed(stream);
    struct target target;
    struct fault fault = {"there are too many layers of TLS"};

    if (status == STREAM_OK && stream_input(stream).length == 0)
        status = stream_fill(stream);
    if (status != STREAM_OK) {
        if (status != STREAM_AGAIN)
            connection_close(connection);
        return false;
    }
    if (stream_input(stream).at[0] != TLS_HANDSHAKE_BYTE) {
        hand_over(connection, false);
        return false;
    }
    permit_target(inspection->permit, &target);
    if (!stream_secure(stream, tls_accept_as(connection->worker->tls, stream_carrier(stream),
                                             &target, &fault))) {
        fail(connection, "the proxy cannot stand in for this host", fault.text);
        return false;
    }
    tls_offer_http2(stream_tls(stream));
    inspection->is_shaking_hands = true;
    return true;
}

static void on_ready(struct connection *connection)
{
    const struct inspection *inspection = connection->state;

    if (!inspection->is_shaking_hands && !look_at_first_byte(connection))
        return;

    const enum stream_status status = stream_handshake(connection->stream);
    if (status == STREAM_OK)
        hand_over(connection, true);
    else if (status == STREAM_FAILED)
        fail(connection,
             "this host is inspected, and the client's TLS handshake with postern failed",
             stream_problem(connection->stream));
}

static void on_deadline(struct connection *connection)
{
    fail(connection, "this host is inspected, so only HTTP can reach it",
         "the client sent no request in time");
}

static void release(struct connection *connection)
{
    const struct inspection *inspection = connection->state;

    free(inspection->permit);
}

void inspection_begin(struct connection *connection, struct permit *permit)
{
    static const struct phase phase = {
        .on_ready = on_ready, .on_deadline = on_deadline, .release = release};
    struct inspection *inspection = connection_enter(connection, &phase, sizeof(*inspection));

    if (inspection == NULL) {
        free(permit);
        return;
    }
    inspection->permit = permit;
    connection_set_deadline(connection, CONNECTION_HEAD_MS);
    on_ready(connection);
}
