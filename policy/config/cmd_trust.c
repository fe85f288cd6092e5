#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "policy/config/consent.h"
#include "policy/config/explain.h"
#include "policy/config/layers.h"
#include "policy/config/places.h"
#include "policy/config/sources.h"
#include "policy/config/storage.h"

static bool revoke_trust(const struct policy *policy, struct fault *fault)
{
    const bool removed = unlink(policy->ledger->pin_file) == 0;

    if (!removed && errno != ENOENT)
        return fault_errno(fault, "cannot remove %s", policy->ledger->pin_file);
    puts(removed ? "This workspace's .postern.ini is no longer trusted."
                 : "This workspace's .postern.ini was not trusted.");
    return true;
}

static bool show_loosening(struct policy *policy, struct fault *fault)
{
    AUTO_BUFFER struct buffer text = {0};

    explain_loosening(policy, &text);
    if (text.failed)
        return fault_memory(fault);
    if (text.length == 0)
        puts("As it stands, .postern.ini loosens nothing.");
    else
        printf("Trusting .postern.ini applies these lines too:\n\n%s\n", buffer_text(&text));
    (void)fflush(stdout);
    explain_wide_rules(policy, &policy->warnings);
    for (size_t i = 0; i < policy->warnings.count; i++)
        fault_say("warning: %s", policy->warnings.at[i]);
    return true;
}

/* What is pinned is the content that was shown, whatever has happened to the file since. */
static bool grant_trust(const struct arguments *arguments, struct policy *policy,
                        struct fault *fault)
{
    AUTO_BUFFER struct buffer folder = {0};
    const struct ledger *ledger = policy->ledger;
    struct source source;
    struct slice content;

    if (!sources_read(policy, NULL, ledger->workspace_file, LAYER_WORKSPACE, &source, &content,
                      fault))
        return false;
    if (!source.exists)
        return fault_set(fault, "there is nothing to trust: %s does not exist", source.path);
    if (!show_loosening(policy, fault))
        return false;
    if (ledger->workspace_pinned) {
        puts("It is already trusted. To undo that: postern trust --revoke");
        return true;
    }
    places_add_folder_of(ledger->pin_file, &folder);
    if (!consent_ask(arguments, "Trust this file?", fault) ||
        !storage_make_folder(buffer_text(&folder), fault) ||
        !storage_replace(ledger->pin_file, content, 0600, fault))
        return false;
    puts("Trusted, until its content changes.");
    return true;
}

static int trust_main(const struct arguments *arguments)
{
    const bool revokes = arguments_has(arguments, "revoke");
    struct fault fault;
    AUTO_POLICY struct policy *policy =
        layers_load(arguments, revokes ? LOAD_NO_LAYERS : LOAD_EXPLAINED | LOAD_AS_TRUSTED, &fault);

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
               "count only while its content is exactly what you trusted.\n\n"
               "Examples:\n"
               "  postern trust\n"
               "  postern trust --revoke\n",
    .flags = flags,
    .shared_flags = FLAGS_FILES,
    .main = trust_main,
};
