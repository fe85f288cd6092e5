#include "proxy/gate/gate.h"

#include <stdlib.h>
#include <string.h>

#include "policy/time/loop.h"

struct gate {
    struct server *server;
    struct gate_request request;
    struct target target;
    struct buffer proxies;
    bool is_learning;

    /* It waits for at most one of these at a time. */
    struct question_wait question;
    struct dial *dial;
    struct event *delivery;

    bool has_bad_address;
    struct address bad_address; /* the first that did not pass */
    struct record *record;
    struct gate_result result;
};

static void deliver(struct gate *gate)
{
    static const struct record no_memory = {.event = EVENT_FAILED,
                                            .detail = "the proxy has run out of memory"};
    struct gate_result result = gate->result;

    gate->result = (struct gate_result){0};
    result.record = gate->record;
    if (result.permit == NULL && result.record == NULL) {
        result.record = &no_memory;
        result.failure = DIAL_EXHAUSTED;
    }
    gate->request.on_done(gate->request.context, &result);
    gate_cancel(gate);
}

static void on_delivery(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    deliver(context);
}

static void deliver_soon(struct gate *gate)
{
    event_active(gate->delivery, EV_TIMEOUT, 0);
}

static void turn_down(struct gate *gate, struct record *record, const char *detail)
{
    if (detail != NULL && detail[0] != '\0')
        (void)slice_copy(slice_of(detail), record->detail, sizeof(record->detail));
    permit_sign(record, gate->request.client, gate->request.method);
    report_add(gate->server->report, record);
    gate->record = malloc(sizeof(*record));
    if (gate->record != NULL)
        *gate->record = *record;
    deliver_soon(gate);
}

static void refuse(struct gate *gate, struct verdict verdict, const struct address *address,
                   const char *detail)
{
    struct record record;
    struct target outer;

    verdict.outcome = OUTCOME_REFUSE;
    if (gate->request.tunnel == NULL) {
        record_refusal(&record, gate->request.via, &gate->target, &verdict, address);
    } else {
        permit_target(gate->request.tunnel, &outer);
        record_server_name(&record, gate->request.via, &outer, &gate->target, &verdict);
    }
    turn_down(gate, &record, detail);
}

static void fail(struct gate *gate, enum dial_outcome failure, const char *cause)
{
    struct record record;

    record_begin(&record, EVENT_FAILED, gate->request.via, &gate->target);
    gate->result.failure = failure;
    turn_down(gate, &record, cause);
}

/* Only once the address check has had its say, so that no rule is suggested against it. */
static void record_learning(struct gate *gate)
{
    if (!gate->is_learning)
        return;

    const struct verdict verdict =
        rules_judge(gate->server->rules, gate->request.client, &gate->target);
    struct record record;
    record_refusal(&record, gate->request.via, &gate->target, &verdict, NULL);
    record.event = EVENT_LEARNED;
    permit_sign(&record, gate->request.client, slice_of(""));
    report_add(gate->server->report, &record);
}

static struct verdict judge_address(const struct gate *gate, const struct address *address)
{
    return rules_judge_address(gate->server->rules, gate->request.client, &gate->target, address,
                               interfaces_have(&gate->server->interfaces, address));
}

static bool address_passes(void *context, const struct address *address)
{
    struct gate *gate = context;

    if (judge_address(gate, address).outcome != OUTCOME_REFUSE)
        return true;
    if (!gate->has_bad_address)
        gate->bad_address = *address;
    gate->has_bad_address = true;
    return false;
}

static void pass_stream(struct gate *gate, const struct dial_result *dialled)
{
    struct permit *permit = permit_new(&gate->target, gate->request.via, gate->request.granted);

    if (permit == NULL) {
        stream_free(dialled->stream);
    } else {
        if (!dialled->through_upstream) {
            permit->address = dialled->address;
            permit->has_address = true;
        }
        gate->result = (struct gate_result){.permit = permit,
                                            .stream = dialled->stream,
                                            .through_upstream = dialled->through_upstream};
    }
    deliver(gate);
}

static void on_dialled(void *context, const struct dial_result *dialled)
{
    struct gate *gate = context;

    gate->dial = NULL;
    if (dialled->outcome == DIAL_NO_ADDRESS_PASSED) {
        refuse(gate, judge_address(gate, &gate->bad_address), &gate->bad_address, NULL);
        return;
    }
    if (dialled->outcome != DIAL_NO_SUCH_NAME)
        record_learning(gate);
    if (dialled->outcome == DIAL_CONNECTED)
        pass_stream(gate, dialled);
    else
        fail(gate, dialled->outcome, dialled->cause);
}

static void start_dialling(struct gate *gate)
{
    struct server *server = gate->server;
    const struct dial_request request = {
        .target = &gate->target,
        .tls = gate->request.goal == GATE_HTTPS,
        .use_upstream = !rules_bypass_upstream(server->rules, &gate->target),
        .forward_http = gate->request.goal == GATE_HTTP,
        .via = buffer_slice(&gate->proxies),
        .passes = address_passes,
        .on_done = on_dialled,
        .context = gate,
    };
    struct fault fault;

    if (!interfaces_refresh(&server->interfaces)) {
        (void)fault_errno(&fault, "the proxy cannot list this machine's own addresses");
        fail(gate, DIAL_EXHAUSTED, fault.text);
        return;
    }
    gate->has_bad_address = false;
    gate->dial = dial_start(server->dialer, &request);
    if (gate->dial == NULL)
        deliver_soon(gate);
}

static void go_ahead(struct gate *gate, bool is_inspected)
{
    const enum gate_goal goal = gate->request.goal;

    if (goal != GATE_DECISION && !(goal == GATE_TUNNEL && is_inspected)) {
        start_dialling(gate);
        return;
    }
    if (goal == GATE_DECISION)
        record_learning(gate);
    gate->result.permit = permit_new(&gate->target, gate->request.via, gate->request.granted);
    deliver_soon(gate);
}

static void decide(struct gate *gate);

static void on_answer(void *context, enum question_answer answer, const char *why_not)
{
    struct gate *gate = context;

    if (answer == QUESTION_REFUSED) {
        refuse(gate, rules_judge(gate->server->rules, gate->request.client, &gate->target), NULL,
               why_not);
        return;
    }
    gate->request.granted = answer == QUESTION_ALLOWED;
    decide(gate);
}

static bool has_been_here(const struct gate *gate)
{
    return strstr(buffer_text(&gate->proxies), dialer_pseudonym(gate->server->dialer)) != NULL;
}

static void decide(struct gate *gate)
{
    struct server *server = gate->server;
    const struct gate_request *request = &gate->request;
    const bool is_inspected = rules_inspect(server->rules, &gate->target);
    const struct verdict verdict = rules_judge(server->rules, request->client, &gate->target);
    struct verdict of_request = {.outcome = OUTCOME_ALLOW};

    gate->is_learning = verdict.outcome == OUTCOME_LEARN;
    if (verdict.outcome != OUTCOME_REFUSE && is_inspected && request->judge_request != NULL)
        of_request = request->judge_request(request->context);

    if (verdict.outcome == OUTCOME_REFUSE)
        refuse(gate, verdict, NULL, NULL);
    else if (of_request.outcome == OUTCOME_REFUSE)
        refuse(gate, of_request, NULL, NULL);
    else if (request->tunnel != NULL && is_inspected)
        refuse(gate, (struct verdict){.reason = REASON_SNI}, NULL,
               "this host is inspected, so connect to it by its own name");
    else if (has_been_here(gate))
        fail(gate, DIAL_LOOP,
             "the request came back to this proxy in a loop; check upstream under [network]");
    else if (verdict.outcome != OUTCOME_ASK || request->granted)
        go_ahead(gate, is_inspected);
    else if (!questions_ask(server->questions, &gate->target, request->client,
                            server->approval_timeout_ms, &gate->question))
        refuse(gate, verdict, NULL, "too many other questions are waiting");
}

struct gate *gate_open(struct server *server, const struct gate_request *request)
{
    struct gate *gate = malloc(sizeof(*gate));

    if (gate == NULL)
        return NULL;
    *gate = (struct gate){
        .server = server,
        .request = *request,
        .target = *request->target,
        .question = {.on_answer = on_answer, .context = gate},
        .delivery = evtimer_new(server->base, on_delivery, gate),
    };
    if (request->proxies.length > 0)
        buffer_add(&gate->proxies, request->proxies);
    if (gate->delivery == NULL || gate->proxies.failed) {
        gate_cancel(gate);
        return NULL;
    }
    decide(gate);
    return gate;
}

bool gate_is_asking(const struct gate *gate)
{
    return gate->question.question != NULL;
}

void gate_review(struct gate *gate)
{
    if (gate == NULL || (gate->dial == NULL && gate->result.permit == NULL))
        return;
    dial_cancel(gate->dial);
    gate->dial = NULL;
    free(gate->result.permit);
    gate->result.permit = NULL;
    (void)event_del(gate->delivery);
    decide(gate);
}

void gate_cancel(struct gate *gate)
{
    if (gate == NULL)
        return;
    questions_leave(&gate->question);
    dial_cancel(gate->dial);
    loop_drop(&gate->delivery);
    buffer_free(&gate->proxies);
    free(gate->result.permit);
    free(gate->record);
    free(gate);
}
