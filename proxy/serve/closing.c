#include "proxy/serve/closing.h"

#include "logs/hint.h"
#include "proxy/socks/messages.h"

struct closing {
    struct report_wait logging;
    struct buffer last;
    bool has_sent, is_lingering;
};

static const struct {
    uint16_t status;
    enum socks_code code;
    const char *error;
} failures[DIAL_CONNECTED] = {
    [DIAL_FAILED] = {502, SOCKS_FAILED, "destination_unavailable"},
    [DIAL_NO_SUCH_NAME] = {502, SOCKS_HOST_UNREACHABLE, "dns_error"},
    [DIAL_LOOKUP_TIMEOUT] = {504, SOCKS_TIMED_OUT, "dns_timeout"},
    [DIAL_NO_ADDRESS_PASSED] = {403, SOCKS_NOT_ALLOWED, "destination_ip_prohibited"},
    [DIAL_REFUSED] = {502, SOCKS_CONNECTION_REFUSED, "connection_refused"},
    [DIAL_UNREACHABLE] = {502, SOCKS_NETWORK_UNREACHABLE, "destination_ip_unroutable"},
    [DIAL_TIMEOUT] = {504, SOCKS_TIMED_OUT, "connection_timeout"},
    [DIAL_TLS_FAILED] = {502, SOCKS_FAILED, "tls_protocol_error"},
    [DIAL_UPSTREAM_FAILED] = {502, SOCKS_FAILED, "destination_unavailable"},
    [DIAL_LOOP] = {508, SOCKS_FAILED, "proxy_loop_detected"},
    [DIAL_EXHAUSTED] = {503, SOCKS_FAILED, "connection_limit_reached"},
};

static void on_ready(struct connection *connection)
{
    struct closing *closing = connection->state;
    struct stream *stream = connection->stream;
    enum stream_status input = STREAM_OK;

    if (!closing->has_sent)
        return;
    while (input == STREAM_OK) {
        stream_consume(stream, SIZE_MAX);
        input = stream_fill(stream);
    }

    const enum stream_status output = stream_flushed(stream);
    if (output == STREAM_FAILED || input == STREAM_FAILED ||
        (output == STREAM_OK && input == STREAM_ENDED)) {
        connection_close(connection);
    } else if (output == STREAM_OK && !closing->is_lingering) {
        closing->is_lingering = true;
        connection_set_deadline(connection, CLOSING_LINGER_MS);
    }
}

static void release(struct connection *connection)
{
    struct closing *closing = connection->state;

    report_cancel(&closing->logging);
    buffer_free(&closing->last);
}

static const struct phase phase = {.on_ready = on_ready, .release = release};

static void send_last(struct connection *connection)
{
    struct closing *closing = connection->state;

    closing->has_sent = true;
    if (closing->last.length > 0)
        (void)stream_send(connection->stream, buffer_slice(&closing->last));
    stream_finish(connection->stream);
    connection_set_deadline(connection, CLOSING_FLUSH_MS);
    on_ready(connection);
}

static void on_logged(void *context)
{
    struct connection *connection = context;
    const struct closing *closing = connection->state;

    if (closing->last.length == 0 || closing->last.failed)
        connection_cut(connection);
    else
        send_last(connection);
}

void closing_begin(struct connection *connection)
{
    if (connection_enter(connection, &phase, sizeof(struct closing)) != NULL)
        send_last(connection);
}

void closing_send(struct connection *connection, struct slice last)
{
    struct closing *closing = connection_enter(connection, &phase, sizeof(*closing));

    if (closing == NULL)
        return;
    connection_set_deadline(connection, 0);
    buffer_add(&closing->last, last);
    closing->logging = (struct report_wait){.on_logged = on_logged, .context = connection};
    if (!report_await(connection->worker->report, connection->worker->base, &closing->logging))
        on_logged(connection);
}

void closing_reply(struct connection *connection, struct reply reply, const char *text)
{
    AUTO_BUFFER struct buffer last = {0};

    reply_format(reply, text, &last);
    closing_send(connection, last.failed ? slice_of("") : buffer_slice(&last));
}

/* A client with a name may be far away even when a balancer on this machine brings it here. */
static bool is_remote(const struct connection *connection)
{
    return connection->worker->standalone && (connection_client(connection) != NULL ||
                                              !address_is_loopback(&connection->identity.address));
}

void closing_format(const struct connection *connection, struct reply reply,
                    const struct record *record, struct buffer *out)
{
    AUTO_BUFFER struct buffer text = {0};

    hint_explain(record, is_remote(connection) ? NULL : connection->worker->places, &text);
    reply_format(reply, buffer_text(&text), out);
}

struct reply closing_reply_for(const struct record *record, enum dial_outcome failure)
{
    if (record->event == EVENT_FAILED)
        return (struct reply){.status = failures[failure].status, .error = failures[failure].error};
    if (record->reason == REASON_MALFORMED)
        return (struct reply){.status = 400, .error = "http_request_error"};
    if (record->reason == REASON_ADDRESS)
        return (struct reply){.status = 403, .error = "destination_ip_prohibited"};
    return (struct reply){.status = 403, .error = "http_request_denied"};
}

void closing_explain(struct connection *connection, enum protocol protocol,
                     const struct record *record, enum dial_outcome failure)
{
    static const char access_denied[] = {0x15, 3, 3, 0, 2, 2, 49};
    const bool failed = record->event == EVENT_FAILED;
    AUTO_BUFFER struct buffer last = {0};

    if (protocol == PROTOCOL_HTTP)
        closing_format(connection, closing_reply_for(record, failure), record, &last);
    else if (protocol == PROTOCOL_SOCKS)
        socks_add_reply(failed ? failures[failure].code : SOCKS_NOT_ALLOWED, &last);
    else if (protocol == PROTOCOL_TLS && !failed)
        buffer_add(&last, (struct slice){access_denied, sizeof(access_denied)});
    closing_send(connection, last.failed ? slice_of("") : buffer_slice(&last));
}

void closing_record_malformed(struct connection *connection, enum via via,
                              const struct target *target, const char *problem,
                              struct record *record)
{
    record_begin(record, EVENT_REFUSED, via, target);
    record->reason = REASON_MALFORMED;
    (void)slice_copy(slice_of(problem), record->detail, sizeof(record->detail));
    permit_sign(record, connection_requester(connection), slice_of(""));
    report_add(connection->worker->report, record);
}
