#include "logs/hint.h"

#include <string.h>

#include "policy/config/ini.h"
#include "policy/config/places.h"
#include "policy/presets/presets.h"

static void add_target(struct buffer *out, const char *host, uint16_t port)
{
    buffer_printf(out, strchr(host, ':') != NULL ? "[%s]" : "%s", host);
    if (port != 0)
        buffer_printf(out, ":%u", port);
}

void hint_rule(const struct target *target, struct buffer *out)
{
    /*
     * A rule with no port allows both 80 and 443. On this machine or a private address those are
     * often different services, so the port is named.
     */
    const bool is_local = target->is_address ? address_classify(&target->address) != ADDRESS_PUBLIC
                                             : slice_is(slice_of(target->host), "localhost");
    const bool is_web = target->port == PORT_HTTP || target->port == PORT_HTTPS;

    add_target(out, target->host, is_web && !is_local ? 0 : target->port);
}

struct preset_search {
    const char *rule;
    bool has_rule, is_agents;
};

static bool search_preset(void *context, const struct ini_entry *entry, struct fault *fault)
{
    struct preset_search *search = context;
    struct slice rest = entry->value;
    struct slice item;

    (void)fault;
    search->is_agents |= slice_is(entry->section, "agent");
    while (slice_is(entry->key, "allow") && ini_next_item(&rest, true, &item))
        search->has_rule |= slice_is(item, search->rule);
    return true;
}

/* The rule in a hint of the form "allow = RULE", or NULL. */
static const char *hinted_rule(const struct record *record)
{
    static const char key[] = "allow = ";

    return slice_starts(slice_of(record->hint), key) ? record->hint + strlen(key) : NULL;
}

const char *hint_preset(const struct record *record, const char *program)
{
    const struct preset preset = presets_find_built_in(slice_of(program != NULL ? program : ""));
    struct preset_search search = {.rule = hinted_rule(record)};
    struct fault unused;

    if (preset.file == NULL || search.rule == NULL ||
        !ini_read(preset.text, preset.file, search_preset, &search, &unused))
        return NULL;
    return search.has_rule && search.is_agents ? preset.file : NULL;
}

bool hint_needs_option(const struct record *record)
{
    return strcmp(record->rule, POLICY_ONLY_ORIGIN) == 0 && record->hint[0] != '\0';
}

static void add_option(const struct record *record, const char *program, struct buffer *out)
{
    const char *preset = hint_preset(record, program);
    const char *rule = preset != NULL ? preset : hinted_rule(record);
    const char *blank = strrchr(record->hint, ' ');

    buffer_add_text(out, rule != NULL ? "--allow " : "--set network.allow_private=");
    buffer_add_shell_word(out, rule != NULL ? rule : blank != NULL ? blank + 1 : "");
}

static bool is_denial(const struct record *record)
{
    return record->reason == REASON_DENIED || record->denial[0] != '\0';
}

static bool is_flag(const char *rule)
{
    return slice_starts(slice_of(rule), "--");
}

/* Whether the refusal comes from "tier = none", which the rules report as a deny of every host. */
static bool is_tier(const struct record *record)
{
    return slice_starts(slice_of(record->denial), "tier =");
}

/* Whether the request was malformed. Its detail says how, and no rule would help. */
static bool is_faulty(const struct record *record)
{
    return record->reason == REASON_REQUEST && record->detail[0] != '\0';
}

static void add_reason(const struct record *record, struct buffer *out)
{
    const char *method = record->method[0] != '\0' ? record->method : "such";

    switch (record->reason) {
    case REASON_UNLISTED:
        buffer_add_text(out, "not on the allowlist");
        break;
    case REASON_PORT:
        buffer_printf(out, "the host is allowed, but not port %u", record->port);
        break;
    case REASON_DENIED:
        buffer_add_text(out, "denied");
        break;
    case REASON_ADDRESS:
        buffer_add_text(out, record->detail[0] != '\0' ? "" : "it failed the address check");
        break;
    case REASON_SNI:
        buffer_add_text(out, "a TLS server name that is ");
        buffer_add_text(out, is_denial(record) ? "denied" : "not allowed");
        break;
    case REASON_REQUEST:
        if (!is_faulty(record) || record->rule[0] != '\0')
            buffer_printf(out, "[inspect %s] passes no %s request like this", record->host, method);
        break;
    case REASON_MALFORMED:
        buffer_add_text(out, "malformed");
        break;
    }
}

/* The cause alone: "not on the allowlist". */
static void add_cause(const struct record *record, struct buffer *out)
{
    if (record->address[0] != '\0')
        buffer_printf(out, "it resolves to %s, ", record->address);

    const size_t start = out->length;
    if (record->event == EVENT_REFUSED)
        add_reason(record, out);
    else if (record->event == EVENT_LEARNED)
        buffer_add_text(out, "not on the allowlist, and let through to be learned");
    if (record->denial[0] != '\0')
        buffer_printf(out, " by \"%s%s\"", is_tier(record) ? "" : "deny = ", record->denial);
    if (record->detail[0] != '\0')
        buffer_printf(out, "%s%s", out->length > start ? ": " : "", record->detail);
}

/* For a client of a shared proxy, who can change no rule and is shown no path. */
static void add_remote_fix(const struct record *record, struct buffer *out)
{
    if (record->hint[0] != '\0')
        buffer_printf(out, "Ask the proxy's administrator to add \"%s\"", record->hint);
    else
        buffer_add_text(out, "Only the proxy's administrator can change that");
}

static void add_line_to_add(const struct record *record, const struct places *places,
                            struct buffer *out)
{
    const char *preset = hint_preset(record, places->program);
    const bool has_file = places_has_user_file(places);
    const char *user_file = has_file ? places->user_file_shown : "a file for --config";

    if (hint_needs_option(record)) {
        buffer_add_text(out, "Under --only your files allow no host: add the option ");
        add_option(record, places->program, out);
        return;
    }
    if (record->client[0] != '\0') {
        buffer_printf(out, "Add \"%s\" under [client %s] in %s", record->hint, record->client,
                      user_file);
        return;
    }
    if (preset != NULL)
        buffer_printf(out, "Add \"allow = %s\" under [command %s] in %s", preset, places->program,
                      user_file);
    else
        buffer_printf(out, "Add \"%s\" under [network] in %s", record->hint, user_file);
    if (has_file && places->service_file == NULL && hinted_rule(record) != NULL) {
        buffer_printf(out, ", or run outside the sandbox: postern allow%s ", places->config_option);
        if (preset != NULL)
            buffer_printf(out, "--command %s ", places->program);
        buffer_add_shell_word(out, preset != NULL ? preset : hinted_rule(record));
    }
}

static void add_local_fix(const struct record *record, const struct places *places,
                          struct buffer *out)
{
    const char *rule = record->rule[0] != '\0' ? record->rule : "the configuration";

    if (record->hint[0] != '\0')
        add_line_to_add(record, places, out);
    else if (record->locked)
        buffer_printf(out, "Your own file cannot change that: see %s", rule);
    else if (is_denial(record) && is_flag(rule))
        buffer_printf(out, "To lift that, drop the %s option", rule);
    else if (is_denial(record))
        buffer_printf(out, "To lift that, remove the %s at %s", is_tier(record) ? "line" : "rule",
                      rule);
    else if (record->reason == REASON_ADDRESS)
        buffer_add_text(out, "Only a rule that names that address and port opens it");
    else if (record->reason == REASON_REQUEST)
        buffer_printf(out, "To pass it, change that section's rules at %s", rule);
    else
        buffer_add_text(out, "To see what decides it, run: postern check HOST:PORT");
}

void hint_headline(const struct record *record, struct buffer *out)
{
    AUTO_BUFFER struct buffer cause = {0};

    if (record->event == EVENT_FILE) {
        buffer_printf(out, "refused %s %s (%s)", record->access, record->path, record->detail);
        return;
    }
    buffer_printf(out, "%s ",
                  record->event == EVENT_FAILED ? "could not reach"
                                                : record_event_name(record->event));
    if (record->event == EVENT_ESCALATION)
        buffer_printf(out, "%s: %s", record->outcome, record->escalated);
    else
        add_target(out, record->host[0] != '\0' ? record->host : "a request", record->port);
    add_cause(record, &cause);
    out->failed |= cause.failed;
    if (cause.length > 0)
        buffer_printf(out, " (%s)", cause.at);
}

static void add_explanation(const struct record *record, const struct places *places,
                            struct buffer *out)
{
    hint_headline(record, out);
    if (record->event != EVENT_REFUSED || record->reason == REASON_MALFORMED || is_faulty(record) ||
        record->host[0] == '\0' || record_was_declined(record))
        return;

    buffer_add_text(out, ". ");
    if (places == NULL) {
        add_remote_fix(record, out);
        return;
    }
    add_local_fix(record, places, out);
    if (record->port == PORT_SSH && record->hint[0] != '\0')
        buffer_add_text(out, " (to use your SSH agent, also add \"sockets = $SSH_AUTH_SOCK\" under"
                             " [filesystem])");
}

/* The line goes into an HTTP status line, where a line break would start a header. */
void hint_explain(const struct record *record, const struct places *places, struct buffer *out)
{
    AUTO_BUFFER struct buffer text = {0};

    add_explanation(record, places, &text);
    out->failed |= text.failed;
    for (size_t i = 0; i < text.length; i++) {
        const uint8_t byte = (uint8_t)text.at[i];
        if (byte >= ' ' && byte <= '~')
            buffer_add_byte(out, text.at[i]);
        else
            buffer_printf(out, "\\x%02x", byte);
    }
}

void hint_brief(const struct record *record, struct buffer *out)
{
    const bool has_rule =
        record->event == EVENT_REFUSED && record->rule[0] != '\0' && !is_faulty(record);
    const char *preset = hint_preset(record, record->command);

    if (record_was_declined(record))
        buffer_add_text(out, "you said no");
    else if (hint_needs_option(record))
        add_option(record, record->command, out);
    else if (preset != NULL)
        buffer_printf(out, "allow = %s (command %s)", preset, record->command);
    else if (record->hint[0] != '\0')
        buffer_add_text(out, record->hint);
    else if (has_rule && record->locked)
        buffer_printf(out, "locked by %s", record->rule);
    else if (has_rule && is_denial(record))
        buffer_printf(out, is_flag(record->rule) ? "drop %s" : "remove the rule at %s",
                      record->rule);
    else if (has_rule && record->reason == REASON_REQUEST)
        buffer_printf(out, "change [inspect] at %s", record->rule);
    else
        add_cause(record, out);
}
