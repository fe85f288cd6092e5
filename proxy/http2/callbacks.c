/* What nghttp2 reports as frames come and go, and the limits that are kept on a peer. */
#include "policy/base/clock.h"
#include "proxy/http2/state.h"

enum {
    /* A head that is too large gets an answer. One that decompresses to this much gets none. */
    BLOCK_BYTES_MAX = 8 * HTTP_HEAD_MAX,
    RESET_COST_MS = 1000 / HTTP2_RESETS_A_SECOND,
};

static struct slice slice_at(const uint8_t *bytes, size_t length)
{
    return (struct slice){(const char *)bytes, length};
}

/* A stream that is reset frees its place at once, so the limit on streams does not bound these. */
static void count_reset(struct http2 *http2)
{
    const int64_t now = clock_now_ms();

    if (http2->role != HTTP2_SERVER)
        return;
    http2->resets_ms = (http2->resets_ms > now ? http2->resets_ms : now) + RESET_COST_MS;
    if (http2->resets_ms - now > (int64_t)HTTP2_RESETS_MAX * RESET_COST_MS)
        http2_terminate(http2, NGHTTP2_ENHANCE_YOUR_CALM, "too many HTTP/2 streams were reset");
}

static int on_begin_frame(nghttp2_session *session, const nghttp2_frame_hd *frame, void *context)
{
    struct http2 *http2 = context;

    (void)session;
    if (frame->type != NGHTTP2_CONTINUATION) {
        fields_clear(&http2->block);
        http2->block_bytes = http2->continuations = 0;
    } else if (++http2->continuations > HTTP2_CONTINUATIONS_MAX) {
        http2_terminate(http2, NGHTTP2_ENHANCE_YOUR_CALM, "an HTTP/2 head came in too many frames");
    }
    return 0;
}

static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                    void *context)
{
    struct http2 *http2 = context;
    struct http2_stream *stream = streams_find(http2, frame->hd.stream_id);

    (void)session;
    (void)flags;
    http2->block_bytes += name_length + value_length;
    if (http2->block_bytes > BLOCK_BYTES_MAX)
        http2_terminate(http2, NGHTTP2_ENHANCE_YOUR_CALM, "an HTTP/2 head is far over 32 KiB");
    if (http2->problem != NULL)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (fields_add(&http2->block, slice_at(name, name_length),
                   slice_trim(slice_at(value, value_length))))
        return 0;
    http2->offence = "an HTTP/2 header holds a character that it may not";
    if (stream != NULL)
        streams_fail(stream, NGHTTP2_PROTOCOL_ERROR, http2->offence);
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

/*
 * Real peers leave blanks around values, which nghttp2 calls invalid and HTTP/1 trims. Fields that
 * frame the body or name the host get no such second chance, as nghttp2 has not checked them.
 */
static int on_invalid_field(nghttp2_session *session, const nghttp2_frame *frame,
                            const uint8_t *name, size_t name_length, const uint8_t *value,
                            size_t value_length, uint8_t flags, void *context)
{
    static const char *const strict[] = {"Content-Length", "Transfer-Encoding", "Connection",
                                         "Upgrade", "Host"};
    const struct slice text = slice_at(name, name_length);

    if (!http_is_token(text) || http_is_among(text, strict, COUNT_OF(strict)))
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    return on_field(session, frame, name, name_length, value, value_length, flags, context);
}

static void take_request(struct http2 *http2, const nghttp2_frame *frame)
{
    struct http2_stream *stream = streams_add(http2, frame->hd.stream_id);

    if (stream != NULL)
        fields_write_request(&http2->block, (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) == 0,
                             &stream->in.heads);
    if (stream == NULL || stream->in.heads.failed)
        http2_terminate(http2, NGHTTP2_INTERNAL_ERROR, NO_MEMORY);
}

/* No window holds heads back, so interim ones that nobody reads need a limit. */
static void take_later_block(struct http2_stream *stream, const struct fields *block)
{
    const bool is_response = block->status.length > 0;

    if (is_response && stream->in.heads.length > HTTP_HEAD_MAX) {
        streams_fail(stream, NGHTTP2_ENHANCE_YOUR_CALM, "it sent too many interim responses");
        return;
    }
    if (is_response)
        fields_write_response(block, &stream->in.heads);
    else
        fields_write_trailers(block, &stream->in.trailers);
    if (stream->in.heads.failed || stream->in.trailers.failed)
        streams_fail(stream, NGHTTP2_INTERNAL_ERROR, NO_MEMORY);
    else if (stream->in.trailers.length > HTTP_HEAD_MAX)
        streams_fail(stream, NGHTTP2_ENHANCE_YOUR_CALM, "its trailers are over 32 KiB");
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    const uint8_t type = frame->hd.type;
    const bool is_request = type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;

    (void)session;
    if (is_request && http2->problem == NULL)
        take_request(http2, frame);

    struct http2_stream *stream = streams_find(http2, frame->hd.stream_id);
    if (stream == NULL || http2->problem != NULL)
        return 0;
    if (type == NGHTTP2_RST_STREAM)
        streams_note_reset(stream, frame->rst_stream.error_code);
    if (type == NGHTTP2_HEADERS && !is_request)
        take_later_block(stream, &http2->block);
    if ((type == NGHTTP2_HEADERS || type == NGHTTP2_DATA) && stream->problem[0] == '\0')
        stream->in.has_ended |= (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    return 0;
}

static int on_invalid_frame(nghttp2_session *session, const nghttp2_frame *frame, int error,
                            void *context)
{
    struct http2 *http2 = context;

    (void)session;
    (void)frame;
    /* A client may open too many streams before it has been told the limit. It tries again. */
    if (error == NGHTTP2_ERR_REFUSED_STREAM)
        count_reset(http2);
    else if (http2->problem == NULL)
        http2->offence = BROKEN_MESSAGE;
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t length, void *context)
{
    struct http2 *http2 = context;
    struct http2_stream *stream = streams_find(http2, id);

    (void)flags;
    if (stream != NULL && stream->is_released)
        return nghttp2_session_consume(session, id, length) == 0 ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
    if (stream != NULL && stream->problem[0] == '\0' && http2->problem == NULL &&
        evbuffer_add(stream->in.body, bytes, length) != 0)
        streams_fail(stream, NGHTTP2_INTERNAL_ERROR, NO_MEMORY);
    return nghttp2_session_consume_connection(session, length) == 0 ? 0
                                                                    : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    struct http2_stream *stream = streams_find(http2, frame->hd.stream_id);
    const uint8_t type = frame->hd.type;

    (void)session;
    /* nghttp2 gives no other word of a body that belies its length, or overruns its window. */
    if (type == NGHTTP2_RST_STREAM && stream != NULL && !stream->out.has_ended &&
        stream->problem[0] == '\0' && http2->offence == NULL)
        http2->offence = BROKEN_MESSAGE;
    if (type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR &&
        http2->problem == NULL)
        http2->problem = http2->offence = "a frame breaks the rules of HTTP/2";
    if (stream == NULL || (type != NGHTTP2_HEADERS && type != NGHTTP2_DATA))
        return 0;
    if (type == NGHTTP2_HEADERS && stream->out.interims > 0)
        stream->out.interims--;
    if ((frame->hd.flags & NGHTTP2_FLAG_END_STREAM) == 0)
        return 0;
    stream->out.has_ended = true;
    if (http2->role == HTTP2_SERVER && !stream->in.has_ended)
        stream->in.lingers_until_ms = clock_now_ms() + clock_limit("PROXY", HTTP2_LINGER_MS);
    return 0;
}

/* nghttp2 would leave a stream waiting for ever for a head or trailers that it could not send. */
static int on_frame_unsent(nghttp2_session *session, const nghttp2_frame *frame, int error,
                           void *context)
{
    struct http2_stream *stream = streams_find(context, frame->hd.stream_id);

    (void)session;
    if (stream == NULL || frame->hd.type != NGHTTP2_HEADERS)
        return 0;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST) {
        streams_fail(stream, NGHTTP2_INTERNAL_ERROR, nghttp2_strerror(error));
        return 0;
    }
    streams_note_reset(stream, NGHTTP2_REFUSED_STREAM);
    streams_close(stream);
    return 0;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    struct http2 *http2 = context;
    struct http2_stream *stream = streams_find(http2, id);

    (void)session;
    if (stream == NULL || !stream->out.has_ended)
        count_reset(http2);
    if (stream == NULL)
        return 0;
    /* This is how nghttp2 closes the streams that a GOAWAY has left out. */
    if (code == NGHTTP2_REFUSED_STREAM)
        streams_note_reset(stream, code);
    streams_close(stream);
    return 0;
}

void callbacks_install(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_field);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_unsent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
}
