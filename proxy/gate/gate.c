#include "proxy/gate/gate.h"

#include <stdlib.h>
#include <string.h>

#include "policy/base/loop.h"

enum {
    FIRST_UNRESERVED_PORT = 1024
};

struct gate {
    struct worker *worker;
    struct gate_request request;
    struct target target;
    struct buffer proxies;
    bool is_learning;

    /* It waits for at most one of these at a time. */
    struct question_wait question;
    struct dial *dial;
    struct event *delivery;

    /* The program's name is looked up meanwhile. A question, a record and a result wait for it. */
    struct program_wait naming;
    void (*when_named)(struct gate *gate);
    bool is_unreported; /* `record` */

    bool has_bad_address;
    struct address bad_address; /* the first that did not pass */
    struct record *record;
    struct gate_result result;
    struct buffer no_tunnel; /* the result's, which can outlive the dial */
};

static struct requester requester_of(const struct gate *gate)
{
    return (struct requester){gate->request.client, gate->request.program->name};
}

/* True if the name is still to come, and `step` will be taken then. */
static bool waits_for_name(struct gate *gate, void (*step)(struct gate *gate))
{
    gate->when_named = step;
    return gate->naming.answered != NULL;
}

static void report_once(struct gate *gate)
{
    if (!gate->is_unreported)
        return;
    gate->is_unreported = false;
    permit_sign(gate->record, requester_of(gate), slice_of(""));
    report_add(gate->worker->report, gate->record);
}

static void on_named(void *context, const char *name)
{
    struct gate *gate = context;

    gate->request.program->name = name[0] != '\0' ? strdup(name) : NULL;
    report_once(gate);
    if (gate->when_named != NULL)
        gate->when_named(gate);
}

static void deliver(struct gate *gate)
{
    static const struct record no_memory = {.event = EVENT_FAILED,
                                            .detail = "the proxy has run out of memory"};
    struct gate_result result = gate->result;

    if (waits_for_name(gate, deliver))
        return;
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
    permit_sign(record, requester_of(gate), gate->request.method);
    gate->record = malloc(sizeof(*record));
    if (gate->record != NULL)
        *gate->record = *record;
    gate->is_unreported = gate->record != NULL && gate->naming.answered != NULL;
    if (!gate->is_unreported)
        report_add(gate->worker->report, record);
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
        rules_judge(gate->worker->rules, gate->request.client, &gate->target);
    struct record record;
    record_refusal(&record, gate->request.via, &gate->target, &verdict, NULL);
    record.event = EVENT_LEARNED;
    permit_sign(&record, requester_of(gate), slice_of(""));
    report_add(gate->worker->report, &record);
}

static struct verdict judge_address(const struct gate *gate, const struct address *address)
{
    return rules_judge_address(gate->worker->rules, gate->request.client, &gate->target, address,
                               interfaces_have(&gate->worker->interfaces, address));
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
        stream_own(dialled->stream, NULL, NULL);
        if (!dialled->through_upstream) {
            permit->address = dialled->address;
            permit->has_address = true;
        }
        gate->result = (struct gate_result){.permit = permit,
                                            .stream = dialled->stream,
                                            .wants_whole_url = dialled->wants_whole_url};
    }
    deliver(gate);
}

/* Of the ports that are set aside for one protocol, only 80 is for plain HTTP. */
static bool may_be_plain_http(const struct gate *gate)
{
    return gate->request.goal == GATE_TUNNEL &&
           (gate->target.port == PORT_HTTP || gate->target.port >= FIRST_UNRESERVED_PORT);
}

static void on_dialled(void *context, const struct dial_result *dialled)
{
    struct gate *gate = context;

    gate->dial = NULL;
    if (dialled->outcome == DIAL_NO_ADDRESS_PASSED) {
        refuse(gate, judge_address(gate, &gate->bad_address), &gate->bad_address, NULL);
        return;
    }
    if (dialled->upstream_gives_no_tunnel && may_be_plain_http(gate)) {
        buffer_add_text(&gate->no_tunnel, dialled->cause);
        gate->result = (struct gate_result){
            .permit = permit_new(&gate->target, gate->request.via, gate->request.granted),
            .no_tunnel = buffer_text(&gate->no_tunnel)};
        deliver(gate);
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
    struct worker *worker = gate->worker;
    const struct dial_request request = {
        .base = worker->base,
        .target = &gate->target,
        .tls = gate->request.goal == GATE_HTTPS || gate->request.goal == GATE_HTTPS_1,
        .offers_http2 = gate->request.goal == GATE_HTTPS,
        .use_upstream = !rules_bypass_upstream(worker->rules, &gate->target),
        .forward_http = gate->request.goal == GATE_HTTP,
        .via = buffer_slice(&gate->proxies),
        .passes = address_passes,
        .on_done = on_dialled,
        .context = gate,
    };
    struct fault fault;

    if (!interfaces_refresh(&worker->interfaces)) {
        (void)fault_errno(&fault, "the proxy cannot list this machine's own addresses");
        fail(gate, DIAL_EXHAUSTED, fault.text);
        return;
    }
    gate->has_bad_address = false;
    gate->dial = dial_start(worker->dialer, &request);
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
        refuse(gate, rules_judge(gate->worker->rules, gate->request.client, &gate->target), NULL,
               why_not);
        return;
    }
    gate->request.granted = answer == QUESTION_ALLOWED;
    decide(gate);
}

static bool has_been_here(const struct gate *gate)
{
    return strstr(buffer_text(&gate->proxies), dialer_pseudonym(gate->worker->dialer)) != NULL;
}

static void decide(struct gate *gate)
{
    struct worker *worker = gate->worker;
    const struct gate_request *request = &gate->request;
    const bool is_inspected = rules_inspect(worker->rules, &gate->target);
    const struct verdict verdict = rules_judge(worker->rules, request->client, &gate->target);
    struct verdict of_request = {.outcome = OUTCOME_ALLOW};

    if (verdict.outcome != OUTCOME_ALLOW && waits_for_name(gate, decide))
        return;
    gate->when_named = NULL;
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
    else if (!questions_ask(worker->questions, &gate->target, request->client,
                            request->program->name, worker->approval_timeout_ms, &gate->question))
        refuse(gate, verdict, NULL, "too many other questions are waiting");
}

struct gate *gate_open(struct worker *worker, const struct gate_request *request)
{
    struct gate *gate = malloc(sizeof(*gate));

    if (gate == NULL)
        return NULL;
    *gate = (struct gate){
        .worker = worker,
        .request = *request,
        .target = *request->target,
        .question = {.base = worker->base, .on_answer = on_answer, .context = gate},
        .naming = {.base = worker->base, .on_named = on_named, .context = gate},
        .delivery = evtimer_new(worker->base, on_delivery, gate),
    };
    if (request->proxies.length > 0)
        buffer_add(&gate->proxies, request->proxies);
    if (gate->delivery == NULL || gate->proxies.failed) {
        gate_cancel(gate);
        return NULL;
    }
    if (request->program->socket >= 0 &&
        programs_ask(worker->programs, request->program->socket, NULL, &gate->naming))
        request->program->socket = -1;
    decide(gate);
    return gate;
}

bool gate_is_asking(const struct gate *gate)
{
    return gate->question.answered != NULL;
}

void gate_review(struct gate *gate)
{
    if (gate == NULL || (gate->dial == NULL && gate->result.permit == NULL))
        return;
    dial_cancel(gate->dial);
    gate->dial = NULL;
    free(gate->result.permit);
    stream_free(gate->result.stream);
    gate->result = (struct gate_result){0};
    (void)event_del(gate->delivery);
    decide(gate);
}

void gate_cancel(struct gate *gate)
{
    if (gate == NULL)
        return;
    programs_cancel(&gate->naming);
    report_once(gate);
    questions_leave(gate->worker->questions, &gate->question);
    dial_cancel(gate->dial);
    loop_drop(&gate->delivery);
    buffer_free(&gate->proxies);
    buffer_free(&gate->no_tunnel);
    free(gate->result.permit);
    stream_free(gate->result.stream);
    free(gate->record);
    free(gate);
}
