/*
 * Plays the peer of a server and of a client, whose owner echoes every stream. A request reaches
 * the owner as exactly one head, no input outgrows its limit, and a request that is found sound is
 * still sound when it has been sent on.
 */
#include <stdlib.h>

#include "proxy/http/rewrite.h"
#include "proxy/http2/http2.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    PLACES = HTTP2_STREAMS_MAX,
    REQUESTS = 4
};

static const char preface[] = HTTP2_PREFACE_LINE "\r\nSM\r\n\r\n";
static const char settings[] = "\0\0\0\4\0\0\0\0\0";

struct owner {
    struct http2 *http2;
    enum http2_role role;
    struct http2_stream *streams[PLACES];
    bool has_head[PLACES];
    uint8_t habits; /* which streams are stalled, or dropped */
};

static void wake(void *context)
{
    (void)context;
}

/* A request that is found sound goes on as one that the next hop finds sound too. */
static void check_request(struct http_head *head)
{
    static const struct request_scope tunnel = {{.host = "a.test", .port = 443}, true};
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer wire = {0};
    struct request request;

    if (request_read(&request, head, &tunnel) != REQUEST_SOUND)
        return;
    rewrite_request(&request, head, false, &text);
    buffer_add_text(&text, "\r\n");

    struct http2 *client = http2_new(HTTP2_CLIENT, wake, NULL);
    struct http2 *server = http2_new(HTTP2_SERVER, wake, NULL);
    struct http2_stream *sent = http2_open(client, true, request.wants_trailers);
    http2_send_head(sent, buffer_slice(&text));
    while (http2_produce(client, &wire))
        continue;
    http2_receive(server, buffer_slice(&wire));

    struct http2_stream *taken = http2_accept(server);
    struct request again;
    HTTP_HEAD(next);
    if (taken != NULL && http_parse_request(&next, http2_input(taken)) == HTTP_COMPLETE &&
        (request_read(&again, &next, &tunnel) != REQUEST_SOUND ||
         !http_same_name(again.method, request.method)))
        abort();
    http2_release(taken);
    http2_release(sent);
    http2_free(server);
    http2_free(client);
}

/* False if the stream is to be given up. */
static bool take_head(struct owner *owner, size_t place)
{
    struct http2_stream *stream = owner->streams[place];
    const struct slice input = http2_input(stream);
    HTTP_HEAD(head);
    const enum http_parse parsed =
        (owner->role == HTTP2_SERVER ? http_parse_request : http_parse_response)(&head, input);

    if (parsed == HTTP_INCOMPLETE)
        abort();
    if (parsed != HTTP_COMPLETE)
        return false;
    if (owner->role == HTTP2_SERVER) {
        if (head.length != input.length)
            abort();
        check_request(&head);
        http2_send_interim(stream, slice_of("HTTP/1.1 100 Continue\r\n\r\n"));
        http2_send_head(stream, slice_of("HTTP/1.1 200 OK\r\nA: b\r\n\r\n"));
    }
    owner->has_head[place] = owner->role == HTTP2_SERVER || head.status >= 200;
    http2_consume(stream, head.length);
    return true;
}

static bool echo(struct owner *owner, size_t place)
{
    struct http2_stream *stream = owner->streams[place];
    enum stream_status status = STREAM_OK;

    while ((status = http2_fill(stream)) == STREAM_OK) {
        const struct slice input = http2_input(stream);

        if (!owner->has_head[place]) {
            if (!take_head(owner, place))
                return false;
        } else if ((owner->habits >> (place % 4) & 1) != 0) {
            return true;
        } else {
            if (input.length > HTTP2_WINDOW_MAX)
                abort();
            http2_send(stream, input);
            http2_consume(stream, input.length);
        }
    }
    if (status == STREAM_ENDED && http2_trailers(stream).length > HTTP_HEAD_MAX)
        abort();
    if (status == STREAM_ENDED)
        http2_finish(stream, http2_trailers(stream));
    if (status == STREAM_FAILED && http2_problem(stream)[0] == '\0')
        abort();
    return status == STREAM_AGAIN && (owner->habits >> (4 + place % 4) & 1) == 0;
}

static void take_turn(struct owner *owner, struct slice bytes)
{
    AUTO_BUFFER struct buffer out = {0};

    http2_begin_turn(owner->http2);
    http2_receive(owner->http2, bytes);
    (void)http2_produce(owner->http2, &out);
    (void)http2_end_lingering(owner->http2);
    (void)http2_take_offence(owner->http2);
    for (size_t i = 0; i < PLACES; i++) {
        if (owner->streams[i] == NULL && owner->role == HTTP2_SERVER) {
            owner->streams[i] = http2_accept(owner->http2);
            owner->has_head[i] = false;
        }
        if (owner->streams[i] != NULL && !echo(owner, i)) {
            http2_release(owner->streams[i]);
            owner->streams[i] = NULL;
        }
    }
}

/* The first byte picks the role and the size of a read, and the second the owner's habits. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;

    struct slice rest = {(const char *)data + 2, size - 2};
    const size_t step = (size_t)1 << (data[0] >> 1 & 15);
    struct owner owner = {.role = data[0] & 1 ? HTTP2_CLIENT : HTTP2_SERVER, .habits = data[1]};

    owner.http2 = http2_new(owner.role, wake, NULL);
    for (size_t i = 0; owner.role == HTTP2_CLIENT && i < REQUESTS; i++) {
        owner.streams[i] = http2_open(owner.http2, true, true);
        http2_send_head(owner.streams[i], slice_of("POST / HTTP/1.1\r\nHost: a.test\r\n\r\n"));
    }
    if (owner.role == HTTP2_SERVER)
        http2_receive(owner.http2, slice_of(preface));
    take_turn(&owner, (struct slice){settings, sizeof(settings) - 1});
    for (; rest.length > 0 && !http2_is_over(owner.http2); rest = slice_skip(rest, step))
        take_turn(&owner, (struct slice){rest.at, rest.length < step ? rest.length : step});
    http2_wind_down(owner.http2);
    take_turn(&owner, slice_of(""));
    for (size_t i = 0; i < PLACES; i++)
        http2_release(owner.streams[i]);
    http2_free(owner.http2);
    return 0;
}
