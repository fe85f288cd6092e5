#include "proxy/control/settings.h"

#include <string.h>

#include "proxy/clients/clients.h"
#include "proxy/tls/context.h"

enum part {
    PART_UPSTREAM_USER,
    PART_UPSTREAM_PASSWORD,
    PART_TLS,
    PART_CLIENTS,
    PART_RULES,
    PARTS,
};

/* Both ends are one program, so this goes as it lies in memory. The parts follow it. */
struct preamble {
    uint64_t approval_timeout_ms;
    uint32_t max_connections;
    bool has_upstream, upstream_tls;
    struct target upstream;
    size_t lengths[PARTS];
};

static void add_string(struct buffer *part, const char *text)
{
    if (text != NULL)
        buffer_add(part, (struct slice){text, strlen(text) + 1});
}

static bool join(const struct policy *policy, const struct buffer parts[PARTS], struct buffer *out)
{
    struct preamble preamble;
    size_t total = sizeof(preamble);

    memset(&preamble, 0, sizeof(preamble));
    preamble.approval_timeout_ms = policy->approval.timeout_ms;
    preamble.max_connections = policy->proxy.max_connections;
    preamble.has_upstream = policy->network.upstream.is_set;
    preamble.upstream_tls = policy->network.upstream.tls;
    preamble.upstream = policy->network.upstream.target;
    for (size_t i = 0; i < PARTS; i++) {
        if (parts[i].failed)
            return false;
        preamble.lengths[i] = parts[i].length;
        total += parts[i].length;
    }
    /* Growing later would leave copies of keys behind. */
    (void)buffer_reserve(out, total);
    buffer_add(out, (struct slice){(const char *)&preamble, sizeof(preamble)});
    for (size_t i = 0; i < PARTS; i++)
        buffer_add(out, buffer_slice(&parts[i]));
    return !out->failed;
}

bool settings_gather(const struct policy *policy, bool standalone, bool with_rules,
                     struct buffer *out, struct fault *fault)
{
    struct buffer parts[PARTS] = {0};

    add_string(&parts[PART_UPSTREAM_USER], policy->network.upstream.user);
    add_string(&parts[PART_UPSTREAM_PASSWORD], policy->network.upstream.password);
    if (with_rules)
        rules_export(policy->network.rules, &parts[PART_RULES]);

    const bool gathered = tls_material_gather(policy, standalone, &parts[PART_TLS], fault) &&
                          (!standalone || clients_gather(policy, &parts[PART_CLIENTS], fault)) &&
                          (join(policy, parts, out) || fault_memory(fault));
    for (size_t i = 0; i < PARTS; i++)
        buffer_wipe(&parts[i]);
    return gathered;
}

static const char *string_of(struct slice part)
{
    return part.length > 0 && part.at[part.length - 1] == '\0' ? part.at : NULL;
}

bool settings_read(struct settings *settings, struct slice bytes)
{
    struct preamble preamble;
    struct slice parts[PARTS];

    if (bytes.length < sizeof(preamble))
        return false;
    memcpy(&preamble, bytes.at, sizeof(preamble));
    bytes = slice_skip(bytes, sizeof(preamble));
    for (size_t i = 0; i < PARTS; i++) {
        if (preamble.lengths[i] > bytes.length)
            return false;
        parts[i] = (struct slice){bytes.at, preamble.lengths[i]};
        bytes = slice_skip(bytes, preamble.lengths[i]);
    }
    *settings = (struct settings){
        .approval_timeout_ms = preamble.approval_timeout_ms,
        .max_connections = preamble.max_connections,
        .upstream = {.is_set = preamble.has_upstream,
                     .tls = preamble.upstream_tls,
                     .target = preamble.upstream,
                     .user = string_of(parts[PART_UPSTREAM_USER]),
                     .password = string_of(parts[PART_UPSTREAM_PASSWORD])},
        .tls = parts[PART_TLS],
        .clients = parts[PART_CLIENTS],
        .rules = parts[PART_RULES],
    };
    return bytes.length == 0;
}
