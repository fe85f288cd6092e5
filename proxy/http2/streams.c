/* The streams of a connection: their lives, and what their owners read and write. */
#include <stdio.h>
#include <stdlib.h>

#include "policy/base/clock.h"
#include "proxy/http2/state.h"

enum {
    WINDOW_GROWTH_FACTOR = 4
};

static void destroy(struct http2_stream *stream)
{
    struct http2 *http2 = stream->http2;

    TAILQ_REMOVE(&http2->streams, stream, link);
    http2->window_growth -= stream->in.window - HTTP2_WINDOW_FIRST;
    buffer_free(&stream->in.heads);
    buffer_free(&stream->in.trailers);
    buffer_wipe(&stream->out.head);
    buffer_free(&stream->out.trailers);
    if (stream->in.body != NULL)
        evbuffer_free(stream->in.body);
    if (stream->out.body != NULL)
        evbuffer_free(stream->out.body);
    free(stream);
}

struct http2_stream *streams_add(struct http2 *http2, int32_t id)
{
    struct http2_stream *stream = malloc(sizeof(*stream));

    if (stream == NULL)
        return NULL;
    *stream = (struct http2_stream){
        .http2 = http2,
        .id = id,
        .in = {.body = evbuffer_new(), .window = HTTP2_WINDOW_FIRST},
        .out = {.body = evbuffer_new(),
                .reset_code =
                    http2->role == HTTP2_SERVER ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_CANCEL},
    };
    TAILQ_INSERT_TAIL(&http2->streams, stream, link);
    if (stream->in.body != NULL && stream->out.body != NULL)
        return stream;
    destroy(stream);
    return NULL;
}

struct http2_stream *streams_find(const struct http2 *http2, int32_t id)
{
    for (struct http2_stream *each = TAILQ_FIRST(&http2->streams); each != NULL && id != 0;
         each = TAILQ_NEXT(each, link))
        if (each->id == id)
            return each;
    return NULL;
}

static bool has_failed(const struct http2_stream *stream)
{
    return stream->is_closed || stream->problem[0] != '\0' || stream->http2->problem != NULL;
}

void streams_fail(struct http2_stream *stream, uint32_t code, const char *problem)
{
    struct http2 *http2 = stream->http2;

    if (has_failed(stream))
        return;
    (void)slice_copy(slice_of(problem), stream->problem, sizeof(stream->problem));
    if (stream->id == 0)
        stream->is_closed = true;
    else if (nghttp2_submit_rst_stream(http2->session, NGHTTP2_FLAG_NONE, stream->id, code) != 0)
        http2_lose(http2, NO_MEMORY);
    http2->wake(http2->context);
}

void streams_note_reset(struct http2_stream *stream, uint32_t code)
{
    if (has_failed(stream))
        return;
    stream->was_reset = true;
    stream->peer_code = code;
    (void)snprintf(stream->problem, sizeof(stream->problem), "it reset the HTTP/2 stream (%s)",
                   nghttp2_http2_strerror(code));
}

void streams_close(struct http2_stream *stream)
{
    stream->is_closed = true;
    if (stream->is_released || !stream->is_accepted)
        destroy(stream);
}

void streams_free_all(struct http2 *http2)
{
    for (struct http2_stream *each = TAILQ_FIRST(&http2->streams), *next; each != NULL;
         each = next) {
        next = TAILQ_NEXT(each, link);
        destroy(each);
    }
}

struct http2_stream *http2_accept(struct http2 *http2)
{
    for (struct http2_stream *each = TAILQ_FIRST(&http2->streams); each != NULL;
         each = TAILQ_NEXT(each, link)) {
        if (!each->is_accepted && !has_failed(each)) {
            each->is_accepted = true;
            return each;
        }
    }
    return NULL;
}

struct http2_stream *http2_open(struct http2 *http2, bool is_secure, bool wants_trailers)
{
    struct http2_stream *stream = streams_add(http2, 0);

    if (stream != NULL) {
        stream->is_accepted = true;
        stream->is_secure = is_secure;
        stream->wants_trailers = wants_trailers;
    }
    return stream;
}

void http2_wake(struct http2_stream *stream)
{
    stream->http2->wake(stream->http2->context);
}

struct slice http2_input(const struct http2_stream *stream)
{
    struct evbuffer_iovec piece = {0};

    if (stream->in.heads.length > 0 || evbuffer_peek(stream->in.body, 1, NULL, &piece, 1) < 1)
        return buffer_slice(&stream->in.heads);
    return (struct slice){piece.iov_base, piece.iov_len};
}

/* A reader that has taken a whole window and is not behind is held back by the round trip. */
static int grow_window(struct http2_stream *stream)
{
    struct http2 *http2 = stream->http2;
    size_t window = stream->in.window * WINDOW_GROWTH_FACTOR;

    if (window > HTTP2_WINDOW_MAX)
        window = HTTP2_WINDOW_MAX;

    const size_t growth = window - stream->in.window;
    if (stream->in.passed < stream->in.window || evbuffer_get_length(stream->in.body) > 0 ||
        growth == 0 || growth > HTTP2_WINDOW_GROWTH_MAX - http2->window_growth)
        return 0;
    http2->window_growth += growth;
    stream->in.window = window;
    stream->in.passed = 0;
    return nghttp2_session_set_local_window_size(http2->session, NGHTTP2_FLAG_NONE, stream->id,
                                                 (int32_t)window);
}

void http2_consume(struct http2_stream *stream, size_t count)
{
    struct http2 *http2 = stream->http2;

    if (stream->in.heads.length > 0) {
        buffer_consume(&stream->in.heads, count);
        return;
    }
    (void)evbuffer_drain(stream->in.body, count);
    stream->in.this_turn += count;
    stream->in.passed += count;
    if (count == 0 || stream->in.has_ended || has_failed(stream))
        return;
    if (nghttp2_session_consume_stream(http2->session, stream->id, count) != 0 ||
        grow_window(stream) != 0)
        http2_lose(http2, NO_MEMORY);
    if (http2->is_broken || nghttp2_session_want_write(http2->session))
        http2_wake(stream);
}

enum stream_status http2_fill(struct http2_stream *stream)
{
    if (http2_input(stream).length == 0) {
        if (stream->in.has_ended)
            return STREAM_ENDED;
        return has_failed(stream) ? STREAM_FAILED : STREAM_AGAIN;
    }
    if (stream->in.this_turn < HTTP2_TURN_BYTES)
        return STREAM_OK;
    http2_wake(stream);
    return STREAM_AGAIN;
}

struct slice http2_trailers(const struct http2_stream *stream)
{
    return buffer_slice(&stream->in.trailers);
}

static void reset_for_owner(struct http2_stream *stream)
{
    stream->out.has_ended = true;
    streams_fail(stream, stream->out.reset_code, "the proxy has reset the stream");
}

static bool submit_trailers(struct http2_stream *stream)
{
    AUTO_FIELD_LIST struct field_list list = {0};

    return field_list_of_trailers(&list, buffer_slice(&stream->out.trailers)) &&
           nghttp2_submit_trailer(stream->http2->session, stream->id, list.at, list.count) == 0;
}

/* nghttp2 asks for the next DATA frame's bytes. */
static ssize_t read_body(nghttp2_session *session, int32_t id, uint8_t *out, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *context)
{
    struct http2_stream *stream = streams_find(context, id);
    const int count = stream != NULL ? evbuffer_remove(stream->out.body, out, room) : -1;

    (void)session;
    (void)source;
    if (count < 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (stream->out.is_finished && evbuffer_get_length(stream->out.body) == 0) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        if (stream->out.trailers.length == 0)
            return count;
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        return submit_trailers(stream) ? count : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    if (count > 0)
        return count;
    if (stream->is_released)
        reset_for_owner(stream);
    stream->out.is_deferred = true;
    return NGHTTP2_ERR_DEFERRED;
}

/*
 * A head waits for the turn's end, when it is known whether anything follows it. gRPC tells an
 * error from an answer by END_STREAM on the head.
 */
static void submit_head(struct http2_stream *stream)
{
    static const nghttp2_data_provider provider = {.read_callback = read_body};
    nghttp2_session *session = stream->http2->session;
    const struct slice head = buffer_slice(&stream->out.head);
    const bool is_all = stream->out.is_finished && stream->out.trailers.length == 0 &&
                        evbuffer_get_length(stream->out.body) == 0;
    AUTO_FIELD_LIST struct field_list list = {0};
    int32_t result = NGHTTP2_ERR_NOMEM;

    if (stream->http2->role == HTTP2_SERVER) {
        if (field_list_of_response(&list, head))
            result = nghttp2_submit_response(session, stream->id, list.at, list.count,
                                             is_all ? NULL : &provider);
    } else if (field_list_of_request(&list, head, stream->is_secure, stream->wants_trailers)) {
        result = nghttp2_submit_request(session, NULL, list.at, list.count,
                                        is_all ? NULL : &provider, NULL);
        stream->id = result > 0 ? result : 0;
    }
    buffer_wipe(&stream->out.head);
    if (result < 0)
        streams_fail(stream, NGHTTP2_INTERNAL_ERROR, nghttp2_strerror(result));
}

/* Requests wait here and not in nghttp2, where one that is cancelled would go on taking memory. */
static size_t room_for_requests(const struct http2 *http2)
{
    size_t room = nghttp2_session_get_remote_settings(http2->session,
                                                      NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);

    for (const struct http2_stream *each = TAILQ_FIRST(&http2->streams); each != NULL && room > 0;
         each = TAILQ_NEXT(each, link))
        if (each->id != 0 && !each->is_closed)
            room--;
    return room;
}

static bool waits_to_begin(const struct http2_stream *stream)
{
    return stream->out.head.length > 0 && !has_failed(stream);
}

bool streams_are_waiting(const struct http2 *http2)
{
    for (const struct http2_stream *each = TAILQ_FIRST(&http2->streams); each != NULL;
         each = TAILQ_NEXT(each, link))
        if (waits_to_begin(each))
            return true;
    return false;
}

void http2_begin_turn(struct http2 *http2)
{
    for (struct http2_stream *each = TAILQ_FIRST(&http2->streams); each != NULL;
         each = TAILQ_NEXT(each, link))
        each->in.this_turn = 0;
}

void streams_submit_heads(struct http2 *http2)
{
    const bool is_client = http2->role == HTTP2_CLIENT;
    size_t room = is_client && http2->problem == NULL ? room_for_requests(http2) : SIZE_MAX;

    for (struct http2_stream *each = TAILQ_FIRST(&http2->streams); each != NULL;
         each = TAILQ_NEXT(each, link)) {
        if (!waits_to_begin(each))
            continue;
        if (is_client && !http2_takes_requests(http2)) {
            streams_note_reset(each, NGHTTP2_REFUSED_STREAM);
            each->is_closed = true;
        } else if (room > 0) {
            room--;
            submit_head(each);
        }
    }
}

/*
 * RFC 9113, 8.1 lets a server stop an upload with NO_ERROR as soon as its response is whole. curl
 * 7.88 then drops that response, so the client first has time to stop by itself.
 */
int64_t http2_end_lingering(struct http2 *http2)
{
    int64_t soonest_ms = 0;

    for (struct http2_stream *each = TAILQ_FIRST(&http2->streams); each != NULL;
         each = TAILQ_NEXT(each, link)) {
        if (each->in.lingers_until_ms == 0 || has_failed(each))
            continue;

        const int64_t left_ms = each->in.lingers_until_ms - clock_now_ms();
        if (left_ms <= 0)
            streams_fail(each, NGHTTP2_NO_ERROR, "the response is whole");
        else if (soonest_ms == 0 || left_ms < soonest_ms)
            soonest_ms = left_ms;
    }
    return soonest_ms;
}

/* Has nghttp2 ask again for a body that had run dry. */
static void resume(struct http2_stream *stream)
{
    if (stream->out.is_deferred && !has_failed(stream) &&
        nghttp2_session_resume_data(stream->http2->session, stream->id) == NGHTTP2_ERR_NOMEM)
        http2_lose(stream->http2, NO_MEMORY);
    stream->out.is_deferred = false;
    http2_wake(stream);
}

void http2_send_interim(struct http2_stream *stream, struct slice head)
{
    AUTO_FIELD_LIST struct field_list list = {0};

    if (has_failed(stream))
        return;
    stream->out.interims++;
    if (!field_list_of_response(&list, head) ||
        nghttp2_submit_headers(stream->http2->session, NGHTTP2_FLAG_NONE, stream->id, NULL, list.at,
                               list.count, NULL) < 0)
        streams_fail(stream, NGHTTP2_INTERNAL_ERROR, NO_MEMORY);
    http2_wake(stream);
}

void http2_send_head(struct http2_stream *stream, struct slice head)
{
    /* A second one would be a response after the response has begun. */
    if (stream->out.has_begun) {
        reset_for_owner(stream);
        return;
    }
    stream->out.has_begun = true;
    buffer_add(&stream->out.head, head);
    if (stream->out.head.failed)
        streams_fail(stream, NGHTTP2_INTERNAL_ERROR, NO_MEMORY);
    http2_wake(stream);
}

void http2_send(struct http2_stream *stream, struct slice bytes)
{
    if (has_failed(stream) || bytes.length == 0)
        return;
    if (evbuffer_add(stream->out.body, bytes.at, bytes.length) != 0)
        streams_fail(stream, NGHTTP2_INTERNAL_ERROR, NO_MEMORY);
    resume(stream);
}

void http2_finish(struct http2_stream *stream, struct slice trailers)
{
    stream->out.is_finished = true;
    if (trailers.length > 0)
        buffer_add(&stream->out.trailers, trailers);
    if (stream->out.trailers.failed)
        streams_fail(stream, NGHTTP2_INTERNAL_ERROR, NO_MEMORY);
    resume(stream);
}

enum stream_status http2_flushed(const struct http2_stream *stream)
{
    if (has_failed(stream))
        return STREAM_FAILED;
    return stream->out.interims > 0 || evbuffer_get_length(stream->out.body) >= HTTP2_TURN_BYTES
               ? STREAM_AGAIN
               : STREAM_OK;
}

enum http2_failure http2_failure(const struct http2_stream *stream)
{
    if (!stream->was_reset)
        return HTTP2_LOST;
    if (stream->peer_code == NGHTTP2_HTTP_1_1_REQUIRED)
        return HTTP2_NEEDS_HTTP1;
    return stream->peer_code == NGHTTP2_REFUSED_STREAM ? HTTP2_REFUSED : HTTP2_RESET;
}

const char *http2_problem(const struct http2_stream *stream)
{
    if (stream->problem[0] != '\0')
        return stream->problem;
    return stream->http2->problem != NULL ? stream->http2->problem : BROKEN_MESSAGE;
}

/* With NO_ERROR a client could take a response that was cut short for a whole one. */
void http2_copy_reset(struct http2_stream *stream, const struct http2_stream *source)
{
    if (source->was_reset && source->peer_code != NGHTTP2_NO_ERROR)
        stream->out.reset_code = source->peer_code;
}

void http2_abort(struct http2_stream *stream)
{
    reset_for_owner(stream);
}

void http2_release(struct http2_stream *stream)
{
    if (stream == NULL)
        return;
    stream->is_released = true;
    buffer_free(&stream->in.heads);
    http2_consume(stream, evbuffer_get_length(stream->in.body));
    if (stream->http2->role == HTTP2_CLIENT || !stream->out.has_begun)
        reset_for_owner(stream);
    resume(stream);
    if (stream->is_closed)
        destroy(stream);
}
