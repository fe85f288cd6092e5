/* postern trust: shows what the workspace's file would loosen, and pins it. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "launcher/cli/consent.h"
#include "launcher/cli/options.h"
#include "policy/base/storage.h"
#include "policy/config/explain.h"
#include "policy/config/places.h"
#include "policy/config/sources.h"
#include "policy/config/trust.h"

static bool revoke_trust(struct policy *policy, struct fault *fault)
{
    const bool removed = unlink(policy->internal->pin_file) == 0;
    const char *repository = NULL;
    const char *pin_file = NULL;

    if (!removed && errno != ENOENT)
        return fault_errno(fault, "cannot remove %s", policy->internal->pin_file);
    if (trust_find_repository(policy, &repository, &pin_file) && access(pin_file, F_OK) == 0)
        return fault_set(fault,
                         "this worktree still shares the trust of its repository: run postern "
                         "trust --revoke in %s",
                         repository);
    puts(removed ? "This workspace's .postern.ini is no longer trusted."
                 : "This workspace's .postern.ini was not trusted.");
    return true;
}

static void add_changes(const struct policy *policy, struct buffer *text)
{
    const struct trust *trust = &policy->internal->trust;

    if (trust->changes.count == 0)
        return;
    buffer_add_text(text, "Changed since you trusted it");
    if (trust->pinned_in != policy->places.workspace) {
        buffer_add_text(text, " in ");
        buffer_add_visible(text, slice_of(trust->pinned_in));
    }
    buffer_add_text(text, ":\n\n");
    for (size_t i = 0; i < trust->changes.count; i++) {
        buffer_add_visible(text, slice_of(trust->changes.at[i]));
        buffer_add_byte(text, '\n');
    }
    buffer_add_byte(text, '\n');
}

static bool show_file(struct policy *policy, struct fault *fault)
{
    AUTO_BUFFER struct buffer loosening = {0};
    AUTO_BUFFER struct buffer changes = {0};

    explain_loosening(policy, &loosening);
    add_changes(policy, &changes);
    if (loosening.failed || changes.failed)
        return fault_memory(fault);
    if (loosening.length == 0)
        puts("As it stands, .postern.ini loosens nothing.");
    else
        printf("Trusting .postern.ini applies these lines too:\n\n%s\n", buffer_text(&loosening));
    (void)fputs(buffer_text(&changes), stdout);
    (void)fflush(stdout);
    explain_wide_rules(policy, &policy->warnings);
    for (size_t i = 0; i < policy->warnings.count; i++)
        fault_say("warning: %s", policy->warnings.at[i]);
    return true;
}

static bool write_pin(const struct policy *policy, struct slice content, struct fault *fault)
{
    AUTO_BUFFER struct buffer folder = {0};
    AUTO_BUFFER struct buffer pin = {0};

    places_add_folder_of(policy->internal->pin_file, &folder);
    trust_add_pin(policy, content, &pin);
    if (folder.failed || pin.failed)
        return fault_memory(fault);
    return storage_make_folder(buffer_text(&folder), fault) &&
           storage_replace(policy->internal->pin_file, buffer_slice(&pin), 0600, fault);
}

/* What is pinned is the content that was shown, whatever has happened to the file since. */
static bool grant_trust(const struct arguments *arguments, struct policy *policy,
                        struct fault *fault)
{
    const struct trust *trust = &policy->internal->trust;
    const bool can_agree = arguments_has(arguments, "yes") || isatty(STDIN_FILENO);
    struct source source;
    struct slice content;

    if (!sources_read(policy, NULL, policy->internal->workspace_file, LAYER_WORKSPACE, &source,
                      &content, fault))
        return false;
    if (!source.exists)
        return fault_set(fault, "there is nothing to trust: %s does not exist", source.path);
    if (!show_file(policy, fault))
        return false;
    if (trust->holds && trust->pinned_in != policy->places.workspace)
        puts("It is already trusted, through the repository of this worktree.");
    else if (trust->holds)
        puts("It is already trusted. To undo that: postern trust --revoke");
    if (trust->holds && (trust->changes.count == 0 || !can_agree))
        return true;
    if (!consent_ask(arguments,
                     trust->holds ? "Hold it to this narrower version from now on?"
                                  : "Trust this file?",
                     fault) ||
        !write_pin(policy, content, fault))
        return false;
    puts("Trusted, until a change makes it wider.");
    return true;
}

static int trust_main(const struct arguments *arguments)
{
    const bool revokes = arguments_has(arguments, "revoke");
    struct fault fault;
    AUTO_POLICY struct policy *policy = options_load_policy(
        arguments, revokes ? LOAD_NO_LAYERS : LOAD_EXPLAINED | LOAD_AS_TRUSTED, &fault);

    if (policy != NULL && places_check_outside(&fault) &&
        (policy->places.workspace != NULL ||
         fault_set(&fault, "there is no workspace here: change to a project's folder")) &&
        (revokes ? revoke_trust(policy, &fault) : grant_trust(arguments, policy, &fault)))
        return STATUS_OK;
    fault_say("%s", fault.text);
    return policy == NULL ? STATUS_USAGE : STATUS_FAILED;
}

static const struct flag flags[] = {
    {"yes", NULL, "trust it without asking"},
    {"revoke", NULL, "stop trusting it"},
    {0},
};

const struct command cmd_trust = {
    .name = "trust",
    .summary = "review the workspace's .postern.ini, and let it loosen the policy",
    .details = "A workspace's file may always tighten the policy. Its hosts, paths and variables\n"
               "count only while it is no wider than what you trusted, here and in this\n"
               "repository's worktrees. After a change, this shows what changed.\n\n"
               "Examples:\n"
               "  postern trust\n"
               "  postern trust --revoke\n",
    .flags = flags,
    .shared_flags = FLAGS_FILES,
    .main = trust_main,
};
