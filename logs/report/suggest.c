#include "logs/report/suggest.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "logs/hint.h"
#include "policy/config/places.h"

enum {
    BRIEF_HOSTS_MAX = 5,
    CLIENTS_MAX = 1024,
    PLAIN_NAME_MAX = 120, /* longer names than this are taken for data */
    PLAIN_WORD_MAX = 36,  /* and so are longer runs of letters and digits */
    LONG_WORD_MIN = 22,   /* from here, one digit in the middle is enough */
    ODD_WORD_MIN = 16,    /* shorter runs than this never are */
};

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

/* True if there was a cause of that kind. */
static bool add_rules(const struct summary_host *host, const char *client, bool lookups,
                      struct list *rules)
{
    struct record record;
    struct target target;
    bool found = false;

    for (size_t i = 0; i < host->cause_count; i++) {
        AUTO_BUFFER struct buffer rule = {0};
        if (!host->causes[i].needs_rule || (host->causes[i].port == 0) != lookups)
            continue;
        summary_record(&host->causes[i], &record);
        if ((client != NULL && strcmp(record.client, client) != 0) ||
            !record_target(&record, &target))
            continue;
        hint_rule(&target, &rule);
        rules->failed |= rule.failed;
        if (!list_has(rules, buffer_text(&rule)))
            list_add(rules, buffer_slice(&rule));
        found = true;
    }
    return found;
}

void suggest_rules(const struct summary_host *host, const char *client, struct list *rules)
{
    /* A lookup names no port, and a rule for any port lets it through. */
    if (!add_rules(host, client, false, rules))
        (void)add_rules(host, client, true, rules);
}

/* Words have vowels, and keep their digits together. Hex, base32 and base64 do neither. */
static bool is_odd_word(struct slice word)
{
    size_t switches = 0;
    size_t vowels = 0;

    for (size_t i = 0; i < word.length; i++) {
        vowels += strchr("aeiouy", word.at[i]) != NULL;
        switches += i > 0 && !isdigit((uint8_t)word.at[i]) != !isdigit((uint8_t)word.at[i - 1]);
    }
    return word.length > PLAIN_WORD_MAX || (word.length >= LONG_WORD_MIN && switches >= 2) ||
           (word.length >= ODD_WORD_MIN && (switches >= 4 || vowels * 5 < word.length));
}

bool suggest_looks_encoded(const char *name)
{
    if (strlen(name) > PLAIN_NAME_MAX)
        return true;
    for (const char *at = name; *at != '\0'; at += strspn(at, ".-_:")) {
        const struct slice word = {at, strcspn(at, ".-_:")};
        if (is_odd_word(word))
            return true;
        at += word.length;
    }
    return false;
}

static void add_ini_host(const struct summary_host *host, const char *client, struct buffer *out)
{
    AUTO_LIST struct list rules = {0};
    const bool is_encoded = suggest_looks_encoded(host->name);

    suggest_rules(host, client, &rules);
    out->failed |= rules.failed;
    if (rules.count > 0 && is_encoded)
        buffer_add_text(out, "; Suspicious: this name looks like encoded data.\n");
    if (rules.count > 0 && strcmp(host->name, "localhost") == 0)
        buffer_add_text(out, "; This opens a service of your own machine to the sandbox.\n");
    for (size_t i = 0; i < rules.count; i++)
        buffer_printf(out, "%sallow = %s\n", is_encoded ? "; " : "", rules.at[i]);
}

static void list_clients(const struct summary *summary, struct list *clients)
{
    struct record record;

    for (size_t i = 0; i < summary->host_count; i++) {
        const struct summary_host *host = summary->hosts[i];
        for (size_t k = 0; k < host->cause_count && clients->count < CLIENTS_MAX; k++) {
            if (!host->causes[k].needs_rule)
                continue;
            summary_record(&host->causes[k], &record);
            if (!list_has(clients, record.client))
                list_add(clients, slice_of(record.client));
        }
    }
}

static bool is_plain_name(const char *name)
{
    while (isalnum((uint8_t)*name) || (*name != '\0' && strchr("._-@", *name) != NULL))
        name++;
    return *name == '\0';
}

/* Of the log's text, only canonical hosts and plain client names are ever copied. */
void suggest_ini(const struct summary *summary, struct buffer *out)
{
    AUTO_LIST struct list clients = {0};

    list_add(&clients, slice_of(""));
    list_clients(summary, &clients);
    out->failed |= clients.failed;
    buffer_add_text(out, "; Rules for the hosts that were refused or learned. Read them first:\n"
                         "; the confined command chose these names.\n");
    for (size_t i = 0; i < clients.count; i++) {
        if (!is_plain_name(clients.at[i]))
            continue;
        if (i == 0)
            buffer_add_text(out, "[network]\n");
        else
            buffer_printf(out, "\n[client %s]\n", clients.at[i]);

        const size_t before = out->length;
        for (size_t k = 0; k < summary->host_count; k++)
            add_ini_host(summary->hosts[k], clients.at[i], out);
        if (out->length == before && clients.count == 1)
            buffer_add_text(out, "; There is nothing to add.\n");
    }
}

/* Lists the first few hosts that have such events, and gathers the rules that they lack. */
static void add_brief_hosts(const struct summary *summary, enum record_event event,
                            struct list *rules, struct buffer *out)
{
    const uint64_t count = summary->counts[event];
    size_t hosts = 0;

    if (count == 0)
        return;
    buffer_printf(out, "%s %" PRIu64 " %srequest%s",
                  event == EVENT_REFUSED ? "refused" : "let through", count,
                  event == EVENT_REFUSED ? "" : "unlisted ", count == 1 ? "" : "s");
    for (size_t i = summary->host_count; i-- > 0;) {
        const struct summary_host *host = summary->hosts[i];
        if (host->counts[event] == 0 || host->name[0] == '\0' || ++hosts > BRIEF_HOSTS_MAX)
            continue;
        buffer_add_text(out, hosts > 1 ? ", " : ": ");
        buffer_add_visible(out, slice_of(host->name));
        if (host->counts[event] > 1 && host->counts[event] < count)
            buffer_printf(out, " (%" PRIu64 ")", host->counts[event]);
        if (!suggest_looks_encoded(host->name) && rules->count < BRIEF_HOSTS_MAX)
            suggest_rules(host, NULL, rules);
    }
    if (hosts > BRIEF_HOSTS_MAX)
        buffer_printf(out, " and %zu more", hosts - BRIEF_HOSTS_MAX);
    buffer_add_byte(out, '\n');
}

/* Appends the command that shows this run's records, with the options that it needs. */
static void add_log_command(const struct policy *policy, const char *run, struct buffer *out)
{
    const struct slice file = slice_of(policy->log.file);
    const char *folder = policy->places.state_folder;

    buffer_printf(out, "postern log%s", policy->places.config_option);
    if (!slice_starts(file, folder) || !slice_is(slice_skip(file, strlen(folder)), "/log.jsonl")) {
        buffer_add_text(out, " --log ");
        buffer_add_shell_word(out, policy->log.file);
    }
    buffer_printf(out, " --run %s", run);
}

void suggest_brief(const struct summary *summary, const struct policy *policy, const char *run,
                   struct buffer *out)
{
    AUTO_LIST struct list rules = {0};
    const bool learned = summary->counts[EVENT_LEARNED] > 0;

    if (summary->counts[EVENT_REFUSED] == 0 && !learned)
        return;
    add_brief_hosts(summary, EVENT_REFUSED, &rules, out);
    add_brief_hosts(summary, EVENT_LEARNED, &rules, out);
    if (!learned && rules.count > 0 && places_has_user_file(&policy->places)) {
        buffer_printf(out, "to allow: postern allow%s", policy->places.config_option);
        for (size_t i = 0; i < rules.count; i++) {
            buffer_add_byte(out, ' ');
            buffer_add_shell_word(out, rules.at[i]);
        }
        buffer_add_byte(out, '\n');
    }
    /* Records that went to standard output cannot be read again. */
    if (slice_is(slice_of(policy->log.file), "-"))
        return;
    buffer_add_text(out, learned ? "for the rules: " : "for details: ");
    add_log_command(policy, run, out);
    buffer_add_text(out, learned ? " --suggest\n" : "\n");
}
