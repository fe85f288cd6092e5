#include "proxy/http2/state.h"

#include <stddef.h>
#include <stdlib.h>

enum {
    /* Only the streams' windows hold a sender back, so that a stalled stream stalls no other. */
    CONNECTION_WINDOW = HTTP2_STREAMS_MAX * HTTP2_WINDOW_FIRST + HTTP2_WINDOW_GROWTH_MAX
};

/*
 * nghttp2 allocates through the next four. They bound what a peer can make it hold, and wipe what
 * it frees, since a request's fields may hold a secret's value.
 */
union allocation {
    size_t size;
    max_align_t alignment;
};

static void *allocate(size_t size, void *context)
{
    struct http2 *http2 = context;
    union allocation *block =
        size <= HTTP2_MEMORY_MAX - http2->memory ? malloc(sizeof(*block) + size) : NULL;

    if (block == NULL)
        return NULL;
    block->size = size;
    http2->memory += size;
    return block + 1;
}

static void deallocate(void *bytes, void *context)
{
    struct http2 *http2 = context;

    if (bytes == NULL)
        return;

    union allocation *block = (union allocation *)bytes - 1;
    http2->memory -= block->size;
    explicit_bzero(bytes, block->size);
    free(block);
}

static void *allocate_zeroed(size_t count, size_t size, void *context)
{
    size_t total = 0;
    void *bytes = __builtin_mul_overflow(count, size, &total) ? NULL : allocate(total, context);

    return bytes != NULL ? memset(bytes, 0, total) : NULL;
}

static void *reallocate(void *old, size_t size, void *context)
{
    void *bytes = allocate(size, context);

    if (bytes != NULL && old != NULL) {
        const size_t old_size = ((union allocation *)old - 1)->size;
        memcpy(bytes, old, old_size < size ? old_size : size);
        deallocate(old, context);
    }
    return bytes;
}

static void choose_options(nghttp2_option *options, enum http2_role role)
{
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    if (role == HTTP2_SERVER)
        return;
    /* A host refuses the streams that exceed its limit, so there is one until it has told that. */
    nghttp2_option_set_peer_max_concurrent_streams(options, 1);
    /* With a table, the size of a request would show whether a guess at a secret was right. */
    nghttp2_option_set_max_deflate_dynamic_table_size(options, 0);
}

static bool make_session(struct http2 *http2)
{
    nghttp2_mem memory = {http2, allocate, deallocate, allocate_zeroed, reallocate};
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *session = NULL;

    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        callbacks_install(callbacks);
        choose_options(options, http2->role);
        if ((http2->role == HTTP2_SERVER
                 ? nghttp2_session_server_new3
                 : nghttp2_session_client_new3)(&session, callbacks, http2, options, &memory) == 0)
            http2->session = session;
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return http2->session != NULL;
}

static bool announce_limits(struct http2 *http2)
{
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_HEAD_MAX},
        http2->role == HTTP2_SERVER
            ? (nghttp2_settings_entry){NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, HTTP2_STREAMS_MAX}
            : (nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };

    return nghttp2_submit_settings(http2->session, NGHTTP2_FLAG_NONE, settings,
                                   COUNT_OF(settings)) == 0 &&
           nghttp2_session_set_local_window_size(http2->session, NGHTTP2_FLAG_NONE, 0,
                                                 CONNECTION_WINDOW) == 0;
}

struct http2 *http2_new(enum http2_role role, void (*wake)(void *context), void *context)
{
    struct http2 *http2 = malloc(sizeof(*http2));

    if (http2 == NULL)
        return NULL;
    *http2 = (struct http2){.role = role, .wake = wake, .context = context};
    TAILQ_INIT(&http2->streams);
    if (make_session(http2) && announce_limits(http2))
        return http2;
    http2_free(http2);
    return NULL;
}

void http2_lose(struct http2 *http2, const char *problem)
{
    if (http2->problem == NULL)
        http2->problem = problem;
    http2->is_broken = true;
}

void http2_terminate(struct http2 *http2, uint32_t code, const char *offence)
{
    if (http2->problem != NULL)
        return;
    http2->problem = http2->offence = offence;
    http2->is_broken = nghttp2_session_terminate_session(http2->session, code) != 0;
}

static void fail_in_library(struct http2 *http2, ssize_t error)
{
    if (http2->problem == NULL)
        http2->offence = error == NGHTTP2_ERR_NOMEM
                             ? "its HTTP/2 connection needs more memory than one may have"
                             : nghttp2_strerror((int)error);
    http2_lose(http2, http2->offence);
}

void http2_receive(struct http2 *http2, struct slice bytes)
{
    if (http2->problem != NULL || bytes.length == 0)
        return;

    const ssize_t result =
        nghttp2_session_mem_recv(http2->session, (const uint8_t *)bytes.at, bytes.length);
    if (result < 0)
        fail_in_library(http2, result);
}

bool http2_produce(struct http2 *http2, struct buffer *out)
{
    const size_t start = out->length;

    streams_submit_heads(http2);
    while (!http2->is_broken && out->length - start < HTTP2_TURN_BYTES) {
        const uint8_t *bytes = NULL;
        const ssize_t length = nghttp2_session_mem_send(http2->session, &bytes);

        if (length == 0)
            return out->length > start && streams_are_waiting(http2);
        if (length < 0)
            fail_in_library(http2, length);
        else
            buffer_add(out, (struct slice){(const char *)bytes, (size_t)length});
        if (out->failed)
            http2_lose(http2, NO_MEMORY);
    }
    return !http2->is_broken;
}

void http2_wind_down(struct http2 *http2)
{
    if (http2->is_winding_down || http2->problem != NULL)
        return;
    http2->is_winding_down = true;
    if (nghttp2_submit_goaway(http2->session, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(http2->session),
                              NGHTTP2_NO_ERROR, NULL, 0) != 0)
        http2_lose(http2, NO_MEMORY);
    http2->wake(http2->context);
}

bool http2_is_idle(const struct http2 *http2)
{
    return TAILQ_EMPTY(&http2->streams);
}

bool http2_is_over(const struct http2 *http2)
{
    return http2->is_broken || (!nghttp2_session_want_read(http2->session) &&
                                !nghttp2_session_want_write(http2->session));
}

bool http2_takes_requests(const struct http2 *http2)
{
    return http2->problem == NULL && nghttp2_session_check_request_allowed(http2->session);
}

const char *http2_take_offence(struct http2 *http2)
{
    const char *offence = http2->offence;

    http2->offence = NULL;
    return offence;
}

void http2_free(struct http2 *http2)
{
    if (http2 == NULL)
        return;
    nghttp2_session_del(http2->session);
    streams_free_all(http2);
    fields_clear(&http2->block);
    free(http2);
}
