#include "policy/config/internal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct policy *policy_new(void)
{
    struct policy *policy = calloc(1, sizeof(*policy));

    if (policy != NULL)
        policy->internal = calloc(1, sizeof(*policy->internal));
    if (policy != NULL && policy->internal != NULL)
        return policy;
    free(policy);
    return NULL;
}

const char *policy_keep(struct policy *policy, struct slice text)
{
    struct list *strings = &policy->internal->strings;

    list_add(strings, text);
    return strings->failed ? "" : strings->at[strings->count - 1];
}

const char *policy_printf(struct policy *policy, const char *format, ...)
{
    char *text = NULL;
    va_list values;

    va_start(values, format);
    const int length = vasprintf(&text, format, values);
    va_end(values);
    if (length < 0) {
        policy->internal->strings.failed = true;
        return "";
    }
    const char *kept = policy_keep(policy, slice_of(text));
    free(text);
    return kept;
}

bool policy_out_of_memory(const struct policy *policy)
{
    const struct policy_internal *internal = policy->internal;

    return internal->strings.failed || internal->grants.failed || internal->commands.failed ||
           policy->warnings.failed || policy->telemetry.headers.failed ||
           policy->telemetry.resource.failed;
}

/* Such an array is full when its count is 0 or a power of two, so it needs no capacity. */
void *policy_grow_array(void *array, size_t count, size_t item_size)
{
    if ((count & (count - 1)) != 0)
        return array;
    return reallocarray(array, count > 0 ? 2 * count : 1, item_size);
}

bool policy_add_item(struct policy *policy, struct items *items, struct slice text,
                     struct origin origin)
{
    struct item *grown = list_grow(items->at, items->count, &items->capacity, sizeof(*grown));

    if (grown == NULL)
        return false;
    items->at = grown;
    items->at[items->count++] = (struct item){policy_keep(policy, text), origin};
    return true;
}

void policy_add_origin(const struct origin *origin, struct buffer *out)
{
    buffer_add_text(out, origin->file != NULL ? origin->file : "default");
    if (origin->file != NULL && origin->line != 0)
        buffer_printf(out, ":%u", origin->line);
}

static void free_internal(struct policy_internal *internal, size_t source_count)
{
    for (size_t i = 0; i < source_count; i++)
        buffer_free(&internal->snapshots[i].content);
    free(internal->snapshots);
    free(internal->settings);
    list_free(&internal->strings);
    free(internal->overrides);
    list_free(&internal->grants);
    list_free(&internal->commands);
    list_free(&internal->other_roots);
    list_free(&internal->trust.changes);
    free(internal->left_out_sets.at);
    free(internal);
}

void policy_free_agent(struct agent *agent)
{
    struct items *const lists[] = {&agent->folders, &agent->setup,    &agent->instructions,
                                   &agent->notice,  &agent->settings, &agent->login,
                                   &agent->history, &agent->temporary};

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        free(lists[i]->at);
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
        policy->sandbox.services.at,
        policy->filesystem.write.at,
        policy->filesystem.read.at,
        policy->filesystem.hide.at,
        policy->filesystem.protect.at,
        policy->filesystem.trust_caches.at,
        policy->filesystem.sockets.at,
        policy->filesystem.states,
        policy->environment.pass.at,
        policy->environment.set.at,
        policy->environment.api_keys.at,
        policy->approval.pregrants.at,
        policy->secrets,
        policy->tls.ca.at,
        policy->proxy.client_ranges,
        policy->clients,
        policy->agents,
    };
    for (size_t i = 0; i < policy->agent_count; i++)
        policy_free_agent(&policy->agents[i]);
    for (size_t i = 0; i < policy->secret_count + policy->withheld_secret_count; i++) {
        list_free(&policy->secrets[i].words);
        free(policy->secrets[i].hosts.at);
        free(policy->secrets[i].headers.at);
        free(policy->secrets[i].endpoints.at);
    }
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    list_free(&policy->warnings);
    list_free(&policy->telemetry.headers);
    list_free(&policy->telemetry.resource);
    rules_free(policy->network.rules);
    free_internal(policy->internal, policy->source_count);
    free(policy);
}

void policy_release(struct policy **policy)
{
    policy_free(*policy);
    *policy = NULL;
}
