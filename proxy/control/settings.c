#include "proxy/control/settings.h"

#include "policy/base/pack.h"
#include "proxy/clients/clients.h"
#include "proxy/tls/context.h"

/* The structure goes as it lies in memory. Its strings follow, and replace its pointers. */
void settings_add_endpoint(struct buffer *packed, const struct endpoint *endpoint)
{
    struct endpoint plain = *endpoint;

    plain.path = plain.user = plain.password = NULL;
    pack_add_value(packed, &plain, sizeof(plain));
    pack_add_text(packed, endpoint->path);
    pack_add_text(packed, endpoint->user);
    pack_add_text(packed, endpoint->password);
}

bool settings_take_endpoint(struct slice *packed, struct endpoint *endpoint)
{
    return pack_take_value(packed, endpoint, sizeof(*endpoint)) &&
           pack_take_text(packed, &endpoint->path) && pack_take_text(packed, &endpoint->user) &&
           pack_take_text(packed, &endpoint->password);
}

bool settings_gather(const struct policy *policy, bool standalone, struct buffer *out,
                     struct fault *fault)
{
    const struct settings_limits limits = {
        .approval_timeout_ms = policy->approval.timeout_ms,
        .max_connections = policy->proxy.max_connections,
        .workers = policy->proxy.workers,
    };
    AUTO_WIPE struct buffer tls = {0};
    AUTO_WIPE struct buffer clients = {0};
    AUTO_BUFFER struct buffer rules = {0};

    if (!tls_material_gather(policy, standalone, &tls, fault) ||
        (standalone && !clients_gather(policy, &clients, fault)))
        return false;
    rules_export(policy->network.rules, &rules);
    pack_add_value(out, &limits, sizeof(limits));
    settings_add_endpoint(out, &policy->network.upstream);
    pack_add(out, buffer_slice(&tls));
    pack_add(out, buffer_slice(&clients));
    pack_add(out, buffer_slice(&rules));
    return !(rules.failed || out->failed) || fault_memory(fault);
}

bool settings_read(struct settings *settings, struct slice bytes)
{
    return pack_take_value(&bytes, &settings->limits, sizeof(settings->limits)) &&
           settings_take_endpoint(&bytes, &settings->upstream) &&
           pack_take(&bytes, &settings->tls) && pack_take(&bytes, &settings->clients) &&
           pack_take(&bytes, &settings->rules) && bytes.length == 0;
}
