#include "proxy/serve/transfer.h"

#include "proxy/http/rewrite.h"
#include "proxy/serve/closing.h"

#define STRAYS_DETAIL "it carried, unswapped, the stand-in for "

enum {
    ATTEMPTS_MAX = 3
};

static bool is_head(const struct exchange *exchange)
{
    return slice_is(exchange->request.method, "HEAD");
}

static enum transfer_result end(struct exchange *exchange, enum exchange_end how)
{
    exchange->on_end(exchange->context, how, slice_of(""));
    return TRANSFER_ENDED;
}

void transfer_report(const struct exchange *exchange, struct record *record, const char *detail)
{
    (void)slice_copy(slice_of(detail), record->detail, sizeof(record->detail));
    permit_sign(record, connection_requester(exchange->connection), exchange->request.method);
    report_add(exchange->connection->worker->report, record);
}

void transfer_explain(struct exchange *exchange, struct reply reply, const struct record *record)
{
    AUTO_BUFFER struct buffer text = {0};

    reply.without_body = is_head(exchange);
    closing_format(exchange->connection, reply, record, &text);
    exchange->on_end(exchange->context, text.failed ? EXCHANGE_CUT : EXCHANGE_FAILED,
                     buffer_slice(&text));
}

/*
 * The host let it down. Once the response has begun, only a reset can say so. Between two HTTP/2
 * peers a reset is passed on in any case, as its code tells the client whether to try again.
 */
static enum transfer_result fail(struct exchange *exchange, const char *what, const char *cause)
{
    const bool passes_reset = exchange->client.http2 != NULL && exchange->host.http2 != NULL &&
                              http2_failure(exchange->host.http2) != HTTP2_LOST;
    struct record record;
    struct fault detail;

    fault_format(&detail, 0, "%s: %s", what, cause);
    record_begin(&record, EVENT_FAILED, exchange->via, &exchange->request.target);
    transfer_report(exchange, &record, detail.text);
    if (passes_reset)
        http2_copy_reset(exchange->client.http2, exchange->host.http2);
    if (passes_reset || (exchange->stage != STAGE_AWAITING && exchange->down.bytes > 0))
        return end(exchange, EXCHANGE_FAILED);
    transfer_explain(exchange, (struct reply){.status = 502, .error = "http_protocol_error"},
                     &record);
    return TRANSFER_ENDED;
}

static enum transfer_result refuse_body(struct exchange *exchange)
{
    struct record record;

    closing_record_malformed(exchange->connection, exchange->via, &exchange->request.target,
                             "the request's chunks are not valid", &record);
    if (exchange->stage != STAGE_AWAITING)
        return end(exchange, EXCHANGE_FAILED);
    transfer_explain(exchange, closing_reply_for(&record, DIAL_FAILED), &record);
    return TRANSFER_ENDED;
}

/* The request passes, since a stand-in is worth nothing, and its record names the secrets. */
static void note_strays(struct exchange *exchange)
{
    struct buffer *strays = &exchange->strays;
    struct fault notice;

    while (exchange->swap != NULL && swap_next_misplaced(exchange->swap, &notice))
        report_notice(exchange->connection->worker->report, notice.text);
    for (const char *name;
         exchange->swap != NULL && (name = swap_next_stray(exchange->swap)) != NULL;) {
        buffer_printf(strays, "%s%s", strays->length > 0 ? ", " : STRAYS_DETAIL, name);
        fault_format(&notice, 0, "the stand-in for %s went to %s %s, so it was not swapped", name,
                     exchange->request.target.host,
                     exchange->request.is_secure ? "and that is not among its hosts"
                                                 : "without TLS");
        report_notice(exchange->connection->worker->report, notice.text);
    }
}

/* False when out of memory. */
static bool write_request(struct exchange *exchange)
{
    const struct worker *worker = exchange->connection->worker;
    struct request *request = &exchange->request;
    AUTO_WIPE struct buffer text = {0};
    HTTP_HEAD(head);

    if (rules_inspect(worker->rules, &request->target)) {
        exchange->swap =
            swap_new(worker->secrets, worker->rules, &request->target, request->is_secure);
        if (exchange->swap == NULL)
            return false;
        /* Any other protocol, such as h2c, would carry requests that nobody judges. */
        if (!slice_is_nocase(request->upgrade, "websocket"))
            request->upgrade = slice_of("");
    }
    (void)http_parse_request(&head, buffer_slice(&exchange->head_bytes));
    rewrite_request(request, &head, exchange->outbound->wants_whole_url, &text);
    if (exchange->outbound->wants_whole_url)
        dialer_add_upstream_fields(worker->dialer, buffer_slice(&exchange->proxies), &text);
    buffer_add_text(&text, "\r\n");
    exchange->up = (struct flow){.from = exchange->client,
                                 .to = exchange->host,
                                 .body = request->body,
                                 .chunked = request->body.framing == BODY_CHUNKED,
                                 .swap = exchange->swap};
    if (exchange->swap != NULL && !text.failed)
        swap_request_head(exchange->swap, buffer_slice(&text), &exchange->up.out);
    else
        buffer_add(&exchange->up.out, buffer_slice(&text));
    return !text.failed && !exchange->up.out.failed;
}

bool transfer_begin(struct exchange *exchange)
{
    const struct outbound *outbound = exchange->outbound;

    if (outbound->transport == NULL) {
        exchange->host.http1 = outbound->stream;
    } else {
        exchange->host.http2 = http2_open(transport_http2(outbound->transport), outbound->is_secure,
                                          exchange->request.wants_trailers);
        if (exchange->host.http2 == NULL)
            return false;
    }
    exchange->attempts++;
    exchange->host_stays = !request_has_odd_body(&exchange->request);
    connection_expect_open(exchange->connection);
    return write_request(exchange);
}

static bool check_status(const struct exchange *exchange, const struct http_head *head,
                         struct fault *fault)
{
    struct slice protocol;

    if (head->status == 407 && exchange->outbound->wants_whole_url) {
        dialer_explain_upstream(exchange->connection->worker->dialer, head->status, fault);
        return false;
    }
    if (head->status != 101)
        return true;
    if (exchange->host.http2 != NULL || exchange->client.http2 != NULL ||
        exchange->request.upgrade.length == 0 || request_has_odd_body(&exchange->request) ||
        exchange->up.state != FLOW_DONE || http_find(head, "Upgrade", &protocol) != 1 ||
        (exchange->swap != NULL && !slice_is_nocase(protocol, "websocket")))
        return fault_set(fault, "it switches to a protocol that was not asked for");
    return true;
}

/* Appends the head as the client is to get it, and readies the flow of a final one's body. */
static bool write_response(struct exchange *exchange, struct http_head *head, struct buffer *out,
                           struct fault *fault)
{
    const struct request *request = &exchange->request;
    struct flow *down = &exchange->down;
    AUTO_BUFFER struct buffer text = {0};

    if (!body_of_response(&down->body, head, is_head(exchange)))
        return fault_set(fault, "%s", head->problem);

    const bool ends_by_closing = down->body.framing == BODY_UNTIL_CLOSE;
    down->chunked = down->body.framing == BODY_CHUNKED && request->minor > 0;
    down->from = exchange->host;
    down->to = exchange->client;
    down->is_response = true;
    down->swap = exchange->swap;
    exchange->host_stays &= !ends_by_closing && request_peer_stays(head);
    exchange->client_stays = request->keep_alive && !ends_by_closing &&
                             exchange->up.state == FLOW_DONE &&
                             !exchange->connection->worker->counters->draining;
    rewrite_response(head,
                     (struct rewrite_framing){&down->body, down->chunked,
                                              head->status >= 200 && !exchange->client_stays},
                     &text);
    if (text.failed)
        return fault_memory(fault);
    if (exchange->swap == NULL)
        buffer_add(out, buffer_slice(&text));
    else if (!swap_response_head(exchange->swap, buffer_slice(&text), out, fault))
        return false;
    return !out->failed || fault_memory(fault);
}

static bool take_response(struct exchange *exchange, struct http_head *head, struct fault *fault)
{
    struct flow *down = &exchange->down;

    if (!check_status(exchange, head, fault) || !write_response(exchange, head, &down->out, fault))
        return false;
    channel_consume(exchange->host, head->length);
    exchange->seen = 0;
    if (head->status == 101) {
        exchange->stage = STAGE_UPGRADED;
        exchange->up = (struct flow){.from = exchange->client,
                                     .to = exchange->host,
                                     .body = BODY_ENDLESS,
                                     .bytes = exchange->up.bytes};
        down->body = BODY_ENDLESS;
    } else if (head->status >= 200) {
        exchange->stage = STAGE_RESPONDING;
    } else {
        if (exchange->request.minor > 0)
            channel_send_interim(exchange->client, buffer_slice(&down->out));
        flow_release(down);
    }
    return true;
}

/* A body cannot be sent twice, as none of it is kept. */
static bool may_retry(struct exchange *exchange)
{
    const enum http2_failure failure =
        exchange->host.http2 != NULL ? http2_failure(exchange->host.http2) : HTTP2_LOST;

    exchange->pool->needs_http1 |= failure == HTTP2_NEEDS_HTTP1 && exchange->request.is_secure;
    if (exchange->has_heard || exchange->attempts == ATTEMPTS_MAX || failure == HTTP2_RESET)
        return false;
    if (failure == HTTP2_LOST)
        return exchange->reuses && request_is_repeatable(&exchange->request);
    return exchange->request.body.state == BODY_DONE;
}

static enum transfer_result await_response(struct exchange *exchange)
{
    enum stream_status status = STREAM_OK;
    struct fault fault;
    HTTP_HEAD(head);

    while (status == STREAM_OK && exchange->stage == STAGE_AWAITING &&
           channel_flushed(exchange->client) != STREAM_AGAIN) {
        const struct slice input = channel_input(exchange->host);
        const enum http_parse parsed = http_worth_parsing(input, exchange->seen)
                                           ? http_parse_response(&head, input)
                                           : HTTP_INCOMPLETE;
        exchange->has_heard |= input.length > 0;
        exchange->seen = input.length;
        if (parsed == HTTP_INCOMPLETE)
            status = channel_fill(exchange->host);
        else if (parsed != HTTP_COMPLETE || !take_response(exchange, &head, &fault))
            return fail(exchange, "its response cannot be passed on",
                        parsed != HTTP_COMPLETE ? head.problem : fault.text);
    }
    if (status == STREAM_OK || status == STREAM_AGAIN)
        return TRANSFER_GOES_ON;
    if (may_retry(exchange))
        return TRANSFER_RETRY;
    return fail(exchange, "it sent no response", channel_problem(exchange->host));
}

/*
 * After its request, an HTTP/1 client's end is passed on, so that a host stops working for nobody.
 * HTTP/2 can say that only by cancelling the stream. False if the client is taken to have gone.
 */
static bool watch_http1_client(struct exchange *exchange)
{
    struct stream *client = exchange->client.http1;
    enum stream_status status = STREAM_OK;

    while (status == STREAM_OK && stream_input(client).length == 0)
        status = stream_fill(client);
    if (status != STREAM_ENDED)
        return status != STREAM_FAILED;
    if (exchange->host.http2 != NULL)
        return false;
    exchange->host_stays = false;
    stream_finish(exchange->host.http1);
    return true;
}

static enum transfer_result pump_request(struct exchange *exchange)
{
    flow_pump(&exchange->up);
    note_strays(exchange);
    if (exchange->up.state == FLOW_BROKEN)
        return refuse_body(exchange);
    if (exchange->up.state == FLOW_CUT || channel_flushed(exchange->client) == STREAM_FAILED ||
        (exchange->up.state == FLOW_DONE && exchange->client.http1 != NULL &&
         !watch_http1_client(exchange))) {
        channel_abort(exchange->host);
        return end(exchange, EXCHANGE_CUT);
    }
    return TRANSFER_GOES_ON;
}

static enum transfer_result pump_response(struct exchange *exchange)
{
    flow_pump(&exchange->down);
    switch (exchange->down.state) {
    case FLOW_OPEN:
        return TRANSFER_GOES_ON;
    case FLOW_BROKEN:
        return fail(exchange, "its response cannot be passed on",
                    "the body is not valid, or is compressed and cannot be searched for secrets");
    case FLOW_CUT:
        return fail(exchange, "its response was cut short", channel_problem(exchange->host));
    case FLOW_DEAF:
        return end(exchange, EXCHANGE_CUT);
    case FLOW_DONE:
        break;
    }
    if (exchange->stage == STAGE_UPGRADED) {
        if (exchange->up.state != FLOW_OPEN && channel_flushed(exchange->host) != STREAM_AGAIN)
            return end(exchange, EXCHANGE_DONE_LAST);
        stream_finish(exchange->client.http1);
        return TRANSFER_GOES_ON;
    }
    exchange->is_host_clean = exchange->host_stays && exchange->up.state == FLOW_DONE &&
                              channel_flushed(exchange->host) == STREAM_OK;
    return end(exchange, exchange->client_stays ? EXCHANGE_DONE : EXCHANGE_DONE_LAST);
}

enum transfer_result transfer_pump(struct exchange *exchange)
{
    enum transfer_result result = pump_request(exchange);

    if (result == TRANSFER_GOES_ON && exchange->stage == STAGE_AWAITING) {
        result = await_response(exchange);
        if (result == TRANSFER_GOES_ON && exchange->stage == STAGE_UPGRADED)
            result = pump_request(exchange);
    }
    if (result != TRANSFER_GOES_ON || exchange->stage == STAGE_AWAITING)
        return result;
    return pump_response(exchange);
}
