#include "policy/config/ledger.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct policy *ledger_new_policy(void)
{
    struct policy *policy = calloc(1, sizeof(*policy));

    if (policy != NULL)
        policy->ledger = calloc(1, sizeof(*policy->ledger));
    if (policy != NULL && policy->ledger != NULL)
        return policy;
    free(policy);
    return NULL;
}

const char *ledger_keep(struct policy *policy, struct slice text)
{
    struct list *strings = &policy->ledger->strings;

    list_add(strings, text);
    return strings->failed ? "" : strings->at[strings->count - 1];
}

const char *ledger_printf(struct policy *policy, const char *format, ...)
{
    char *text = NULL;
    va_list values;

    va_start(values, format);
    const int length = vasprintf(&text, format, values);
    va_end(values);
    if (length < 0) {
        policy->ledger->strings.failed = true;
        return "";
    }
    const char *kept = ledger_keep(policy, slice_of(text));
    free(text);
    return kept;
}

bool ledger_failed(const struct policy *policy)
{
    const struct ledger *ledger = policy->ledger;

    return ledger->strings.failed || ledger->flags.failed || ledger->grants.failed ||
           policy->warnings.failed || policy->telemetry.headers.failed ||
           policy->telemetry.resource.failed;
}

/* Such an array is full when its count is 0 or a power of two, so it needs no capacity. */
void *ledger_grow(void *array, size_t count, size_t item_size)
{
    if ((count & (count - 1)) != 0)
        return array;
    return reallocarray(array, count > 0 ? 2 * count : 1, item_size);
}

bool ledger_add_item(struct policy *policy, struct items *items, struct slice text,
                     struct origin origin)
{
    struct item *grown = list_grow(items->at, items->count, &items->capacity, sizeof(*grown));

    if (grown == NULL)
        return false;
    items->at = grown;
    items->at[items->count++] = (struct item){ledger_keep(policy, text), origin};
    return true;
}

void policy_add_origin(const struct origin *origin, struct buffer *out)
{
    buffer_add_text(out, origin->file != NULL ? origin->file : "default");
    if (origin->file != NULL && origin->line != 0)
        buffer_printf(out, ":%u", origin->line);
}

static void free_ledger(struct ledger *ledger, size_t source_count)
{
    for (size_t i = 0; i < source_count; i++)
        buffer_free(&ledger->snapshots[i].content);
    free(ledger->snapshots);
    free(ledger->settings);
    list_free(&ledger->strings);
    list_free(&ledger->flags);
    list_free(&ledger->grants);
    free(ledger);
}

void policy_free(struct policy *policy)
{
    if (policy == NULL)
        return;

    void *const arrays[] = {
        policy->sources,
        policy->network.publish,
        policy->sandbox.allow_commands.at,
        policy->sandbox.deny_commands.at,
        policy->filesystem.write.at,
        policy->filesystem.read.at,
        policy->filesystem.hide.at,
        policy->filesystem.protect.at,
        policy->filesystem.trust_caches.at,
        policy->filesystem.sockets.at,
        policy->filesystem.states,
        policy->environment.pass.at,
        policy->environment.set.at,
        policy->approval.pregrants.at,
        policy->secrets,
        policy->tls.ca.at,
        policy->proxy.client_ranges,
        policy->clients,
    };
    for (size_t i = 0; i < policy->secret_count; i++) {
        list_free(&policy->secrets[i].words);
        free(policy->secrets[i].hosts.at);
        free(policy->secrets[i].headers.at);
    }
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    list_free(&policy->warnings);
    list_free(&policy->telemetry.headers);
    list_free(&policy->telemetry.resource);
    rules_free(policy->network.rules);
    free_ledger(policy->ledger, policy->source_count);
    free(policy);
}

void policy_release(struct policy **policy)
{
    policy_free(*policy);
    *policy = NULL;
}
