#include <stdio.h>

#include "launcher/cli/options.h"
#include "launcher/workspace/workspace.h"
#include "policy/config/explain.h"
#include "policy/config/places.h"
#include "policy/files/explain.h"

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
    const struct policy_internal *internal = policy->internal;

    if (places->workspace != NULL)
        add_comment(policy, "workspace:", places->workspace, "", out);
    else
        add_comment(policy, "workspace:", "none", " (home, its parents and / never are)", out);
    for (size_t i = 0; i < policy->source_count; i++) {
        const struct source *source = &policy->sources[i];
        const char *trust = internal->workspace_trusted ? " (trusted)" : " (not trusted)";
        if (source->layer != LAYER_WORKSPACE)
            trust = "";
        else if (strcmp(source->path, internal->workspace_file) != 0)
            trust = " (an earlier workspace's: only the lines that tighten)";
        /* What is read from the state folder is a pin. */
        if (source->exists && !path_within(source->path, places->state_folder))
            add_comment(policy, "read from:", source->path, trust, out);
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

/* Appends, as comments, what one [command] section would add. */
static void add_command(const struct arguments *arguments, const char *name, struct list *warnings,
                        struct buffer *out)
{
    AUTO_BUFFER struct buffer added = {0};
    struct fault fault;
    struct slice line;
    AUTO_POLICY struct policy *policy = options_load_for(
        arguments, (struct policy_request){.program = name, .options = LOAD_EXPLAINED}, &fault);

    if (policy == NULL) {
        list_printf(warnings, "%s cannot start: %s", name, fault.text);
        return;
    }
    explain_command(policy, &added);
    explain_wide_rules(policy, &policy->warnings);
    for (size_t i = 0; i < policy->warnings.count; i++)
        if (!list_has(warnings, policy->warnings.at[i]))
            list_add(warnings, slice_of(policy->warnings.at[i]));
    out->failed |= added.failed;
    buffer_printf(out, "\n; [command %s] adds%s\n", name, added.length > 0 ? ":" : " nothing.");
    for (struct slice rest = buffer_slice(&added); slice_cut(&rest, '\n', &line);)
        if (line.length > 0)
            buffer_printf(out, ";   %.*s\n", SLICE_ARGS(line));
}

static void add_commands(const struct arguments *arguments, struct policy *policy,
                         struct buffer *out)
{
    const struct list *names = policy_commands(policy);
    const char *program = policy->places.program;

    for (size_t i = 0; program == NULL && i < names->count; i++)
        add_command(arguments, names->at[i], &policy->warnings, out);
    if (program != NULL && !list_has(names, program))
        list_printf(&policy->warnings, "there is no [command %s] section", program);
}

static int config_main(const struct arguments *arguments)
{
    AUTO_BUFFER struct buffer text = {0};
    struct fault fault;
    AUTO_POLICY struct policy *policy = options_load_policy(arguments, LOAD_EXPLAINED, &fault);

    if (policy == NULL) {
        fault_say("%s", fault.text);
        return STATUS_USAGE;
    }

    AUTO_WORKSPACE struct workspace *workspace = workspace_open(policy, &fault);
    add_sources(policy, &text);
    explain_policy(policy, &text);
    add_remarks(policy, &text);
    explain_wide_rules(policy, &policy->warnings);
    add_commands(arguments, policy, &text);
    if (workspace != NULL) {
        buffer_add_byte(&text, '\n');
        explain_view(workspace->view, &text);
    }
    if (text.failed || fputs(buffer_text(&text), stdout) < 0 || fflush(stdout) != 0) {
        fault_say("cannot print the policy");
        return STATUS_FAILED;
    }
    say_warnings(&policy->warnings);
    if (workspace == NULL) {
        fault_say("no sandbox can start with this policy: %s", fault.text);
        return STATUS_USAGE;
    }
    say_warnings(&workspace->view->warnings);
    return STATUS_OK;
}

const struct command cmd_config = {
    .name = "config",
    .summary = "show the policy in force, each line with its origin",
    .details = "Also lists what a sandbox would hide, and the variables that it would drop.\n"
               "Passwords are shown as ***.\n\n"
               "Examples:\n"
               "  postern config\n"
               "  postern config --command claude\n"
               "  postern config --allow @claude --mode strict\n",
    .shared_flags = FLAGS_FILES | FLAGS_RULES | FLAGS_SANDBOX | FLAGS_COMMAND | FLAGS_LOG,
    .main = config_main,
};
