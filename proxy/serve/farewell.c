#include "proxy/serve/farewell.h"

#include "logs/hint.h"
#include "proxy/socks/messages.h"

struct farewell {
    struct report_wait logging;
    struct buffer last;
    bool has_spoken, is_lingering;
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
    struct farewell *farewell = connection->state;
    struct stream *stream = connection->stream;
    enum stream_status input = STREAM_OK;

    if (!farewell->has_spoken)
        return;
    while (input == STREAM_OK) {
        stream_consume(stream, SIZE_MAX);
        input = stream_fill(stream);
    }

    const enum stream_status output = stream_flushed(stream);
    if (output == STREAM_FAILED || input == STREAM_FAILED ||
        (output == STREAM_OK && input == STREAM_ENDED)) {
        connection_close(connection);
    } else if (output == STREAM_OK && !farewell->is_lingering) {
        farewell->is_lingering = true;
        connection_set_deadline(connection, FAREWELL_LINGER_MS);
    }
}

static void release(struct connection *connection)
{
    struct farewell *farewell = connection->state;

    report_cancel(&farewell->logging);
    buffer_free(&farewell->last);
}

static const struct phase phase = {.on_ready = on_ready, .release = release};

static void speak(struct connection *connection)
{
    struct farewell *farewell = connection->state;

    farewell->has_spoken = true;
    if (farewell->last.length > 0)
        (void)stream_send(connection->stream, buffer_slice(&farewell->last));
    stream_finish(connection->stream);
    connection_set_deadline(connection, FAREWELL_FLUSH_MS);
    on_ready(connection);
}

static void on_logged(void *context)
{
    struct connection *connection = context;
    const struct farewell *farewell = connection->state;

    if (farewell->last.length == 0 || farewell->last.failed)
        connection_cut(connection);
    else
        speak(connection);
}

void farewell_quiet(struct connection *connection)
{
    if (connection_enter(connection, &phase, sizeof(struct farewell)) != NULL)
        speak(connection);
}

void farewell_say(struct connection *connection, struct slice last)
{
    struct farewell *farewell = connection_enter(connection, &phase, sizeof(*farewell));

    if (farewell == NULL)
        return;
    connection_set_deadline(connection, 0);
    buffer_add(&farewell->last, last);
    farewell->logging = (struct report_wait){.on_logged = on_logged, .context = connection};
    if (!report_await(connection->server->report, &farewell->logging))
        on_logged(connection);
}

void farewell_reply(struct connection *connection, struct reply reply, const char *text)
{
    AUTO_BUFFER struct buffer last = {0};

    reply_format(reply, text, &last);
    farewell_say(connection, last.failed ? slice_of("") : buffer_slice(&last));
}

/* A client with a name may be far away even when a balancer on this machine brings it here. */
static bool is_remote(const struct connection *connection)
{
    return connection->server->standalone && (connection_client(connection) != NULL ||
                                              !address_is_loopback(&connection->caller.address));
}

void farewell_explain_as(struct connection *connection, struct reply reply,
                         const struct record *record)
{
    AUTO_BUFFER struct buffer text = {0};

    hint_explain(record, is_remote(connection) ? NULL : connection->server->places, &text);
    farewell_reply(connection, reply, buffer_text(&text));
}

static struct reply reply_for(const struct record *record, enum dial_outcome failure)
{
    if (record->event == EVENT_FAILED)
        return (struct reply){.status = failures[failure].status, .error = failures[failure].error};
    if (record->reason == REASON_MALFORMED)
        return (struct reply){.status = 400, .error = "http_request_error"};
    if (record->reason == REASON_ADDRESS)
        return (struct reply){.status = 403, .error = "destination_ip_prohibited"};
    return (struct reply){.status = 403, .error = "http_request_denied"};
}

void farewell_explain(struct connection *connection, enum dialect dialect,
                      const struct record *record, enum dial_outcome failure)
{
    static const char access_denied[] = {0x15, 3, 3, 0, 2, 2, 49};
    const bool failed = record->event == EVENT_FAILED;
    AUTO_BUFFER struct buffer last = {0};

    if (dialect == DIALECT_HTTP || dialect == DIALECT_HTTP_HEAD) {
        struct reply reply = reply_for(record, failure);
        reply.without_body = dialect == DIALECT_HTTP_HEAD;
        farewell_explain_as(connection, reply, record);
        return;
    }
    if (dialect == DIALECT_SOCKS)
        socks_add_reply(failed ? failures[failure].code : SOCKS_NOT_ALLOWED, &last);
    else if (dialect == DIALECT_TLS && !failed)
        buffer_add(&last, (struct slice){access_denied, sizeof(access_denied)});
    farewell_say(connection, buffer_slice(&last));
}

void farewell_note_malformed(struct connection *connection, enum via via,
                             const struct target *target, const char *problem,
                             struct record *record)
{
    record_begin(record, EVENT_REFUSED, via, target);
    record->reason = REASON_MALFORMED;
    (void)slice_copy(slice_of(problem), record->detail, sizeof(record->detail));
    permit_sign(record, connection_client(connection), slice_of(""));
    report_add(connection->server->report, record);
}
