/* Loads a policy from texts in memory, with no file and none of the caller's variables. */
#pragma once

#include <stdlib.h>

#include "policy/config/apply.h"

/* One text for each layer, or NULL. */
struct layer_texts {
    const char *system, *user, *workspace;
    bool trusted;
};

static inline bool fixture_read(struct loader *loader, enum layer layer, const char *name,
                                struct slice text)
{
    loader->at = (struct position){.origin = {layer, name, 0}, .folder = "/folder"};
    return loader_read(loader, text, name);
}

static inline struct policy *fixture_load(struct layer_texts texts, struct fault *fault)
{
    static const char defaults[] = "[network]\ntier = proxy-only\n[sandbox]\nmode = workspace\n"
                                   "[filesystem]\ngit = read-only\n";
    struct policy *policy = policy_new();
    struct loader loader = {.policy = policy, .fault = fault, .explains = true};

    if (policy == NULL || (policy->network.rules = table_new()) == NULL)
        abort();
    policy->places = (struct places){.home = "/home/ada",
                                     .system_folder = "/dev/null/system",
                                     .config_folder = "/dev/null/config",
                                     .user_file = "/dev/null/config/postern.ini",
                                     .user_file_shown = "postern.ini"};
    policy->internal->workspace_trusted = texts.trusted;
    if (!fixture_read(&loader, LAYER_DEFAULT, "defaults", slice_of(defaults)) ||
        (texts.system && !fixture_read(&loader, LAYER_SYSTEM, "system", slice_of(texts.system))) ||
        (texts.user && !fixture_read(&loader, LAYER_USER, "user", slice_of(texts.user))) ||
        (texts.workspace &&
         !fixture_read(&loader, LAYER_WORKSPACE, "workspace", slice_of(texts.workspace))) ||
        !apply_finish_api_keys(&loader) || !apply_finish_network(&loader))
        policy_release(&policy);
    return policy;
}

/* A number below `bound`, from a sequence that the seed fixes. */
static inline unsigned fixture_random(uint64_t *seed, size_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)((*seed >> 33) % bound);
}

#define FIXTURE_PICK(seed, array) (array)[fixture_random(seed, COUNT_OF(array))]
