#include "proxy/control/startup.h"

#include <stdlib.h>

#include "policy/base/pack.h"
#include "proxy/control/settings.h"

/* The policy's strings that hints and telemetry use. */
static const size_t texts[] = {
    offsetof(struct policy, places.workspace),     offsetof(struct policy, places.user_file_shown),
    offsetof(struct policy, places.config_option), offsetof(struct policy, places.service_file),
    offsetof(struct policy, places.program),
};

/* These amend resolv.conf, and the proxy resolves names as the caller's other programs do. */
static const char *const resolver_variables[] = {"LOCALDOMAIN", "RES_OPTIONS"};

static void add_strings(const struct proxy_setup *setup, struct buffer *out)
{
    const struct policy *policy = setup->policy;

    pack_add_value(out, &setup->standalone, sizeof(setup->standalone));
    pack_add_text(out, setup->run);
    pack_add_text(out, setup->command);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        pack_add_text(out, *(const char *const *)((const char *)policy + texts[i]));
    for (size_t i = 0; i < COUNT_OF(resolver_variables); i++)
        pack_add_text(out, getenv(resolver_variables[i]));
    settings_add_endpoint(out, &policy->telemetry.otlp);
    pack_add_list(out, &policy->telemetry.headers);
    pack_add_list(out, &policy->telemetry.resource);
    pack_add_value(out, &policy->telemetry.timeout_ms, sizeof(policy->telemetry.timeout_ms));
}

static bool take_strings(struct startup *startup, struct slice bytes)
{
    struct policy *policy = &startup->policy;

    if (!pack_take_value(&bytes, &startup->standalone, sizeof(startup->standalone)) ||
        !pack_take_text(&bytes, &startup->run) || !pack_take_text(&bytes, &startup->command))
        return false;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (!pack_take_text(&bytes, (const char **)((char *)policy + texts[i])))
            return false;
    for (size_t i = 0; i < COUNT_OF(resolver_variables); i++) {
        const char *value = NULL;
        if (!pack_take_text(&bytes, &value) ||
            (value != NULL && setenv(resolver_variables[i], value, 1) != 0))
            return false;
    }
    return settings_take_endpoint(&bytes, &policy->telemetry.otlp) &&
           pack_take_list(&bytes, &policy->telemetry.headers) &&
           pack_take_list(&bytes, &policy->telemetry.resource) &&
           pack_take_value(&bytes, &policy->telemetry.timeout_ms,
                           sizeof(policy->telemetry.timeout_ms));
}

static void add_secrets(const struct secrets *secrets, struct buffer *out)
{
    pack_add_value(out, &secrets->count, sizeof(secrets->count));
    for (size_t i = 0; i < secrets->count; i++) {
        const struct held_secret *secret = &secrets->at[i];

        pack_add(out, buffer_slice(&secret->name));
        pack_add(out, buffer_slice(&secret->value));
        pack_add(out, buffer_slice(&secret->stand_in));
        pack_add_list(out, &secret->headers);
    }
}

static bool take_secrets(struct startup *startup, struct slice *bytes)
{
    size_t count = 0;

    if (!pack_take_value(bytes, &count, sizeof(count)) || count > bytes->length)
        return false;
    startup->secrets = calloc(1, sizeof(struct secrets) + count * sizeof(struct held_secret));
    if (startup->secrets == NULL)
        return false;
    startup->secrets->count = count;
    for (size_t i = 0; i < count; i++) {
        struct held_secret *secret = &startup->secrets->at[i];

        if (!pack_take_copy(bytes, &secret->name) || !pack_take_copy(bytes, &secret->value) ||
            !pack_take_copy(bytes, &secret->stand_in) || !pack_take_list(bytes, &secret->headers))
            return false;
    }
    return true;
}

bool startup_gather(const struct proxy_setup *setup, const struct secrets *secrets,
                    struct buffer *out, struct fault *fault)
{
    AUTO_WIPE struct buffer strings = {0};

    add_strings(setup, &strings);
    pack_add(out, buffer_slice(&strings));
    add_secrets(secrets, out);
    if (strings.failed)
        return fault_memory(fault);
    return settings_gather(setup->policy, setup->standalone, out, fault);
}

bool startup_read(struct startup *startup, struct slice bytes, struct slice *settings)
{
    if (!pack_take_copy(&bytes, &startup->strings) ||
        !take_strings(startup, buffer_slice(&startup->strings)) || !take_secrets(startup, &bytes))
        return false;
    *settings = bytes;
    return true;
}
