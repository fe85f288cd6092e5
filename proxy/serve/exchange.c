#include "proxy/serve/exchange.h"

#include <stdlib.h>

#include "proxy/serve/closing.h"
#include "proxy/serve/transfer.h"

static void cut(struct exchange *exchange)
{
    exchange->on_end(exchange->context, EXCHANGE_CUT, slice_of(""));
}

static struct verdict judge_request(void *context)
{
    const struct exchange *exchange = context;
    HTTP_HEAD(head);

    (void)http_parse_request(&head, buffer_slice(&exchange->head_bytes));
    return request_judge(&exchange->request, &head, exchange->connection->worker->rules);
}

/* Without TLS nothing can be negotiated, and the client's version is taken to be the host's. */
static enum gate_goal goal_of(const struct exchange *exchange)
{
    if (exchange->reuses)
        return GATE_DECISION;
    if (!exchange->request.is_secure)
        return exchange->client.http2 != NULL ? GATE_PLAIN_HTTP2 : GATE_HTTP;
    return exchange->request.upgrade.length > 0 || exchange->pool->needs_http1 ? GATE_HTTPS_1
                                                                               : GATE_HTTPS;
}

static void forget_attempt(struct exchange *exchange)
{
    gate_cancel(exchange->gate);
    flow_release(&exchange->up);
    flow_release(&exchange->down);
    swap_free(exchange->swap);
    free(exchange->permit);
    buffer_free(&exchange->strays);
    http2_release(exchange->host.http2);
    /* A kept connection that was only claimed is as good as it was. */
    outbound_release(exchange->outbound, exchange->is_host_clean || exchange->stage == STAGE_GATE);
    exchange->up = exchange->down = (struct flow){0};
    exchange->host = (struct channel){0};
    exchange->gate = NULL;
    exchange->swap = NULL;
    exchange->permit = NULL;
    exchange->outbound = NULL;
    exchange->stage = STAGE_QUEUED;
}

static bool take_connection(struct exchange *exchange, const struct gate_result *result)
{
    const struct tls *tls = stream_tls(result->stream);
    const bool is_http2 =
        exchange->request.is_secure ? tls_chose_http2(tls) : exchange->client.http2 != NULL;

    exchange->granted = result->permit->granted;
    exchange->permit = permit_new(&exchange->request.target, exchange->via, exchange->granted);
    return outbound_adopt(exchange->outbound, result, is_http2) && exchange->permit != NULL;
}

static void on_gate(void *context, const struct gate_result *result)
{
    struct exchange *exchange = context;

    exchange->gate = NULL;
    /* Other streams may be waiting to see what this dial gives. */
    if (!exchange->reuses && exchange->client.http2 != NULL)
        http2_wake(exchange->client.http2);
    if (result->permit == NULL) {
        exchange->pool->dials_apart |= result->record->event == EVENT_FAILED;
        transfer_explain(exchange, closing_reply_for(result->record, result->failure),
                         result->record);
        return;
    }
    if (exchange->reuses) {
        exchange->permit = result->permit;
        exchange->granted = result->permit->granted;
    }
    if (exchange->reuses && !outbound_is_usable(exchange->outbound)) {
        exchange->outbound->is_retired = true;
        forget_attempt(exchange);
    } else {
        exchange->stage = STAGE_AWAITING;
        if ((!exchange->reuses && !take_connection(exchange, result)) ||
            !transfer_begin(exchange)) {
            cut(exchange);
            return;
        }
    }
    exchange_pump(exchange);
}

/* Every request is judged, also one that a kept connection will carry. */
static bool open_gate(struct exchange *exchange)
{
    const struct request *request = &exchange->request;

    exchange->reuses = exchange->outbound->stream != NULL;
    if (exchange->reuses)
        exchange->granted |= exchange->outbound->permit->granted;

    const struct gate_request asked = {
        .target = &request->target,
        .via = exchange->via,
        .goal = goal_of(exchange),
        .client = connection_client(exchange->connection),
        .program = &exchange->connection->program,
        .granted = exchange->granted,
        .method = request->method,
        .proxies = buffer_slice(&exchange->proxies),
        .judge_request = judge_request,
        .on_done = on_gate,
        .context = exchange,
    };
    exchange->stage = STAGE_GATE;
    exchange->gate = gate_open(exchange->connection->worker, &asked);
    return exchange->gate != NULL;
}

struct exchange *exchange_new(const struct exchange_setup *setup)
{
    struct exchange *exchange = malloc(sizeof(*exchange));
    HTTP_HEAD(head);

    if (exchange == NULL)
        return NULL;
    *exchange = (struct exchange){.connection = setup->pool->connection,
                                  .pool = setup->pool,
                                  .client = setup->client,
                                  .on_end = setup->on_end,
                                  .context = setup->context,
                                  .via = setup->via,
                                  .granted = setup->granted};
    buffer_add(&exchange->head_bytes, setup->head);
    if (http_parse_request(&head, buffer_slice(&exchange->head_bytes)) == HTTP_COMPLETE &&
        request_read(&exchange->request, &head, setup->scope) == REQUEST_SOUND) {
        http_join(&head, "Via", &exchange->proxies);
        if (!exchange->proxies.failed)
            return exchange;
    }
    exchange_free(exchange);
    return NULL;
}

static bool has_client_left(struct exchange *exchange)
{
    if (exchange->client.http2 != NULL)
        return http2_flushed(exchange->client.http2) == STREAM_FAILED;
    return exchange->gate != NULL && gate_is_asking(exchange->gate) &&
           connection_is_abandoned(exchange->connection, false);
}

static void turn_away(struct exchange *exchange)
{
    struct record record;

    record_begin(&record, EVENT_FAILED, exchange->via, &exchange->request.target);
    transfer_report(exchange, &record,
                    "this stream needs a connection of its own to the host, and there are too "
                    "many; see max_connections and max_client_connections");
    transfer_explain(exchange, closing_reply_for(&record, DIAL_EXHAUSTED), &record);
}

static void queue(struct exchange *exchange)
{
    struct outbound *outbound;
    const enum claim claim = outbound_pool_claim(exchange->pool, &exchange->request, &outbound);

    exchange->outbound = claim == CLAIM_GRANTED ? outbound : NULL;
    if (claim == CLAIM_NO_ROOM)
        turn_away(exchange);
    else if (claim == CLAIM_NO_MEMORY ||
             (claim == CLAIM_GRANTED && (!open_gate(exchange) || has_client_left(exchange))))
        cut(exchange);
}

void exchange_pump(struct exchange *exchange)
{
    if (exchange->stage > STAGE_GATE) {
        if (transfer_pump(exchange) != TRANSFER_RETRY)
            return;
        forget_attempt(exchange);
    }
    if (has_client_left(exchange))
        cut(exchange);
    else if (exchange->stage == STAGE_QUEUED)
        queue(exchange);
}

static bool may_go_on(struct exchange *exchange)
{
    struct worker *worker = exchange->connection->worker;
    const struct target *target = &exchange->request.target;
    struct record record;

    if (!permit_holds(exchange->outbound->permit, worker,
                      connection_requester(exchange->connection)))
        return false;
    if (!rules_inspect(worker->rules, target))
        return true;

    const struct verdict verdict = judge_request(exchange);
    if (verdict.outcome != OUTCOME_REFUSE)
        return exchange->swap != NULL || exchange->request.upgrade.length == 0;
    record_refusal(&record, exchange->via, target, &verdict, NULL);
    transfer_report(exchange, &record, "closed when the rules changed");
    return false;
}

bool exchange_review(struct exchange *exchange)
{
    gate_review(exchange->gate);
    return exchange->stage <= STAGE_GATE || may_go_on(exchange);
}

bool exchange_record_open(struct exchange *exchange)
{
    return exchange != NULL &&
           permit_record_open(exchange->permit, exchange->connection->worker,
                              connection_requester(exchange->connection), exchange->request.method);
}

void exchange_free(struct exchange *exchange)
{
    if (exchange == NULL)
        return;
    if (exchange->permit != NULL)
        permit_record(exchange->permit, exchange->connection->worker,
                      connection_requester(exchange->connection),
                      (struct usage){exchange->up.bytes, exchange->down.bytes,
                                     exchange->request.method, buffer_slice(&exchange->strays)});
    forget_attempt(exchange);
    buffer_free(&exchange->head_bytes);
    buffer_free(&exchange->proxies);
    free(exchange);
}
