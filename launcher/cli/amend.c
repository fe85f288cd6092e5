#include "launcher/cli/amend.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "launcher/cli/options.h"
#include "launcher/workspace/workspace.h"
#include "policy/config/explain.h"
#include "policy/config/ini.h"
#include "policy/config/places.h"
#include "policy/config/value.h"
#include "policy/presets/presets.h"

/* The values to write, for each key. */
struct lines {
    struct list of[EDIT_KEYS];
};

static void lines_free(struct lines *lines)
{
    for (enum edit_key key = 0; key < EDIT_KEYS; key++)
        list_free(&lines->of[key]);
}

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
            const char *typed = policy_keep(policy, item);
            struct preset preset;
            const bool valid =
                (typed[0] != '@' || remove || presets_find(policy, NULL, &query, &preset, fault)) &&
                edit_canonical(typed, &canonical, fault);
            if (!valid && !remove)
                return false;
            list_add(rules, valid ? buffer_slice(&canonical) : item);
        }
    }
    return !rules->failed || fault_memory(fault);
}

static bool gather_paths(const struct arguments *arguments, const struct policy *policy,
                         enum edit_key key, struct list *paths, struct fault *fault)
{
    for (size_t i = 0; i < arguments->flag_count; i++) {
        AUTO_BUFFER struct buffer path = {0};
        AUTO_BUFFER struct buffer shown = {0};

        if (strcmp(arguments->flags[i].name, edit_key_name(key)) != 0)
            continue;
        if (!options_add_path(arguments->flags[i].value, &path, fault))
            return false;
        places_add_shown(&policy->places, buffer_text(&path), &shown);
        paths->failed |= shown.failed;
        list_add(paths, buffer_slice(&shown));
    }
    return !paths->failed || fault_memory(fault);
}

static bool gather(const struct arguments *arguments, struct policy *policy,
                   const struct edit *edit, struct lines *lines, struct fault *fault)
{
    struct list *of = lines->of;

    return gather_rules(arguments, policy, edit->remove, &of[edit->key], fault) &&
           gather_paths(arguments, policy, EDIT_READ, &of[EDIT_READ], fault) &&
           gather_paths(arguments, policy, EDIT_WRITE, &of[EDIT_WRITE], fault) &&
           (of[edit->key].count + of[EDIT_READ].count + of[EDIT_WRITE].count > 0 ||
            fault_set(fault, "name at least one rule, such as example.com"));
}

static bool check_path(const struct view *view, const char *home, const char *line, bool write,
                       struct fault *fault)
{
    AUTO_BUFFER struct buffer path = {0};
    AUTO_BUFFER struct buffer verdict = {0};
    struct slice first;

    if (!value_expand(slice_of(line), home, &path, fault))
        return false;
    if (access(buffer_text(&path), F_OK) != 0) {
        if (!path_has_wildcards(line))
            fault_say("warning: %s does not exist; the line counts once it does", line);
        return true;
    }
    if (workspace_check(view, buffer_text(&path), write, false, &verdict))
        return true;

    struct slice rest = buffer_slice(&verdict);
    (void)slice_cut(&rest, '\n', &first);
    return fault_set(fault, "that line would not count: %.*s", SLICE_ARGS(first));
}

/* The policy has the paths already, as flags. A line that stopped every launch is never saved. */
static bool check_paths(const struct policy *policy, const struct lines *lines, struct fault *fault)
{
    if (lines->of[EDIT_READ].count + lines->of[EDIT_WRITE].count == 0)
        return true;

    AUTO_WORKSPACE struct workspace *workspace = workspace_open(policy, fault);
    for (enum edit_key key = EDIT_READ; workspace != NULL && key <= EDIT_WRITE; key++)
        for (size_t i = 0; i < lines->of[key].count; i++)
            if (!check_path(workspace->view, policy->places.home, lines->of[key].at[i],
                            key == EDIT_WRITE, fault))
                return false;
    return workspace != NULL;
}

static bool check_lock(const struct policy *policy, const struct edit *edit, struct fault *fault)
{
    const struct origin *lock = &policy->internal->lock;

    return lock->file == NULL || lock->layer >= (edit->here ? LAYER_HERE : LAYER_USER) ||
           fault_set(fault, "the hosts are locked at %s:%u, so a rule added here would not count",
                     lock->file, lock->line);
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

static enum status check_effects(struct policy *old, const struct list *rules)
{
    struct fault fault;
    AUTO_POLICY struct policy *policy = policy_reload(old, &fault);
    enum status status = STATUS_OK;

    if (policy == NULL) {
        fault_say("%s", fault.text);
        return STATUS_USAGE;
    }
    for (size_t i = 0; i < rules->count; i++)
        if (!check_effect(policy, rules->at[i]))
            status = STATUS_FAILED;
    return status;
}

/* False if there was no such line to remove. */
static bool report(const struct places *places, const struct edit *edit, bool changed)
{
    AUTO_BUFFER struct buffer where = {0};
    AUTO_BUFFER struct buffer rule = {0};
    const char *key = edit_key_name(edit->key);

    if (edit->command != NULL)
        buffer_printf(&where, "[command %s] in ", edit->command);
    places_add_shown(places, edit->here ? places->here_file : places->user_file, &where);
    buffer_add_visible(&rule, slice_of(edit->rule));
    if (edit->remove && !changed) {
        fault_say("%s has no \"%s = %s\"; postern config shows where each rule comes from",
                  buffer_text(&where), key, edit->rule);
        return false;
    }

    const char *outcome = changed ? "added to" : "is already in";
    const bool is_path = edit->key == EDIT_READ || edit->key == EDIT_WRITE;
    printf("%s = %s %s %s%s\n", key, buffer_text(&rule), edit->remove ? "removed from" : outcome,
           buffer_text(&where), changed && is_path ? "; it applies from the next launch" : "");
    return true;
}

static enum status write_lines(const struct policy *policy, struct edit edit,
                               const struct lines *lines)
{
    enum status status = STATUS_OK;
    struct fault fault;

    edit.home = policy->places.home;
    edit.command = policy->places.program;
    for (edit.key = 0; edit.key < EDIT_KEYS; edit.key++) {
        for (size_t i = 0; i < lines->of[edit.key].count; i++) {
            bool changed = false;

            edit.rule = lines->of[edit.key].at[i];
            if (!edit_rule(policy, &edit, &changed, &fault)) {
                const bool is_generated = errno == EROFS; /* as by Nix's home-manager */
                fault_say("%s", fault.text);
                if (is_generated)
                    fault_say("%s \"%s = %s\" where that file is generated",
                              edit.remove ? "remove" : "add", edit_key_name(edit.key), edit.rule);
                return STATUS_FAILED;
            }
            if (!report(&policy->places, &edit, changed))
                status = STATUS_FAILED;
        }
    }
    return status;
}

int amend_run(const struct arguments *arguments, enum edit_key key)
{
    const struct edit edit = {.key = key,
                              .here = arguments_has(arguments, "here"),
                              .remove = arguments_has(arguments, "remove")};
    __attribute__((cleanup(lines_free))) struct lines lines = {0};
    const struct list *allowed = &lines.of[EDIT_ALLOW];
    struct fault fault;
    /* Removing must work on a policy that does not load, since it may be the cure. */
    AUTO_POLICY struct policy *policy =
        options_load_policy(arguments, edit.remove ? LOAD_NO_LAYERS : LOAD_MAY_CREATE, &fault);

    if (policy == NULL || !gather(arguments, policy, &edit, &lines, &fault)) {
        fault_say("%s", fault.text);
        return STATUS_USAGE;
    }

    const bool adds_hosts = allowed->count > 0 && !edit.remove;
    if (!places_check_outside(&fault) || (adds_hosts && !check_lock(policy, &edit, &fault)) ||
        (!edit.remove && !check_paths(policy, &lines, &fault))) {
        fault_say("%s", fault.text);
        return STATUS_FAILED;
    }

    const enum status status = write_lines(policy, edit, &lines);
    return (int)(status == STATUS_OK && adds_hosts ? check_effects(policy, allowed) : status);
}
