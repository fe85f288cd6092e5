#include "proxy/telemetry/collector.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "logs/export/otlp.h"
#include "policy/base/clock.h"
#include "policy/base/loop.h"
#include "proxy/http/body.h"
#include "proxy/secrets/basic.h"

enum {
    REPLY_MAX = 64 * 1024, /* of the body: the rest is not read */
    RETRY_AFTER_MAX_S = 3600,
    FILLS_MAX = 64,
};

struct collector {
    struct dialer *dialer;
    struct target target;
    char name[sizeof("https://") + TARGET_TEXT_SIZE];
    bool tls, use_upstream;
    struct buffer path, fields;
    post_handler *on_result;
    void *context;
    struct event *deadline;

    /* The request under way. */
    struct dial *dial;
    struct stream *stream;
    struct buffer json, reply;
    bool accepted; /* the head of a 2xx reply has been read */
    struct body body;
    struct post_result result; /* what it will be if the deadline comes first */
};

static void hang_up(struct collector *collector)
{
    if (collector->dial != NULL)
        dial_cancel(collector->dial);
    stream_free(collector->stream);
    collector->dial = NULL;
    collector->stream = NULL;
    collector->accepted = false;
    buffer_free(&collector->json);
    buffer_free(&collector->reply);
}

static void conclude(struct collector *collector)
{
    struct post_result result = collector->result;

    buffer_truncate(&collector->reply, REPLY_MAX);
    if (collector->accepted)
        result = (struct post_result){.outcome = POST_ACCEPTED,
                                      .rejected = otlp_rejected(buffer_slice(&collector->reply))};
    (void)event_del(collector->deadline);
    hang_up(collector);
    collector->on_result(collector->context, &result);
}

static void set_problem(struct collector *collector, enum post_outcome outcome, const char *cause)
{
    collector->result.outcome = outcome;
    fault_format(&collector->result.fault, 0, "cannot send telemetry to %s: %s", collector->name,
                 cause);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    conclude(context);
}

/* The specification lets these statuses be retried, and no others. */
static void note_status(struct collector *collector, const struct http_head *head)
{
    const bool may_retry = head->status == 429 || (head->status >= 502 && head->status <= 504);
    struct slice wait;
    uint64_t seconds = 0;
    char cause[64];

    (void)snprintf(cause, sizeof(cause), "it answered with status %u", head->status);
    set_problem(collector, may_retry ? POST_RETRY : POST_REJECTED, cause);
    if (http_find(head, "Retry-After", &wait) == 1 && slice_number(wait, UINT64_MAX, &seconds))
        collector->result.retry_after_ms =
            (uint32_t)(seconds < RETRY_AFTER_MAX_S ? seconds : RETRY_AFTER_MAX_S) * 1000;
}

/* This and the next are true once there is nothing more to wait for. */
static bool read_head(struct collector *collector)
{
    HTTP_HEAD(head);

    while (!collector->accepted) {
        const enum http_parse parse = http_parse_response(&head, stream_input(collector->stream));
        if (parse == HTTP_INCOMPLETE)
            return false;
        if (parse != HTTP_COMPLETE) {
            set_problem(collector, POST_REJECTED,
                        "its answer is not HTTP/1; use the collector's OTLP/HTTP port, not gRPC");
            return true;
        }
        if (head.status >= 300) {
            note_status(collector, &head);
            return true;
        }
        collector->accepted = head.status >= 200;
        if (collector->accepted && !body_of_response(&collector->body, &head, false))
            return true;
        stream_consume(collector->stream, head.length);
    }
    return false;
}

static bool read_body(struct collector *collector)
{
    const struct slice whole = stream_input(collector->stream);
    struct slice input = whole;
    struct slice piece;
    enum body_step step;

    do {
        step = body_next(&collector->body, &input, &piece);
        if (step == BODY_DATA)
            buffer_add(&collector->reply, piece);
    } while (step == BODY_DATA || step == BODY_TRAILER);
    stream_consume(collector->stream, whole.length - input.length);
    return step != BODY_NEEDS_MORE || collector->reply.length > REPLY_MAX;
}

/* A collector that talks without end is left to the deadline, so that it holds up no client. */
static void on_stream(void *context)
{
    struct collector *collector = context;
    bool done = false;

    for (size_t fills = 0; !done && fills < FILLS_MAX; fills++) {
        const enum stream_status status = stream_fill(collector->stream);
        if (status == STREAM_AGAIN)
            return;
        if (status != STREAM_OK)
            set_problem(collector, POST_RETRY,
                        status == STREAM_ENDED ? "it hung up without an answer"
                                               : stream_problem(collector->stream));
        done = status != STREAM_OK || read_head(collector) ||
               (collector->accepted && read_body(collector));
    }
    if (done)
        conclude(collector);
}

static bool send_request(struct collector *collector, bool absolute_form)
{
    AUTO_WIPE struct buffer request = {0};

    buffer_printf(&request, "POST %s%s HTTP/1.1\r\n%sContent-Length: %zu\r\n",
                  absolute_form ? collector->name : "", buffer_text(&collector->path),
                  buffer_text(&collector->fields), collector->json.length);
    if (absolute_form)
        dialer_add_upstream_fields(collector->dialer, slice_of(""), &request);
    buffer_add_text(&request, "\r\n");
    buffer_add(&request, buffer_slice(&collector->json));
    return !request.failed && stream_send(collector->stream, buffer_slice(&request));
}

static void on_dialled(void *context, const struct dial_result *result)
{
    struct collector *collector = context;

    collector->dial = NULL;
    if (result->outcome != DIAL_CONNECTED) {
        set_problem(collector, POST_RETRY, result->cause);
        conclude(collector);
        return;
    }
    collector->stream = result->stream;
    stream_own(collector->stream, on_stream, collector);
    /* If sending failed, reading finds out why, or finds the answer that cut it short. */
    (void)send_request(collector, result->wants_whole_url);
    on_stream(collector);
}

void collector_post(struct collector *collector, struct slice json, uint32_t timeout_ms)
{
    const struct dial_request request = {
        .base = event_get_base(collector->deadline),
        .target = &collector->target,
        .tls = collector->tls,
        .use_upstream = collector->use_upstream,
        .forward_http = !collector->tls,
        .on_done = on_dialled,
        .context = collector,
    };
    char cause[64];

    buffer_add(&collector->json, json);
    if (!collector->json.failed)
        collector->dial = dial_start(collector->dialer, &request);

    (void)snprintf(cause, sizeof(cause), "no answer within %g s", timeout_ms / 1000.0);
    collector->result = (struct post_result){0};
    set_problem(collector, POST_RETRY, collector->dial != NULL ? cause : "out of memory");
    (void)loop_timer(collector->deadline,
                     collector->dial != NULL ? clock_limit("TELEMETRY", timeout_ms) : 0);
}

static void add_credentials(struct buffer *fields, const struct endpoint *endpoint)
{
    AUTO_WIPE struct buffer plain = {0};

    buffer_printf(&plain, "%s:%s", endpoint->user,
                  endpoint->password != NULL ? endpoint->password : "");
    buffer_add_text(fields, "Authorization: Basic ");
    basic_encode(buffer_slice(&plain), fields);
    fields->failed |= plain.failed;
    buffer_add_text(fields, "\r\n");
}

/* The fields that frame the request are not the caller's to set. */
static bool may_be_set(struct slice name, struct slice value)
{
    static const char *const own[] = {"Host",         "Connection",       "Content-Length",
                                      "Content-Type", "Content-Encoding", "Transfer-Encoding"};

    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (slice_is_nocase(name, own[i]))
            return false;
    return http_is_token(name) && strpbrk(value.at, "\r\n") == NULL;
}

static void add_fields(struct buffer *fields, const struct policy *policy, const char *authority)
{
    const struct list *headers = &policy->telemetry.headers;
    bool needs_credentials = policy->telemetry.otlp.user != NULL;
    bool needs_agent = true;
    struct slice name;

    buffer_printf(fields, "Host: %s\r\nContent-Type: application/json\r\nConnection: close\r\n",
                  authority);
    for (size_t i = 0; i < headers->count; i++) {
        struct slice value = slice_of(headers->at[i]);
        if (!slice_cut(&value, '=', &name) || !may_be_set(name, value))
            continue;
        http_add_field(fields, name, value);
        needs_credentials &= !slice_is_nocase(name, "Authorization");
        needs_agent &= !slice_is_nocase(name, "User-Agent");
    }
    if (needs_agent)
        buffer_add_text(fields, "User-Agent: postern/" PACKAGE_VERSION "\r\n");
    if (needs_credentials)
        add_credentials(fields, &policy->telemetry.otlp);
}

struct collector *collector_new(struct event_base *base, struct dialer *dialer,
                                const struct policy *policy, post_handler *on_result, void *context)
{
    const struct endpoint *endpoint = &policy->telemetry.otlp;
    struct collector *collector = calloc(1, sizeof(*collector));
    char authority[TARGET_TEXT_SIZE];

    if (collector == NULL)
        return NULL;
    *collector = (struct collector){
        .dialer = dialer,
        .target = endpoint->target,
        .tls = endpoint->tls,
        .use_upstream = !rules_bypass_upstream(policy->network.rules, &endpoint->target),
        .on_result = on_result,
        .context = context,
        .deadline = evtimer_new(base, on_deadline, collector),
    };
    (void)snprintf(collector->name, sizeof(collector->name), "%s://%s",
                   endpoint->tls ? "https" : "http", target_format(&endpoint->target, authority));
    buffer_add_text(&collector->path, endpoint->path);
    add_fields(&collector->fields, policy, authority);
    if (collector->deadline != NULL && !collector->path.failed && !collector->fields.failed)
        return collector;
    collector_free(collector);
    return NULL;
}

const char *collector_name(const struct collector *collector)
{
    return collector->name;
}

void collector_free(struct collector *collector)
{
    if (collector == NULL)
        return;
    hang_up(collector);
    loop_drop(&collector->deadline);
    buffer_free(&collector->path);
    buffer_wipe(&collector->fields);
    free(collector);
}
