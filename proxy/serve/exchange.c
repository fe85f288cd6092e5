#include "proxy/serve/exchange.h"

#include <stdlib.h>

#include "proxy/http/rewrite.h"
#include "proxy/serve/farewell.h"
#include "proxy/serve/flow.h"

#define STRAYS_DETAIL "it carried, unswapped, the stand-in for "

enum stage {
    STAGE_GATE,
    STAGE_AWAITING, /* the final head of the response */
    STAGE_RESPONDING,
    STAGE_UPGRADED, /* both flows are raw bytes, and end apart */
};

struct exchange {
    struct connection *connection;
    struct onward *onward;
    void (*on_done)(struct connection *connection, bool keep_alive);
    struct buffer head_bytes;
    struct request request; /* points into head_bytes */
    struct buffer proxies;
    enum via via;
    bool granted;

    enum stage stage;
    struct gate *gate;
    struct permit *permit; /* from the time that the request is sent */
    struct swap *swap;     /* for an inspected host */
    struct buffer strays;  /* the record's detail */
    struct flow up, down;
    size_t seen;    /* of the response's head */
    bool may_retry; /* on a kept connection that has not answered yet */
    bool client_stays, host_stays;
};

static void on_gate(void *context, const struct gate_result *result);

static struct verdict judge_request(void *context)
{
    const struct exchange *exchange = context;
    HTTP_HEAD(head);

    (void)http_parse_request(&head, buffer_slice(&exchange->head_bytes));
    return request_judge(&exchange->request, &head, exchange->connection->server->rules);
}

/* Every request is judged, also one that a kept connection will carry. */
static bool open_gate(struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    const char *client = connection_client(exchange->connection);
    const bool reuses = onward_suits(exchange->onward, request, client);
    const enum gate_goal dialling = request->is_secure ? GATE_HTTPS : GATE_HTTP;

    if (reuses)
        exchange->granted |= exchange->onward->permit->granted;
    else
        onward_close(exchange->onward);
    exchange->stage = STAGE_GATE;
    exchange->gate =
        gate_open(exchange->connection->server, &(struct gate_request){
                                                    .target = &request->target,
                                                    .via = exchange->via,
                                                    .goal = reuses ? GATE_DECISION : dialling,
                                                    .client = client,
                                                    .granted = exchange->granted,
                                                    .method = request->method,
                                                    .proxies = buffer_slice(&exchange->proxies),
                                                    .judge_request = judge_request,
                                                    .on_done = on_gate,
                                                    .context = exchange,
                                                });
    return exchange->gate != NULL;
}

struct exchange *exchange_new(const struct exchange_setup *setup)
{
    struct exchange *exchange = malloc(sizeof(*exchange));
    HTTP_HEAD(head);

    if (exchange == NULL)
        return NULL;
    *exchange = (struct exchange){.connection = setup->connection,
                                  .onward = setup->onward,
                                  .on_done = setup->on_done,
                                  .via = setup->via,
                                  .granted = setup->granted};
    buffer_add(&exchange->head_bytes, setup->head);
    if (http_parse_request(&head, buffer_slice(&exchange->head_bytes)) == HTTP_COMPLETE &&
        request_read(&exchange->request, &head, setup->scope) == REQUEST_SOUND) {
        http_join(&head, "Via", &exchange->proxies);
        if (!exchange->proxies.failed && open_gate(exchange))
            return exchange;
    }
    exchange_free(exchange);
    return NULL;
}

static void forget_attempt(struct exchange *exchange)
{
    flow_release(&exchange->up);
    flow_release(&exchange->down);
    swap_free(exchange->swap);
    free(exchange->permit);
    buffer_free(&exchange->strays);
    exchange->up.swap = exchange->down.swap = exchange->swap = NULL;
    exchange->permit = NULL;
}

static void try_afresh(struct exchange *exchange)
{
    forget_attempt(exchange);
    onward_close(exchange->onward);
    if (!open_gate(exchange))
        connection_cut(exchange->connection);
}

static bool is_head(const struct exchange *exchange)
{
    return slice_is(exchange->request.method, "HEAD");
}

static void note(const struct exchange *exchange, struct record *record, const char *detail)
{
    (void)slice_copy(slice_of(detail), record->detail, sizeof(record->detail));
    permit_sign(record, connection_client(exchange->connection), exchange->request.method);
    report_add(exchange->connection->server->report, record);
}

/* The host let it down. Once the response has begun, only a reset can say so. */
static void fail(struct exchange *exchange, const char *what, const char *cause)
{
    const struct reply reply = {502, "http_protocol_error", NULL, is_head(exchange)};
    struct record record;
    struct fault detail;

    fault_format(&detail, 0, "%s: %s", what, cause);
    record_begin(&record, EVENT_FAILED, exchange->via, &exchange->request.target);
    note(exchange, &record, detail.text);
    if (exchange->stage == STAGE_AWAITING || exchange->down.bytes == 0)
        farewell_explain_as(exchange->connection, reply, &record);
    else
        farewell_say(exchange->connection, slice_of(""));
}

static void refuse_body(struct exchange *exchange)
{
    struct record record;

    farewell_note_malformed(exchange->connection, exchange->via, &exchange->request.target,
                            "the request's chunks are not valid", &record);
    farewell_explain(exchange->connection,
                     exchange->stage == STAGE_AWAITING ? DIALECT_HTTP : DIALECT_UNKNOWN, &record,
                     DIAL_FAILED);
}

/* The request passes, since a stand-in is worth nothing, and its record names the secrets. */
static void note_strays(struct exchange *exchange)
{
    struct buffer *strays = &exchange->strays;

    for (const char *name;
         exchange->swap != NULL && (name = swap_next_stray(exchange->swap)) != NULL;) {
        struct fault notice;
        buffer_printf(strays, "%s%s", strays->length > 0 ? ", " : STRAYS_DETAIL, name);
        fault_format(&notice, 0, "the stand-in for %s went to %s %s, so it was not swapped", name,
                     exchange->request.target.host,
                     exchange->request.is_secure ? "and that is not among its hosts"
                                                 : "without TLS");
        report_notice(exchange->connection->server->report, notice.text);
    }
}

/* False when out of memory. */
static bool write_request(struct exchange *exchange)
{
    const struct server *server = exchange->connection->server;
    struct request *request = &exchange->request;
    AUTO_WIPE struct buffer text = {0};
    HTTP_HEAD(head);

    if (rules_inspect(server->rules, &request->target)) {
        exchange->swap =
            swap_new(server->secrets, server->rules, &request->target, request->is_secure);
        if (exchange->swap == NULL)
            return false;
        /* Any other protocol, such as h2c, would carry requests that nobody judges. */
        if (!slice_is_nocase(request->upgrade, "websocket"))
            request->upgrade = slice_of("");
    }
    (void)http_parse_request(&head, buffer_slice(&exchange->head_bytes));
    rewrite_request(request, &head, exchange->onward->wants_whole_url, &text);
    if (exchange->onward->wants_whole_url)
        dialer_add_upstream_fields(server->dialer, buffer_slice(&exchange->proxies), &text);
    buffer_add_text(&text, "\r\n");
    exchange->up = (struct flow){.body = request->body,
                                 .chunked = request->body.framing == BODY_CHUNKED,
                                 .swap = exchange->swap};
    if (exchange->swap != NULL && !text.failed)
        swap_request_head(exchange->swap, buffer_slice(&text), &exchange->up.out);
    else
        buffer_add(&exchange->up.out, buffer_slice(&text));
    return !text.failed && !exchange->up.out.failed;
}

static bool adopt_onward(struct exchange *exchange, const struct gate_result *result)
{
    struct onward *onward = exchange->onward;
    const char *client = connection_client(exchange->connection);

    *onward = (struct onward){
        .stream = result->stream,
        .permit = result->permit,
        .is_secure = exchange->request.is_secure,
        .wants_whole_url = result->through_upstream && !exchange->request.is_secure,
    };
    (void)slice_copy(slice_of(client != NULL ? client : ""), onward->client,
                     sizeof(onward->client));
    stream_own(onward->stream, connection_on_ready, exchange->connection);
    exchange->granted = onward->permit->granted;
    exchange->permit = permit_new(&exchange->request.target, exchange->via, exchange->granted);
    return exchange->permit != NULL;
}

static void on_gate(void *context, const struct gate_result *result)
{
    struct exchange *exchange = context;
    const bool reuses = result->stream == NULL;

    exchange->gate = NULL;
    if (result->permit == NULL) {
        farewell_explain(exchange->connection, is_head(exchange) ? DIALECT_HTTP_HEAD : DIALECT_HTTP,
                         result->record, result->failure);
        return;
    }
    if (reuses) {
        exchange->permit = result->permit;
        exchange->granted = result->permit->granted;
        onward_watch(exchange->onward);
    }
    if (reuses && exchange->onward->stream == NULL) {
        try_afresh(exchange);
    } else if ((reuses || adopt_onward(exchange, result)) && write_request(exchange)) {
        exchange->stage = STAGE_AWAITING;
        exchange->may_retry = reuses && request_is_repeatable(&exchange->request);
        exchange->host_stays = !request_has_odd_body(&exchange->request);
        exchange_pump(exchange);
    } else {
        connection_cut(exchange->connection);
    }
}

static bool check_status(const struct exchange *exchange, const struct http_head *head,
                         struct fault *fault)
{
    struct slice protocol;

    if (head->status == 407 && exchange->onward->wants_whole_url) {
        dialer_explain_upstream(exchange->connection->server->dialer, head->status, fault);
        return false;
    }
    if (head->status != 101)
        return true;
    if (exchange->request.upgrade.length == 0 || request_has_odd_body(&exchange->request) ||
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
    down->is_response = true;
    down->swap = exchange->swap;
    exchange->host_stays &= !ends_by_closing && request_peer_stays(head);
    exchange->client_stays = request->keep_alive && !ends_by_closing &&
                             exchange->up.state == FLOW_DONE &&
                             !exchange->connection->server->counters.draining;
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
    stream_consume(exchange->onward->stream, head->length);
    exchange->seen = 0;
    if (head->status == 101) {
        exchange->stage = STAGE_UPGRADED;
        exchange->up = (struct flow){.body = BODY_ENDLESS, .bytes = exchange->up.bytes};
        down->body = BODY_ENDLESS;
    } else if (head->status >= 200) {
        exchange->stage = STAGE_RESPONDING;
    } else {
        if (exchange->request.minor > 0)
            (void)stream_send(exchange->connection->stream, buffer_slice(&down->out));
        flow_release(down);
    }
    return true;
}

/* This and the next are false if the exchange is gone or back at the gate. */
static bool await_response(struct exchange *exchange)
{
    struct stream *host = exchange->onward->stream;
    enum stream_status status = STREAM_OK;
    struct fault fault;
    HTTP_HEAD(head);

    while (status == STREAM_OK && exchange->stage == STAGE_AWAITING &&
           stream_flushed(exchange->connection->stream) != STREAM_AGAIN) {
        const struct slice input = stream_input(host);
        const enum http_parse parsed = http_worth_parsing(input, exchange->seen)
                                           ? http_parse_response(&head, input)
                                           : HTTP_INCOMPLETE;
        exchange->may_retry &= input.length == 0;
        exchange->seen = input.length;
        if (parsed == HTTP_INCOMPLETE) {
            status = stream_fill(host);
        } else if (parsed != HTTP_COMPLETE || !take_response(exchange, &head, &fault)) {
            fail(exchange, "its response cannot be passed on",
                 parsed != HTTP_COMPLETE ? head.problem : fault.text);
            return false;
        }
    }
    if (status == STREAM_OK || status == STREAM_AGAIN)
        return true;
    if (exchange->may_retry)
        try_afresh(exchange);
    else
        fail(exchange, "it sent no response", stream_problem(host));
    return false;
}

/* After the request, the client's end is passed on, so that a host stops working for nobody. */
static bool pump_request(struct exchange *exchange)
{
    struct stream *client = exchange->connection->stream;
    enum stream_status status = STREAM_OK;

    flow_pump(&exchange->up, client, exchange->onward->stream);
    note_strays(exchange);
    if (exchange->up.state == FLOW_BROKEN) {
        refuse_body(exchange);
        return false;
    }
    while (exchange->up.state == FLOW_DONE && status == STREAM_OK &&
           stream_input(client).length == 0)
        status = stream_fill(client);
    if (exchange->up.state == FLOW_CUT || status == STREAM_FAILED ||
        stream_flushed(client) == STREAM_FAILED) {
        stream_abort(exchange->onward->stream);
        connection_cut(exchange->connection);
        return false;
    }
    if (status == STREAM_ENDED) {
        exchange->host_stays = false;
        stream_finish(exchange->onward->stream);
    }
    return true;
}

static void pump_response(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    struct stream *host = exchange->onward->stream;

    flow_pump(&exchange->down, host, connection->stream);
    switch (exchange->down.state) {
    case FLOW_OPEN:
        return;
    case FLOW_BROKEN:
        fail(exchange, "its response cannot be passed on", "the body is not valid");
        return;
    case FLOW_CUT:
        fail(exchange, "its response was cut short", stream_problem(host));
        return;
    case FLOW_DEAF:
        connection_cut(connection);
        return;
    case FLOW_DONE:
        break;
    }
    if (exchange->stage == STAGE_UPGRADED &&
        (exchange->up.state == FLOW_OPEN || stream_flushed(host) == STREAM_AGAIN)) {
        stream_finish(connection->stream);
        return;
    }
    if (!exchange->host_stays || stream_flushed(host) != STREAM_OK)
        onward_close(exchange->onward);
    exchange->on_done(connection, exchange->client_stays && exchange->stage != STAGE_UPGRADED);
}

void exchange_pump(struct exchange *exchange)
{
    if (exchange->stage == STAGE_GATE) {
        if (gate_is_asking(exchange->gate) && connection_is_abandoned(exchange->connection, false))
            connection_close(exchange->connection);
        return;
    }
    if (!pump_request(exchange))
        return;
    if (exchange->stage == STAGE_AWAITING) {
        if (!await_response(exchange) || exchange->stage == STAGE_AWAITING ||
            (exchange->stage == STAGE_UPGRADED && !pump_request(exchange)))
            return;
    }
    pump_response(exchange);
}

bool exchange_review(struct exchange *exchange)
{
    struct server *server = exchange->connection->server;
    const struct target *target = &exchange->request.target;
    struct record record;

    if (exchange->stage == STAGE_GATE) {
        onward_close(exchange->onward);
        gate_review(exchange->gate);
        return true;
    }
    /* The upstream or the roots may have changed too. */
    exchange->host_stays = false;
    if (!permit_holds(exchange->onward->permit, server, connection_client(exchange->connection)))
        return false;
    if (!rules_inspect(server->rules, target))
        return true;

    const struct verdict verdict = judge_request(exchange);
    if (verdict.outcome != OUTCOME_REFUSE)
        return exchange->swap != NULL || exchange->request.upgrade.length == 0;
    record_refusal(&record, exchange->via, target, &verdict, NULL);
    note(exchange, &record, "closed when the rules changed");
    return false;
}

void exchange_free(struct exchange *exchange)
{
    if (exchange == NULL)
        return;
    if (exchange->permit != NULL)
        permit_record(exchange->permit, exchange->connection->server,
                      connection_client(exchange->connection),
                      (struct usage){exchange->up.bytes, exchange->down.bytes,
                                     exchange->request.method, buffer_slice(&exchange->strays)});
    gate_cancel(exchange->gate);
    forget_attempt(exchange);
    buffer_free(&exchange->head_bytes);
    buffer_free(&exchange->proxies);
    free(exchange);
}
