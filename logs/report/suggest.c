#include "logs/report/suggest.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "logs/hint.h"
#include "policy/config/places.h"

enum {
    BRIEF_HOSTS_MAX = 5,
    CLIENTS_MAX = 1024,   /* each costs a pass over the hosts */
    PLAIN_NAME_MAX = 120, /* longer names than this are taken for data */
    PLAIN_WORD_MAX = 36,  /* and so are longer runs of letters and digits */
    LONG_WORD_MIN = 22,   /* from here, one digit in the middle is enough */
    ODD_WORD_MIN = 16,    /* shorter runs than this never are */
};

/* True if there was a cause of that kind. */
static bool add_rules(const struct summary_host *host, const char *client, bool lookups,
                      struct list *rules)
{
    struct record record;
    struct target target;
    bool found = false;

    for (size_t i = 0; i < host->cause_count; i++) {
        AUTO_BUFFER struct buffer rule = {0};
        if (!host->causes[i].needs_rule || host->causes[i].preset != NULL ||
            (host->causes[i].port == 0) != lookups)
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

const char *suggest_preset(const struct summary_host *host)
{
    for (size_t i = 0; i < host->cause_count; i++)
        if (host->causes[i].needs_rule && host->causes[i].preset != NULL)
            return host->causes[i].preset;
    return NULL;
}

bool suggest_needs_option(const struct summary_host *host)
{
    struct record record;

    for (size_t i = 0; i < host->cause_count; i++) {
        summary_record(&host->causes[i], &record);
        if (host->causes[i].needs_rule && !hint_needs_option(&record))
            return false;
    }
    return true;
}

static void list_presets(const struct summary *summary, struct list *presets)
{
    for (size_t i = 0; i < summary->host_count; i++) {
        const char *preset = suggest_preset(summary->hosts[i]);
        if (preset != NULL && !list_has(presets, preset))
            list_add(presets, slice_of(preset));
    }
}

/* Words have vowels, and keep their digits together. Hex, base32 and base64 do neither. */
static bool looks_random(struct slice word)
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
        if (looks_random(word))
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
    if (rules.count > 0 && suggest_needs_option(host)) {
        for (size_t i = 0; i < rules.count; i++)
            buffer_printf(out, "; Under --only no line helps: add --allow %s\n", rules.at[i]);
        return;
    }
    if (rules.count > 0 && is_encoded)
        buffer_add_text(out, "; Suspicious: this name looks like encoded data.\n");
    if (rules.count > 0 && strcmp(host->name, "localhost") == 0)
        buffer_add_text(out, "; This opens a service of your own machine to the sandbox.\n");
    for (size_t i = 0; i < rules.count; i++)
        buffer_printf(out, "%sallow = %s\n", is_encoded ? "; " : "", rules.at[i]);
}

static void list_clients(const struct summary *summary, size_t most, struct list *clients)
{
    struct record record;

    for (size_t i = 0; i < summary->host_count; i++) {
        const struct summary_host *host = summary->hosts[i];
        for (size_t k = 0; k < host->cause_count && clients->count < most; k++) {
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
    AUTO_LIST struct list presets = {0};

    list_presets(summary, &presets);
    list_add(&clients, slice_of(""));
    /* [network] is first, and one client too many shows that some are left out. */
    list_clients(summary, 1 + CLIENTS_MAX + 1, &clients);
    out->failed |= clients.failed || presets.failed;
    buffer_add_text(out, "; Rules for the hosts that were refused or learned. Read them first:\n"
                         "; the confined command chose these names.\n");
    for (size_t i = 0; i < clients.count && i <= CLIENTS_MAX; i++) {
        if (!is_plain_name(clients.at[i]))
            continue;
        if (i == 0)
            buffer_add_text(out, "[network]\n");
        else
            buffer_printf(out, "\n[client %s]\n", clients.at[i]);

        const size_t before = out->length;
        for (size_t k = 0; k < summary->host_count; k++)
            add_ini_host(summary->hosts[k], clients.at[i], out);
        if (out->length == before && clients.count == 1 && presets.count == 0)
            buffer_add_text(out, "; There is nothing to add.\n");
    }
    for (size_t i = 0; i < presets.count; i++)
        buffer_printf(out, "\n[command %s]\nallow = %s\n", presets.at[i] + 1, presets.at[i]);
    if (clients.count > 1 + CLIENTS_MAX)
        buffer_add_text(out, "\n; There are more clients than these. Narrow it with --since.\n");
    summary_files_suggest(&summary->files, out);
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

static void add_allow_line(const struct policy *policy, const char *command,
                           const struct list *rules, struct buffer *out)
{
    if (rules->count == 0 || !(policy->only || places_has_user_file(&policy->places)))
        return;
    if (policy->only)
        buffer_add_text(out, "to allow: add");
    else
        buffer_printf(out, "to allow: postern allow%s%s%s", policy->places.config_option,
                      command != NULL ? " --command " : "", command != NULL ? command : "");
    for (size_t i = 0; i < rules->count; i++) {
        buffer_add_text(out, policy->only ? " --allow " : " ");
        buffer_add_shell_word(out, rules->at[i]);
    }
    buffer_add_byte(out, '\n');
}

void suggest_brief(const struct summary *summary, const struct policy *policy, const char *run,
                   struct buffer *out)
{
    AUTO_LIST struct list rules = {0};
    AUTO_LIST struct list presets = {0};
    const bool learned = summary->counts[EVENT_LEARNED] > 0;
    const size_t files = summary->files.count;

    if (summary->counts[EVENT_REFUSED] == 0 && !learned && files == 0)
        return;
    if (files > 0)
        buffer_printf(out, "traced %zu path%s that the policy kept from the command\n", files,
                      files == 1 ? "" : "s");
    add_brief_hosts(summary, EVENT_REFUSED, &rules, out);
    add_brief_hosts(summary, EVENT_LEARNED, &rules, out);
    if (!learned) {
        list_presets(summary, &presets);
        add_allow_line(policy, policy->places.program, &presets, out);
        add_allow_line(policy, NULL, &rules, out);
    }
    /* Records that went to standard output cannot be read again. */
    if (slice_is(slice_of(policy->log.file), "-"))
        return;
    buffer_add_text(out, learned || files > 0 ? "for the rules: " : "for details: ");
    add_log_command(policy, run, out);
    buffer_add_text(out, learned || files > 0 ? " --suggest\n" : "\n");
}
