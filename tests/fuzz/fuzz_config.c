/* Loads any text as a user's file and as a workspace's, and edits it. */
#include "policy/config/edit.h"
#include "policy/config/explain.h"
#include "tests/unit/policy_fixture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool allows(const struct policy *policy)
{
    const struct target target = {.host = "a.test", .port = PORT_HTTPS};

    return rules_judge(policy->network.rules, NULL, &target).outcome != OUTCOME_REFUSE;
}

/* An edit keeps a good file good, and a denial that it adds holds. */
static void check_edit(struct slice text, bool loads, bool remove)
{
    AUTO_BUFFER struct buffer edited = {0};
    const struct edit edit = {.key = EDIT_DENY, .remove = remove, .rule = "a.test"};
    struct fault fault;
    bool changed = false;

    if (!edit_text(text, "user", &edit, &edited, &changed, &fault) || !loads)
        return;

    AUTO_POLICY struct policy *policy =
        fixture_load((struct layer_texts){.user = buffer_text(&edited)}, &fault);
    if (policy == NULL || (!remove && allows(policy)))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer shown = {0};
    struct fault fault;

    buffer_add(&text, (struct slice){(const char *)data, size});

    AUTO_POLICY struct policy *user = fixture_load((struct layer_texts){.user = text.at}, &fault);
    AUTO_POLICY struct policy *untrusted =
        fixture_load((struct layer_texts){.workspace = text.at}, &fault);
    if (user != NULL)
        explain_policy(user, &shown);
    if (untrusted != NULL && (allows(untrusted) || untrusted->network.tier == TIER_OPEN ||
                              untrusted->sandbox.mode == MODE_NETWORK))
        abort();
    check_edit(buffer_slice(&text), user != NULL, false);
    check_edit(buffer_slice(&text), user != NULL, true);
    return 0;
}
