#include "policy/config/amend.h"

#include <stdio.h>
#include <string.h>

#include "policy/config/edit.h"
#include "policy/config/explain.h"
#include "policy/config/ini.h"
#include "policy/config/layers.h"
#include "policy/config/places.h"
#include "policy/presets/presets.h"

const struct flag amend_flags[] = {
    {"here", NULL, "for this workspace only"},
    {"remove", NULL, "take the rules out instead"},
    {0},
};

/* Every rule is checked before any is written. One that is being removed need not be valid. */
static bool gather_rules(const struct arguments *arguments, struct policy *policy, bool remove,
                         struct list *rules, struct fault *fault)
{
    for (size_t i = 0; i < arguments->operand_count; i++) {
        struct slice rest = slice_of(arguments->operands[i]);
        struct slice item;

        while (ini_next_item(&rest, true, &item)) {
            AUTO_BUFFER struct buffer canonical = {0};
            const struct preset_query query = {.name = slice_skip(item, 1), .layer = LAYER_USER};
            const char *typed = ledger_keep(policy, item);
            struct preset preset;
            const bool valid =
                (typed[0] != '@' || remove || presets_find(policy, NULL, &query, &preset, fault)) &&
                edit_canonical(typed, &canonical, fault);
            if (!valid && !remove)
                return false;
            list_add(rules, valid ? buffer_slice(&canonical) : item);
        }
    }
    return (!rules->failed || fault_memory(fault)) &&
           (rules->count > 0 || fault_set(fault, "name at least one rule, such as example.com"));
}

/* Says so if the rule, though saved, will not let its host through. */
static bool check_effect(const struct policy *policy, const char *rule)
{
    AUTO_BUFFER struct buffer where = {0};
    struct target target;
    struct fault why;

    if (explain_wide_rule(rule, &why))
        fault_say("warning: %s", why.text);
    if (!pattern_parse_target(&target, slice_of(rule), PORT_HTTPS, &why))
        return true;

    const struct verdict verdict = rules_judge(policy->network.rules, NULL, &target);
    if (verdict.outcome == OUTCOME_ALLOW || verdict.rule == NULL)
        return true;
    policy_add_origin(&(struct origin){.file = verdict.file, .line = verdict.line}, &where);
    fault_say("%s is still refused, since a deny wins: see \"%s\" at %s", rule, verdict.rule,
              buffer_text(&where));
    return false;
}

static int check_effects(struct policy *old, const struct list *rules)
{
    struct fault fault;
    AUTO_POLICY struct policy *policy = policy_reload(old, &fault);
    int status = STATUS_OK;

    if (policy == NULL) {
        fault_say("%s", fault.text);
        return STATUS_USAGE;
    }
    for (size_t i = 0; i < rules->count; i++)
        if (!check_effect(policy, rules->at[i]))
            status = STATUS_FAILED;
    return status;
}

static int write_rules(const struct policy *policy, struct edit edit, const struct list *rules)
{
    AUTO_BUFFER struct buffer file = {0};
    const char *key = edit.deny ? "deny" : "allow";
    struct fault fault;
    int status = STATUS_OK;

    for (size_t i = 0; i < rules->count; i++) {
        bool changed = false;

        edit.rule = rules->at[i];
        if (!edit_rule(policy, &edit, &changed, &fault)) {
            fault_say("%s", fault.text);
            return STATUS_FAILED;
        }
        if (i == 0)
            places_add_shown(&policy->places,
                             edit.here ? policy->places.here_file : policy->places.user_file,
                             &file);
        if (edit.remove && !changed) {
            fault_say("%s has no \"%s = %s\"; postern config shows where each rule comes from",
                      buffer_text(&file), key, edit.rule);
            status = STATUS_FAILED;
        } else {
            const char *outcome = changed ? "added to" : "is already in";
            printf("%s = %s %s %s\n", key, edit.rule, edit.remove ? "removed from" : outcome,
                   buffer_text(&file));
        }
    }
    return status;
}

int amend_run(const struct arguments *arguments, bool deny)
{
    const struct edit edit = {.deny = deny,
                              .here = arguments_has(arguments, "here"),
                              .remove = arguments_has(arguments, "remove")};
    const bool loosens = !edit.deny && !edit.remove;
    AUTO_LIST struct list rules = {0};
    struct fault fault;
    /* Removing must work on a policy that does not load, since it may be the cure. */
    AUTO_POLICY struct policy *policy =
        layers_load(arguments, edit.remove ? LOAD_NO_LAYERS : LOAD_MAY_CREATE, &fault);

    if (policy == NULL || !gather_rules(arguments, policy, edit.remove, &rules, &fault)) {
        fault_say("%s", fault.text);
        return STATUS_USAGE;
    }
    if (!places_check_outside(&fault)) {
        fault_say("%s", fault.text);
        return STATUS_FAILED;
    }

    const struct origin *lock = &policy->ledger->lock;
    if (loosens && lock->file != NULL && lock->layer < (edit.here ? LAYER_HERE : LAYER_USER)) {
        fault_say("the hosts are locked at %s:%u, so a rule added here would not count", lock->file,
                  lock->line);
        return STATUS_FAILED;
    }

    const int status = write_rules(policy, edit, &rules);
    return status == STATUS_OK && loosens ? check_effects(policy, &rules) : status;
}
