#include "policy/config/explain.h"

#include <stdlib.h>
#include <string.h>

#include "policy/config/ini.h"
#include "policy/config/places.h"
#include "policy/net/domain.h"
#include "policy/net/table.h"

enum {
    COMMENT_COLUMN = 48,
    LINE_WIDTH = 80,
};

static int compare_sections(const struct setting *a, const struct setting *b)
{
    if (a->section != b->section)
        return a->section < b->section ? -1 : 1;
    return strcmp(a->argument != NULL ? a->argument : "", b->argument != NULL ? b->argument : "");
}

/* By section, then by key with the heading first, then as they were applied. */
static int compare(const void *left, const void *right)
{
    const struct setting *a = *(const struct setting *const *)left;
    const struct setting *b = *(const struct setting *const *)right;
    const size_t a_key = a->key != NULL ? keys_index(a->key) + 1 : 0;
    const size_t b_key = b->key != NULL ? keys_index(b->key) + 1 : 0;
    const int sections = compare_sections(a, b);

    if (sections != 0)
        return sections;
    if (a_key != b_key)
        return a_key < b_key ? -1 : 1;
    return (a > b) - (a < b);
}

static void add_where(const struct policy *policy, struct origin origin, struct buffer *out)
{
    AUTO_BUFFER struct buffer file = {0};

    if (origin.file != NULL) {
        places_add_shown(&policy->places, origin.file, &file);
        origin.file = buffer_text(&file);
    }
    policy_add_origin(&origin, out);
}

static void end_line(const struct policy *policy, const struct setting *setting,
                     struct buffer *line, struct buffer *out)
{
    const int padding = line->length < COMMENT_COLUMN ? COMMENT_COLUMN - (int)line->length : 1;

    buffer_printf(line, "%*s; ", padding, "");
    if (setting->named_at.file != NULL) {
        add_where(policy, setting->named_at, line);
        buffer_add_text(line, ", through ");
    }
    add_where(policy, setting->origin, line);
    if (setting->in_command)
        buffer_printf(line, ", for [command %s]", policy->places.program);
    buffer_add_visible(out, buffer_slice(line));
    buffer_add_byte(out, '\n');
    out->failed |= line->failed;
    buffer_truncate(line, 0);
}

static void add_value(const struct setting *setting, struct buffer *line)
{
    if (line->length == 0)
        buffer_printf(line, "%s =", setting->key->name);
    buffer_add_byte(line, ' ');
    if (setting->key->shape == SHAPE_ITEMS || setting->key->shape == SHAPE_ONE)
        ini_add_item(line, slice_of(setting->text));
    else
        buffer_add_text(line, setting->text);
}

static void add_heading(const struct setting *setting, struct buffer *out)
{
    buffer_printf(out, "%s[%s", out->length > 0 ? "\n" : "", keys_section(setting->section)->name);
    if (setting->argument != NULL) {
        buffer_add_byte(out, ' ');
        buffer_add_visible(out, slice_of(setting->argument));
    }
    buffer_add_text(out, "]\n");
}

static bool shares_line(const struct setting *a, const struct setting *b)
{
    return a->key->shape == SHAPE_ITEMS && a->origin.file == b->origin.file &&
           a->origin.line == b->origin.line && a->named_at.line == b->named_at.line;
}

static void add_sorted(const struct policy *policy, const struct setting **settings, size_t count,
                       struct buffer *out)
{
    AUTO_BUFFER struct buffer line = {0};

    qsort(settings, count, sizeof(const struct setting *), compare);
    for (size_t i = 0; i < count; i++) {
        const struct setting *setting = settings[i];
        const bool key_goes_on = i + 1 < count && settings[i + 1]->key == setting->key &&
                                 compare_sections(setting, settings[i + 1]) == 0;

        if (i == 0 || compare_sections(settings[i - 1], setting) != 0)
            add_heading(setting, out);
        if (setting->key == NULL || (key_goes_on && keys_is_single(setting->key)))
            continue;
        add_value(setting, &line);
        if (!key_goes_on || !shares_line(setting, settings[i + 1]) || line.length > LINE_WIDTH)
            end_line(policy, setting, &line, out);
    }
}

static void add_settings(const struct policy *policy, bool (*is_wanted)(const struct setting *),
                         struct buffer *out)
{
    const struct policy_internal *internal = policy->internal;
    const struct setting **chosen =
        calloc(internal->setting_count + 1, sizeof(const struct setting *));
    size_t count = 0;

    if (chosen == NULL) {
        out->failed = true;
        return;
    }
    for (size_t i = 0; i < internal->setting_count; i++)
        if (is_wanted == NULL || is_wanted(&internal->settings[i]))
            chosen[count++] = &internal->settings[i];
    add_sorted(policy, chosen, count, out);
    free(chosen);
}

void explain_policy(const struct policy *policy, struct buffer *out)
{
    add_settings(policy, NULL, out);
}

static bool needs_trust(const struct setting *setting)
{
    return setting->needs_trust;
}

void explain_loosening(const struct policy *policy, struct buffer *out)
{
    add_settings(policy, needs_trust, out);
}

static bool is_in_command(const struct setting *setting)
{
    return setting->in_command;
}

void explain_command(const struct policy *policy, struct buffer *out)
{
    add_settings(policy, is_in_command, out);
}

/* Whether a rule lets data go to hosts that anyone can register, with the warning in `why`. */
static bool is_wide(struct domain_suffixes *suffixes, const char *rule, struct fault *why)
{
    struct pattern pattern;

    if ((rule[0] != '*' && rule[0] != '.') || !pattern_parse(&pattern, slice_of(rule), why))
        return false;
    if (pattern.kind == PATTERN_ANY)
        return !fault_set(why, "%s allows every host, so data can be sent anywhere", rule);
    if (!domain_is_public_suffix(suffixes, pattern.name))
        return false;
    return !fault_set(why,
                      "%s covers a public suffix: anyone can get a name under %s, and "
                      "receive data there",
                      rule, pattern.name);
}

bool explain_wide_rule(const char *rule, struct fault *why)
{
    __attribute__((cleanup(domain_suffixes_free))) struct domain_suffixes suffixes = {0};

    return is_wide(&suffixes, rule, why);
}

void explain_wide_rules(const struct policy *policy, struct list *warnings)
{
    __attribute__((cleanup(domain_suffixes_free))) struct domain_suffixes suffixes = {0};
    struct fault why;

    for (size_t i = 0; i < policy->internal->setting_count; i++) {
        const struct setting *setting = &policy->internal->settings[i];
        AUTO_BUFFER struct buffer where = {0};

        if (setting->key == NULL || !keys_grants_hosts(setting->key) ||
            !is_wide(&suffixes, setting->text, &why))
            continue;
        policy_add_origin(&setting->origin, &where);
        list_printf(warnings, "%s: %s", buffer_text(&where), why.text);
    }
}

void explain_wide_flags(const struct policy *policy, struct list *warnings)
{
    __attribute__((cleanup(domain_suffixes_free))) struct domain_suffixes suffixes = {0};
    const struct rules *rules = policy->network.rules;
    struct fault why;

    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->at[i];
        const bool grants =
            rule->role == ROLE_ALLOW || (rule->role == ROLE_SECRET && rule->scope != 0);
        if (grants && rule->line == 0 && is_wide(&suffixes, table_text(rules, rule->text), &why))
            list_printf(warnings, "warning: %s: %s", table_text(rules, rule->file), why.text);
    }
}
