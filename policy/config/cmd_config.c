#include <stdio.h>

#include "policy/config/explain.h"
#include "policy/config/layers.h"
#include "policy/config/places.h"
#include "policy/files/plan.h"

static void add_comment(const struct policy *policy, const char *label, const char *path,
                        const char *remark, struct buffer *out)
{
    AUTO_BUFFER struct buffer shown = {0};

    places_add_shown(&policy->places, path, &shown);
    buffer_printf(out, "; %-16s", label);
    buffer_add_visible(out, buffer_slice(&shown));
    buffer_printf(out, "%s\n", remark);
}

static void add_sources(const struct policy *policy, struct buffer *out)
{
    const struct places *places = &policy->places;
    const struct ledger *ledger = policy->ledger;

    if (places->workspace != NULL)
        add_comment(policy, "workspace:", places->workspace, "", out);
    else
        add_comment(policy, "workspace:", "none", " (home, its parents and / never are)", out);
    for (size_t i = 0; i < policy->source_count; i++) {
        const struct source *source = &policy->sources[i];
        const char *trust = ledger->workspace_trusted ? " (trusted)" : " (not trusted)";
        if (source->exists &&
            !(ledger->pin_file != NULL && slice_is(slice_of(source->path), ledger->pin_file)))
            add_comment(policy, "read from:", source->path,
                        source->layer == LAYER_WORKSPACE ? trust : "", out);
    }
    add_comment(policy, "your file:", places->user_file, "", out);
}

static void add_remarks(const struct policy *policy, struct buffer *out)
{
    if (policy->network.tier == TIER_OPEN)
        buffer_add_text(
            out, "\n; With tier = open a command has the host's network: no rule binds it.\n");
    if (policy->network.upstream.is_set)
        buffer_add_text(out, "\n; Through the upstream, names go on unresolved and only literal "
                             "addresses are checked.\n");
}

static void say_warnings(const struct list *warnings)
{
    for (size_t i = 0; i < warnings->count; i++)
        fault_say("warning: %s", warnings->at[i]);
}

static int config_main(const struct arguments *arguments)
{
    AUTO_BUFFER struct buffer text = {0};
    struct fault fault;
    AUTO_POLICY struct policy *policy = layers_load(arguments, LOAD_EXPLAINED, &fault);

    if (policy == NULL) {
        fault_say("%s", fault.text);
        return STATUS_USAGE;
    }

    AUTO_PLAN struct plan *plan = plan_build(policy, &fault);
    add_sources(policy, &text);
    explain_policy(policy, &text);
    add_remarks(policy, &text);
    if (plan != NULL) {
        buffer_add_byte(&text, '\n');
        plan_describe(plan, &text);
    }
    if (text.failed || fputs(buffer_text(&text), stdout) < 0 || fflush(stdout) != 0) {
        fault_say("cannot print the policy");
        return STATUS_FAILED;
    }
    explain_wide_rules(policy, &policy->warnings);
    say_warnings(&policy->warnings);
    if (plan == NULL) {
        fault_say("no sandbox can start with this policy: %s", fault.text);
        return STATUS_USAGE;
    }
    say_warnings(plan_warnings(plan));
    return STATUS_OK;
}

const struct command cmd_config = {
    .name = "config",
    .summary = "show the policy in force, each line with its origin",
    .details = "Also lists what a sandbox would hide, and the variables that it would drop.\n"
               "Passwords are shown as ***.\n\n"
               "Examples:\n"
               "  postern config\n"
               "  postern config --allow @claude --mode strict\n",
    .shared_flags = FLAGS_FILES | FLAGS_RULES | FLAGS_SANDBOX | FLAGS_LOG,
    .main = config_main,
};
