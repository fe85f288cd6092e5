#include "proxy/serve/plain.h"

#include <stdlib.h>

#include "proxy/serve/closing.h"
#include "proxy/serve/session.h"

struct plain {
    struct permit *permit;
    struct fault refusal;
    size_t seen; /* bytes that have been found not to hold a whole head */
};

static void fail(struct connection *connection)
{
    const struct plain *plain = connection->state;
    struct target target;
    struct record record;

    permit_target(plain->permit, &target);
    record_begin(&record, EVENT_FAILED, plain->permit->via, &target);
    (void)slice_copy(slice_of(plain->refusal.text), record.detail, sizeof(record.detail));
    permit_sign(&record, connection_requester(connection), slice_of(""));
    report_add(connection->worker->report, &record);
    closing_send(connection, slice_of(""));
}

static void on_ready(struct connection *connection)
{
    struct plain *plain = connection->state;
    enum stream_status status = STREAM_OK;
    enum http_parse parsed = HTTP_INCOMPLETE;
    HTTP_HEAD(head);

    while (status == STREAM_OK && parsed == HTTP_INCOMPLETE) {
        const struct slice input = stream_input(connection->stream);

        if (http_worth_parsing(input, plain->seen))
            parsed = http_parse_request(&head, input);
        plain->seen = input.length;
        if (parsed == HTTP_INCOMPLETE)
            status = stream_fill(connection->stream);
    }
    if (parsed == HTTP_COMPLETE || parsed == HTTP_TOO_LARGE) {
        struct permit *permit = plain->permit;
        plain->permit = NULL;
        session_begin(connection, permit, false);
    } else if (status != STREAM_AGAIN) {
        fail(connection);
    }
}

static void release(struct connection *connection)
{
    const struct plain *plain = connection->state;

    free(plain->permit);
}

void plain_begin(struct connection *connection, struct permit *permit, const char *refusal)
{
    static const struct phase phase = {
        .on_ready = on_ready, .on_deadline = fail, .release = release};
    struct plain *plain = connection_enter(connection, &phase, sizeof(*plain));

    if (plain == NULL) {
        free(permit);
        return;
    }
    plain->permit = permit;
    (void)slice_copy(slice_of(refusal), plain->refusal.text, sizeof(plain->refusal.text));
    connection_set_deadline(connection, PLAIN_SILENCE_MS);
    on_ready(connection);
}
