/* Holds what was refused or learned against the rules that are in force now. */
#include <string.h>

#include "logs/hint.h"
#include "logs/report/summary.h"

static bool is_refusal_of_host(enum reason reason)
{
    return reason == REASON_UNLISTED || reason == REASON_PORT || reason == REASON_SNI;
}

static bool address_passes(const struct rules *rules, const char *client,
                           const struct record *record, const struct target *target)
{
    /*
     * A refused address with no hint may be one of this machine's own. Only the proxy knows those,
     * so it is not judged again here.
     */
    const bool may_be_own = record->reason == REASON_ADDRESS && record->hint[0] == '\0';
    struct address address;

    if (record->address[0] == '\0')
        return record->reason != REASON_ADDRESS || target->is_address ||
               strcmp(target->host, "localhost") == 0;
    return address_parse(&address, slice_of(record->address)) &&
           rules_judge_address(rules, client, target, &address, may_be_own).outcome ==
               OUTCOME_ALLOW;
}

/* The rule for a lookup or for port 80 would be one for port 443 too. */
static bool denies_web(const struct rules *rules, const char *client, struct target target)
{
    if (target.port != 0 && target.port != PORT_HTTP)
        return false;
    target.port = PORT_HTTPS;

    const struct verdict verdict = rules_judge(rules, client, &target);
    return verdict.outcome == OUTCOME_REFUSE && verdict.reason == REASON_DENIED;
}

/* With a `command`, the causes of other commands keep what they have. */
static void judge_cause(struct summary_cause *cause, const struct rules *rules, const char *command)
{
    struct record record;
    struct target target;

    if ((cause->event != EVENT_REFUSED && cause->event != EVENT_LEARNED) ||
        cause->reason == REASON_REQUEST || cause->reason == REASON_MALFORMED)
        return;
    summary_record(cause, &record);
    if (!record_target(&record, &target) ||
        (command != NULL && strcmp(record.command, command) != 0))
        return;
    cause->recheck = RECHECK_UNCHANGED;
    cause->needs_rule = false;

    const char *client = record.client[0] != '\0' ? record.client : NULL;
    const struct verdict verdict = rules_judge(rules, client, &target);
    if (verdict.outcome == OUTCOME_ALLOW) {
        /* --deny and --only are not among these rules, and were never lifted. */
        const bool by_option =
            (cause->reason == REASON_DENIED && record.rule[0] == '-') || hint_needs_option(&record);
        if (!by_option && address_passes(rules, client, &record, &target))
            cause->recheck = RECHECK_ALLOWED;
    } else if (record.muted || rules_mute(rules, &target)) {
        cause->recheck = RECHECK_MUTED;
    } else if (verdict.reason == REASON_DENIED || denies_web(rules, client, target)) {
        cause->recheck = cause->reason == REASON_DENIED ? RECHECK_UNCHANGED : RECHECK_DENIED;
    } else {
        cause->needs_rule = is_refusal_of_host(cause->reason) && record.denial[0] == '\0' &&
                            is_refusal_of_host(verdict.reason) && !verdict.locked;
        cause->preset = hint_preset(&record, record.command);
    }
}

/*
 * A suggested rule covers the lookup and ports 80 and 443 together, so it is withheld if any of the
 * three is denied.
 */
static bool is_blocked(const struct summary_host *host, uint16_t port)
{
    const bool is_web = port == 0 || port == PORT_HTTP || port == PORT_HTTPS;

    for (size_t i = 0; i < host->cause_count; i++) {
        const struct summary_cause *cause = &host->causes[i];
        const bool on_web = cause->port == PORT_HTTP || cause->port == PORT_HTTPS;
        if (summary_cause_is_block(cause) && (cause->reason == REASON_ADDRESS || cause->port == 0 ||
                                              cause->port == port || (is_web && on_web)))
            return true;
    }
    return host->was_blocked;
}

void summary_judge(struct summary *summary, const struct rules *rules)
{
    summary_judge_command(summary, rules, NULL);
}

void summary_judge_command(struct summary *summary, const struct rules *rules, const char *command)
{
    for (size_t i = 0; i < summary->host_count; i++) {
        struct summary_host *host = summary->hosts[i];
        for (size_t k = 0; k < host->cause_count; k++) {
            judge_cause(&host->causes[k], rules, command);
            host->causes[k].needs_rule &= !is_blocked(host, host->causes[k].port);
        }
    }
    summary_sort(summary);
}
