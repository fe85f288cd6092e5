/* The keys that set up the proxy itself: its files, listeners, secrets and clients. */
#include <string.h>

#include "policy/base/naming.h"
#include "policy/config/apply.h"
#include "policy/config/floors.h"
#include "policy/config/ini.h"
#include "policy/config/places.h"
#include "policy/config/value.h"

enum {
    KEEP_MAX = 1000
};

/* ~ and variables are expanded in files only. In a flag the shell has done that already. */
static bool read_file_name(struct loader *loader, struct slice value, const char **kept)
{
    AUTO_BUFFER struct buffer path = {0};

    if (loader->at.origin.line == 0 && !slice_starts(value, "~/"))
        buffer_add(&path, value);
    else if (!value_expand(value, loader->policy->places.home, &path, loader->fault))
        return false;
    if (!places_make_absolute(&path, loader->at.folder, loader->fault))
        return false;
    *kept = loader->shows = policy_keep(loader->policy, buffer_slice(&path));
    return true;
}

bool apply_file(struct loader *loader, struct slice value)
{
    const char **field = loader_field(loader);

    if (!slice_is_nocase(value, "none"))
        return read_file_name(loader, value, field);
    *field = NULL;
    return true;
}

bool apply_file_item(struct loader *loader, struct slice value)
{
    const char *path = NULL;

    return read_file_name(loader, value, &path) &&
           (policy_add_item(loader->policy, loader_field(loader), slice_of(path),
                            loader->at.origin) ||
            fault_memory(loader->fault));
}

bool apply_log_file(struct loader *loader, struct slice value)
{
    if (!slice_is(value, "-"))
        return read_file_name(loader, value, &loader->policy->log.file);
    loader->policy->log.file = "-";
    return true;
}

bool apply_duration(struct loader *loader, struct slice value)
{
    return value_duration(value, loader_field(loader), loader->fault);
}

bool apply_size(struct loader *loader, struct slice value)
{
    return value_size(value, loader_field(loader), loader->fault);
}

static bool read_count(struct loader *loader, struct slice value, uint32_t least, uint32_t most,
                       uint32_t *field)
{
    uint64_t count = 0;

    if (!value_count(value, least, most, &count, loader->fault))
        return false;
    *field = (uint32_t)count;
    return true;
}

bool apply_count(struct loader *loader, struct slice value)
{
    return read_count(loader, value, 1, INT32_MAX, loader_field(loader));
}

bool apply_keep(struct loader *loader, struct slice value)
{
    return read_count(loader, value, 0, KEEP_MAX, &loader->policy->log.keep);
}

bool apply_workers(struct loader *loader, struct slice value)
{
    uint32_t *workers = &loader->policy->proxy.workers;

    *workers = 0;
    return slice_is_nocase(value, "auto") ||
           read_count(loader, value, 1, POLICY_WORKERS_MAX, workers) ||
           fault_set(loader->fault, "%s, or auto", loader->fault->text);
}

/* Takes ADDRESS:PORT, or a port alone for loopback. `listen` takes port 0, for any free one. */
bool apply_listener(struct loader *loader, struct slice value)
{
    struct target *listener = loader_field(loader);
    const bool is_metrics = listener == &loader->policy->proxy.metrics;
    const char *colon = memrchr(value.at, ':', value.length);
    struct slice host = {value.at, colon != NULL ? (size_t)(colon - value.at) : 0};
    uint64_t port = 0;

    if (is_metrics && slice_is_nocase(value, "none")) {
        *listener = (struct target){0};
        return true;
    }

    const bool has_port =
        slice_number(slice_skip(value, colon != NULL ? host.length + 1 : 0), UINT16_MAX, &port);
    if (colon == NULL || slice_is_nocase(host, "localhost"))
        host = slice_of("127.0.0.1");
    if (!has_port || (is_metrics && port == 0) ||
        (slice_has(host, ':') && !slice_ends(host, "]")) || !target_parse(listener, host, 1) ||
        !listener->is_address)
        return fault_set(loader->fault,
                         "\"%.*s\" is not an address and port, such as 127.0.0.1:3128 or [::]:3128",
                         SLICE_ARGS(value));
    listener->port = (uint16_t)port;
    return true;
}

bool apply_client_range(struct loader *loader, struct slice value)
{
    struct policy *policy = loader->policy;
    struct pattern pattern;

    if (!pattern_parse(&pattern, value, loader->fault))
        return false;
    if (pattern.kind != PATTERN_RANGE || pattern.ports.first != 0)
        return fault_set(loader->fault, "clients takes addresses and ranges, such as 10.0.0.0/8, "
                                        "with no port");

    struct address_range *grown = policy_grow_array(
        policy->proxy.client_ranges, policy->proxy.client_range_count, sizeof(*grown));
    if (grown == NULL)
        return fault_memory(loader->fault);
    policy->proxy.client_ranges = grown;
    grown[policy->proxy.client_range_count++] = pattern.range;
    return true;
}

bool apply_secret_heading(struct loader *loader, struct slice value)
{
    struct policy *policy = loader->policy;
    size_t *index = &loader->at.subject;

    if (!value_is_variable_name(value) || !value_is_name(value, "_"))
        return fault_set(
            loader->fault,
            "a secret is named after its variable, as in GITHUB_TOKEN, in at most %d bytes",
            VALUE_NAME_MAX);

    const bool is_withheld = floors_leave_out(loader);
    for (*index = 0; *index < policy->secret_count; ++*index) {
        if (slice_is(value, policy->secrets[*index].name)) {
            policy->secrets[*index].is_withheld &= is_withheld;
            return true;
        }
    }

    struct secret *grown = policy_grow_array(policy->secrets, *index, sizeof(*grown));
    if (grown == NULL)
        return fault_memory(loader->fault);
    policy->secrets = grown;
    grown[policy->secret_count++] = (struct secret){
        .name = loader->at.argument, .is_withheld = is_withheld, .origin = loader->at.origin};
    return true;
}

static struct secret *current_secret(const struct loader *loader)
{
    return &loader->policy->secrets[loader->at.subject];
}

/* An override that names a secret and no host asks for the section that the files have. */
static bool is_asked_for(const struct loader *loader)
{
    const struct policy_internal *internal = loader->policy->internal;

    for (size_t i = 0; i < internal->override_count; i++)
        if (internal->overrides[i].key[0] == '\0' &&
            strcmp(internal->overrides[i].argument, loader->at.argument) == 0)
            return true;
    return false;
}

bool apply_secret_host(struct loader *loader, struct slice value)
{
    struct pattern pattern;

    if (slice_starts(value, "@"))
        return apply_host(loader, value, (struct rule_draft){.role = ROLE_SECRET});
    if (!pattern_parse(&pattern, value, loader->fault))
        return false;
    if (pattern.kind == PATTERN_ANY)
        return fault_set(loader->fault, "a secret that may go to * is no secret: name its hosts");
    if (!loader_add_rule(loader, &pattern, (struct rule_draft){.role = ROLE_SECRET, .text = value}))
        return false;
    /* The rule above makes the host an inspected one. That tightens, so it always stays. */
    if (!is_asked_for(loader) && floors_leave_out(loader))
        return true;
    return apply_host(loader, value, (struct rule_draft){.role = ROLE_SECRET}) &&
           (policy_add_item(loader->policy, &current_secret(loader)->hosts, value,
                            loader->at.origin) ||
            fault_memory(loader->fault));
}

bool apply_secret_header(struct loader *loader, struct slice value)
{
    if (!value_is_name(value, "-_"))
        return fault_set(loader->fault, "header takes names alone, such as X-Api-Key");
    return policy_add_item(loader->policy, &current_secret(loader)->headers, value,
                           loader->at.origin) ||
           fault_memory(loader->fault);
}

/* The fault quotes nothing, since someone may have pasted the secret itself here. */
bool apply_secret_source(struct loader *loader, struct slice value)
{
    static const char *const sources[] = {"env", "file", "command", NULL};
    AUTO_LIST struct list words = {0};
    struct secret *secret = current_secret(loader);
    size_t source = 0;

    if (!policy_split_words(policy_keep(loader->policy, value), &words) || words.count == 0 ||
        !value_choice(slice_of(words.at[0]), sources, &source, loader->fault) ||
        (source == SECRET_FROM_ENV) != (words.count == 1) ||
        (source == SECRET_FROM_FILE && words.count != 2))
        return fault_set(loader->fault, "from is one of: env | file PATH | command ARGS...");
    secret->source = (enum secret_source)source;
    list_free(&secret->words);
    for (size_t i = 1; i < words.count; i++) {
        const char *word = words.at[i];
        const bool is_path = source == SECRET_FROM_FILE || (i == 1 && naming_has_folder(word)) ||
                             slice_starts(slice_of(word), "~/");
        if (is_path && !read_file_name(loader, slice_of(word), &word))
            return false;
        list_add(&secret->words, slice_of(word));
    }
    if (secret->words.failed)
        return fault_memory(loader->fault);
    /* The arguments of a secret's command may be secret too, so they are never shown. */
    loader->shows = source == SECRET_FROM_COMMAND && words.count > 2
                        ? policy_printf(loader->policy, "command %s ...", words.at[1])
                        : NULL;
    return true;
}

bool apply_client_heading(struct loader *loader, struct slice value)
{
    struct policy *policy = loader->policy;
    size_t *index = &loader->at.subject;

    if (!value_is_name(value, "-_.@"))
        return fault_set(loader->fault,
                         "a client's name is at most %d letters, digits and the marks - _ . @",
                         VALUE_NAME_MAX);
    for (*index = 0; *index < policy->client_count; ++*index)
        if (slice_is(value, policy->clients[*index].name))
            return true;

    struct client *grown = policy_grow_array(policy->clients, *index, sizeof(*grown));
    if (grown == NULL)
        return fault_memory(loader->fault);
    policy->clients = grown;
    grown[policy->client_count++] =
        (struct client){.name = loader->at.argument, .origin = loader->at.origin};
    return true;
}

bool apply_password_file(struct loader *loader, struct slice value)
{
    return read_file_name(loader, value,
                          &loader->policy->clients[loader->at.subject].password_file);
}

/* Moves the secret to the end of those in use, and then out of them. */
static void withhold_secret(struct policy *policy, size_t index)
{
    const struct secret secret = policy->secrets[index];
    const struct items *pass = &policy->environment.pass;

    policy->secret_count--;
    policy->withheld_secret_count++;
    memmove(&policy->secrets[index], &policy->secrets[index + 1],
            (policy->secret_count - index) * sizeof(secret));
    policy->secrets[policy->secret_count] = secret;
    for (size_t i = 0; i < pass->count; i++) {
        if (strcmp(pass->at[i].text, secret.name) == 0) {
            list_printf(&policy->warnings,
                        "%s is a secret, so it is not passed: to give it, add --secret %s",
                        secret.name, secret.name);
            return;
        }
    }
}

bool apply_finish_secrets(struct loader *loader)
{
    struct policy *policy = loader->policy;

    for (size_t i = policy->secret_count; i-- > 0;)
        if (policy->secrets[i].is_withheld)
            withhold_secret(policy, i);
    return !policy->warnings.failed || fault_memory(loader->fault);
}
