#include "proxy/gate/permit.h"

#include <stdlib.h>
#include <string.h>

#include "policy/base/clock.h"

struct permit *permit_new(const struct target *target, enum via via, bool granted)
{
    const size_t size = strlen(target->host) + 1;
    struct permit *permit = malloc(sizeof(*permit) + size);

    if (permit == NULL)
        return NULL;
    *permit = (struct permit){
        .started_ms = clock_now_ms(),
        .address = target->address,
        .via = via,
        .port = target->port,
        .is_address = target->is_address,
        .has_address = target->is_address,
        .granted = granted,
    };
    memcpy(permit->host, target->host, size);
    return permit;
}

void permit_target(const struct permit *permit, struct target *target)
{
    *target = (struct target){.port = permit->port, .is_address = permit->is_address};
    if (permit->is_address)
        target->address = permit->address;
    (void)slice_copy(slice_of(permit->host), target->host, sizeof(target->host));
}

/* The verdict of the rules now in force on its target and address. A grant counts as an allow. */
static struct verdict judge(const struct permit *permit, const struct worker *worker,
                            const char *client)
{
    struct target target;

    permit_target(permit, &target);

    struct verdict verdict = rules_judge(worker->rules, client, &target);
    if (verdict.outcome == OUTCOME_ASK)
        verdict.outcome = permit->granted ? OUTCOME_ALLOW : OUTCOME_REFUSE;
    if (verdict.outcome == OUTCOME_REFUSE || !permit->has_address)
        return verdict;

    const struct verdict of_address =
        rules_judge_address(worker->rules, client, &target, &permit->address,
                            interfaces_have(&worker->interfaces, &permit->address));
    return of_address.outcome == OUTCOME_REFUSE ? of_address : verdict;
}

bool permit_holds(const struct permit *permit, struct worker *worker, struct requester who)
{
    const struct verdict verdict = judge(permit, worker, who.client);

    if (verdict.outcome != OUTCOME_REFUSE)
        return true;

    struct target target;
    struct record record;
    permit_target(permit, &target);
    record_refusal(&record, permit->via, &target, &verdict,
                   verdict.reason == REASON_ADDRESS ? &permit->address : NULL);
    permit_sign(&record, who, slice_of(""));
    if (record.detail[0] == '\0')
        (void)slice_copy(slice_of("closed when the rules changed"), record.detail,
                         sizeof(record.detail));
    report_add(worker->report, &record);
    return false;
}

static void begin_record(const struct permit *permit, const struct worker *worker,
                         const char *client, enum record_event event, struct record *record)
{
    struct target target;

    permit_target(permit, &target);
    record_begin(record, event, permit->via, &target);

    const struct verdict verdict = rules_judge(worker->rules, client, &target);
    if (verdict.outcome == OUTCOME_ALLOW)
        record_set_rule(record, &verdict);
}

bool permit_record_open(struct permit *permit, struct worker *worker, struct requester who,
                        struct slice method)
{
    if (permit == NULL || permit->is_recorded_open)
        return false;
    if (clock_now_ms() - permit->started_ms < PERMIT_OPENED_MS)
        return true;

    struct record record;
    begin_record(permit, worker, who.client, EVENT_OPENED, &record);
    permit_sign(&record, who, method);
    report_add(worker->report, &record);
    permit->is_recorded_open = true;
    return false;
}

void permit_record(const struct permit *permit, struct worker *worker, struct requester who,
                   struct usage usage)
{
    struct record record;

    begin_record(permit, worker, who.client, EVENT_ALLOWED, &record);
    permit_sign(&record, who, usage.method);
    if (usage.detail.length > 0)
        (void)slice_copy(usage.detail, record.detail, sizeof(record.detail));
    record.bytes_sent = usage.sent;
    record.bytes_received = usage.received;
    record.duration_ms = (uint64_t)(clock_now_ms() - permit->started_ms);
    report_add(worker->report, &record);
}

/* A method is whatever token a client likes, so an unknown one could carry data into the log. */
static const char *known_method(struct slice method)
{
    static const char *const known[] = {
        "GET",   "HEAD",  "POST",    "PUT",      "DELETE",    "OPTIONS",
        "PATCH", "TRACE", "CONNECT", "PROPFIND", "PROPPATCH", "MKCOL",
        "COPY",  "MOVE",  "LOCK",    "UNLOCK",   "REPORT",    "QUERY",
    };

    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (slice_is(method, known[i]))
            return known[i];
    return "OTHER";
}

void permit_sign(struct record *record, struct requester who, struct slice method)
{
    if (who.client != NULL)
        (void)slice_copy(slice_of(who.client), record->client, sizeof(record->client));
    if (who.program != NULL)
        (void)slice_copy(slice_of(who.program), record->program, sizeof(record->program));
    if (method.length > 0)
        (void)slice_copy(slice_of(known_method(method)), record->method, sizeof(record->method));
}
