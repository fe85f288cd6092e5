/* Holds what was refused or learned against the rules that are in force now. */
#include <string.h>

#include "logs/report/summary.h"

static bool is_refusal_of_host(enum reason reason)
{
    return reason == REASON_UNLISTED || reason == REASON_PORT || reason == REASON_SNI;
}

static bool address_passes(const struct rules *rules, const char *client,
                           const struct record *record, const struct target *target)
{
    /* An address that got no hint may be one of this machine's, which only the proxy can tell. */
    const bool may_be_own = record->reason == REASON_ADDRESS && record->hint[0] == '\0';
    struct address address;

    if (record->address[0] == '\0')
        return record->reason != REASON_ADDRESS || target->is_address ||
               strcmp(target->host, "localhost") == 0;
    return address_parse(&address, slice_of(record->address)) &&
           rules_judge_address(rules, client, target, &address, may_be_own).outcome ==
               OUTCOME_ALLOW;
}

static void judge_cause(struct summary_cause *cause, const struct rules *rules)
{
    struct record record;
    struct target target;

    cause->standing = STANDING_UNCHANGED;
    cause->needs_rule = false;
    if ((cause->event != EVENT_REFUSED && cause->event != EVENT_LEARNED) ||
        cause->reason == REASON_REQUEST || cause->reason == REASON_MALFORMED)
        return;
    summary_record(cause, &record);
    if (!record_target(&record, &target))
        return;

    const char *client = record.client[0] != '\0' ? record.client : NULL;
    const struct verdict verdict = rules_judge(rules, client, &target);
    if (verdict.outcome == OUTCOME_ALLOW) {
        /* A deny that came from an option is not among these rules, and was never lifted. */
        const bool by_option = cause->reason == REASON_DENIED && record.rule[0] == '-';
        if (!by_option && address_passes(rules, client, &record, &target))
            cause->standing = STANDING_ALLOWED;
    } else if (verdict.reason == REASON_DENIED) {
        cause->standing = cause->reason == REASON_DENIED ? STANDING_UNCHANGED : STANDING_DENIED;
    } else {
        cause->needs_rule = is_refusal_of_host(cause->reason) && record.denial[0] == '\0' &&
                            is_refusal_of_host(verdict.reason) && !verdict.locked;
    }
}

/* One rule covers a lookup and both web ports, so a bar on any of them is a bar on all. */
static bool is_barred(const struct summary_host *host, uint16_t port)
{
    const bool is_web = port == 0 || port == PORT_HTTP || port == PORT_HTTPS;

    for (size_t i = 0; i < host->cause_count; i++) {
        const struct summary_cause *cause = &host->causes[i];
        const bool on_web = cause->port == PORT_HTTP || cause->port == PORT_HTTPS;
        if (summary_cause_bars(cause) && (cause->reason == REASON_ADDRESS || cause->port == 0 ||
                                          cause->port == port || (is_web && on_web)))
            return true;
    }
    return host->barred;
}

void summary_judge(struct summary *summary, const struct rules *rules)
{
    for (size_t i = 0; i < summary->host_count; i++) {
        struct summary_host *host = summary->hosts[i];
        for (size_t k = 0; k < host->cause_count; k++) {
            judge_cause(&host->causes[k], rules);
            host->causes[k].needs_rule &= !is_barred(host, host->causes[k].port);
        }
    }
    summary_sort(summary);
}
