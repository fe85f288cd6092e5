#include "logs/check.h"

#include "logs/hint.h"

static void add_origin(const struct verdict *verdict, struct buffer *text)
{
    if (verdict->file == NULL)
        return;
    buffer_printf(text, verdict->line > 0 ? "  %s:%u" : "  %s", verdict->file, verdict->line);
    if (verdict->rule != NULL)
        buffer_printf(text, "%s %s", verdict->line > 0 ? ":" : "", verdict->rule);
    buffer_add_byte(text, '\n');
}

static void add_refusal(const struct policy *policy, const char *client,
                        const struct target *target, const struct verdict *verdict,
                        struct buffer *text)
{
    struct record record;

    record_refusal(&record, VIA_NONE, target, verdict, NULL);
    (void)slice_copy(slice_of(client != NULL ? client : ""), record.client, sizeof(record.client));
    hint_explain(&record, &policy->places, text);
    buffer_add_byte(text, '\n');
    add_origin(verdict, text);
    if (rules_mute(policy->network.rules, target))
        buffer_add_text(text, "  It is muted, so a refusal shows only in: postern log --all\n");
    if (verdict->outcome == OUTCOME_ASK)
        buffer_add_text(text, "  With \"unlisted = ask\", a request waits for an answer first.\n");
}

static enum status judge(const struct policy *policy, const char *client,
                         const struct target *target, struct buffer *text)
{
    const struct verdict verdict = rules_judge(policy->network.rules, client, target);
    char name[TARGET_TEXT_SIZE];

    (void)target_format(target, name);
    if (policy->network.tier == TIER_OPEN) {
        buffer_printf(text, "allowed %s (with \"tier = open\", no host rule applies)\n", name);
        return STATUS_OK;
    }
    if (verdict.outcome == OUTCOME_REFUSE || verdict.outcome == OUTCOME_ASK) {
        add_refusal(policy, client, target, &verdict, text);
        return STATUS_FAILED;
    }

    buffer_printf(text, "allowed %s%s\n", name,
                  verdict.outcome == OUTCOME_LEARN
                      ? " (not on the allowlist, but \"unlisted = allow\" lets it through)"
                      : "");
    if (verdict.outcome == OUTCOME_ALLOW)
        add_origin(&verdict, text);
    if (rules_inspect(policy->network.rules, target))
        buffer_add_text(text, "  Its TLS is inspected, and each request is judged as well.\n");
    return STATUS_OK;
}

enum status check_host(const struct policy *policy, const char *client, struct slice typed,
                       struct buffer *out)
{
    AUTO_BUFFER struct buffer text = {0};
    enum status status = STATUS_USAGE;
    struct target target;
    struct fault fault;
    struct slice line;

    if (pattern_parse_target(&target, typed, PORT_HTTPS, &fault))
        status = judge(policy, client, &target, &text);
    else
        buffer_add_visible(&text, slice_of(fault.text));

    out->failed |= text.failed;
    for (struct slice rest = buffer_slice(&text); rest.length > 0;) {
        (void)slice_cut(&rest, '\n', &line);
        buffer_add_visible(out, line);
        buffer_add_byte(out, '\n');
    }
    return status;
}
