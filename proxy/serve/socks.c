#include "proxy/serve/socks.h"

#include "proxy/serve/closing.h"
#include "proxy/serve/opening.h"
#include "proxy/socks/messages.h"

enum step {
    STEP_GREETING,
    STEP_PASSWORD,
    STEP_REQUEST,
};

struct socks {
    enum step step;
    bool is_full; /* the client is at its cap, which only the last reply can say */
};

/* Each of these is true if the connection is still in this phase, and can read on. */

static bool answer(struct connection *connection, uint8_t version, uint8_t value, bool go_on)
{
    const char bytes[] = {(char)version, (char)value};

    if (go_on)
        (void)stream_send(connection->stream, (struct slice){bytes, sizeof(bytes)});
    else
        closing_send(connection, (struct slice){bytes, sizeof(bytes)});
    return go_on;
}

static enum admission admit(struct connection *connection, struct credentials shown)
{
    struct socks *socks = connection->state;
    const enum admission admission = connection_admit(connection, shown);

    if (admission != ADMISSION_LATER)
        socks->step = STEP_REQUEST;
    socks->is_full = admission == ADMISSION_FULL;
    return admission;
}

static bool on_greeting(struct connection *connection, const struct socks_message *message)
{
    struct socks *socks = connection->state;
    const struct tls *tls = stream_tls(connection->stream);
    const bool needs_password =
        clients_need_password(connection->worker->clients, tls != NULL ? tls_peer_name(tls) : NULL);

    stream_consume(connection->stream, message->length);
    if (message->offers_password && (needs_password || !message->offers_no_password)) {
        socks->step = STEP_PASSWORD;
        return answer(connection, SOCKS_VERSION, SOCKS_PASSWORD, true);
    }

    const bool admitted = message->offers_no_password &&
                          admit(connection, (struct credentials){0}) != ADMISSION_UNKNOWN;
    return answer(connection, SOCKS_VERSION, admitted ? SOCKS_NO_PASSWORD : SOCKS_NO_METHOD,
                  admitted);
}

static bool on_password(struct connection *connection, const struct socks_message *message)
{
    const enum admission admission = admit(
        connection, (struct credentials){.user = message->user, .password = message->password});

    if (admission == ADMISSION_LATER)
        return false;
    stream_consume(connection->stream, message->length);
    return answer(connection, SOCKS_PASSWORD_VERSION, admission == ADMISSION_UNKNOWN,
                  admission != ADMISSION_UNKNOWN);
}

static bool fail_request(struct connection *connection, enum socks_code code)
{
    AUTO_BUFFER struct buffer reply = {0};

    socks_add_reply(code, &reply);
    closing_send(connection, buffer_slice(&reply));
    return false;
}

static bool on_request(struct connection *connection, const struct socks_message *message)
{
    const struct socks *socks = connection->state;

    stream_consume(connection->stream, message->length);
    if (socks->is_full)
        return fail_request(connection, SOCKS_FAILED);
    opening_begin(connection, &message->target, VIA_SOCKS, slice_of(""));
    return false;
}

static void refuse(struct connection *connection, const struct socks_message *message)
{
    const struct socks *socks = connection->state;
    struct record record;

    closing_record_malformed(connection, VIA_SOCKS, NULL, message->problem, &record);
    if (socks->step == STEP_REQUEST)
        (void)fail_request(connection, message->code);
    else
        (void)answer(connection,
                     socks->step == STEP_GREETING ? SOCKS_VERSION : SOCKS_PASSWORD_VERSION,
                     SOCKS_NO_METHOD, false);
}

/* True if there may be more to read at once. */
static bool read_more(struct connection *connection)
{
    const enum stream_status status = stream_fill(connection->stream);

    if (status == STREAM_OK || status == STREAM_AGAIN)
        return status == STREAM_OK;
    if (stream_input(connection->stream).length > 0)
        refuse(connection, &(struct socks_message){.code = SOCKS_FAILED,
                                                   .problem = "a SOCKS message was cut short"});
    else
        connection_close(connection);
    return false;
}

static void on_ready(struct connection *connection)
{
    static const struct {
        enum socks_parse (*parse)(struct socks_message *, struct slice);
        bool (*act)(struct connection *, const struct socks_message *);
    } steps[] = {
        [STEP_GREETING] = {socks_parse_greeting, on_greeting},
        [STEP_PASSWORD] = {socks_parse_password, on_password},
        [STEP_REQUEST] = {socks_parse_request, on_request},
    };
    const struct socks *socks = connection->state;

    for (bool more = true; more;) {
        struct socks_message message = {0};
        const enum socks_parse parsed =
            steps[socks->step].parse(&message, stream_input(connection->stream));

        if (parsed == SOCKS_MALFORMED) {
            refuse(connection, &message);
            return;
        }
        more = parsed == SOCKS_COMPLETE ? steps[socks->step].act(connection, &message)
                                        : read_more(connection);
    }
}

void socks_begin(struct connection *connection)
{
    static const struct phase phase = {.on_ready = on_ready};

    if (connection_enter(connection, &phase, sizeof(struct socks)) != NULL)
        on_ready(connection);
}
