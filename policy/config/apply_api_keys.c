/*
 * The api_key lines, which say where a key belongs: at its vendor's host, unless a variable names
 * another endpoint. A key that came in without that variable would be sent to the vendor.
 */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "policy/config/apply.h"
#include "policy/config/floors.h"
#include "policy/config/ini.h"
#include "policy/config/value.h"
#include "policy/presets/presets.h"

struct api_key {
    struct slice name;
    struct slice host;      /* the vendor's, or empty */
    struct slice endpoints; /* the names of variables; the first that is set counts */
};

static bool split_line(struct slice line, struct api_key *key)
{
    struct slice word;

    *key = (struct api_key){0};
    if (!ini_next_item(&line, true, &key->name) || !value_is_variable_name(key->name))
        return false;
    key->endpoints = line;
    if (ini_next_item(&line, true, &word) && !value_is_variable_name(word)) {
        key->host = word;
        key->endpoints = line;
    }
    while (ini_next_item(&line, true, &word))
        if (!value_is_variable_name(word))
            return false;
    return true;
}

bool apply_api_key(struct loader *loader, struct slice value)
{
    struct policy *policy = loader->policy;
    struct api_key key;
    struct target target;

    if (!split_line(value, &key) ||
        (key.host.length > 0 && !target_parse(&target, key.host, PORT_HTTPS)))
        return fault_set(loader->fault,
                         "api_key takes the key's variable, its vendor's host, and the variables "
                         "that name another endpoint: MY_API_KEY api.example.com MY_BASE_URL");
    /* Where the key is left out, the line still says where it belongs should a flag pass it. */
    return (policy_add_item(policy, &policy->environment.api_keys, value, loader->at.origin) &&
            (floors_leave_out(loader) ||
             policy_add_item(policy, &policy->environment.pass, key.name, loader->at.origin))) ||
           fault_memory(loader->fault);
}

struct gathering {
    struct policy *policy;
    const char *preset;
};

static bool take_built_in(void *context, const struct ini_entry *entry, struct fault *fault)
{
    const struct gathering *gathering = context;
    struct policy *policy = gathering->policy;
    const struct origin origin = {LAYER_DEFAULT, gathering->preset, entry->line};

    return !slice_is(entry->key, "api_key") ||
           policy_add_item(policy, &policy->environment.api_keys, entry->value, origin) ||
           fault_memory(fault);
}

/* They count even where no line names their preset, since `pass` and `--secret` take any key. */
static bool gather_built_in(struct loader *loader)
{
    for (const struct built_in_preset *each = presets_built_in; each->name != NULL; each++) {
        struct gathering gathering = {loader->policy, each->name};
        if (strstr(each->text, "api_key") != NULL &&
            !ini_read(slice_of(each->text), each->name, take_built_in, &gathering, loader->fault))
            return false;
    }
    return true;
}

static bool goes_in(const struct policy *policy, const char *name)
{
    const struct items *pass = &policy->environment.pass;

    for (size_t i = 0; i < policy->secret_count; i++)
        if (strcmp(policy->secrets[i].name, name) == 0)
            return true;
    for (size_t i = 0; i < pass->count; i++)
        if (fnmatch(pass->at[i].text, name, 0) == 0)
            return true;
    return false;
}

static const struct item *last_setting(const struct items *set, struct slice name)
{
    for (size_t i = set->count; i-- > 0;)
        if (strncmp(set->at[i].text, name.at, name.length) == 0 &&
            set->at[i].text[name.length] == '=')
            return &set->at[i];
    return NULL;
}

/* A `set` line for a key's endpoint keeps the key from the vendor, so --only leaves it in. */
static bool restore_endpoint(struct policy *policy, struct slice name)
{
    const struct item *line = last_setting(&policy->internal->left_out_sets, name);

    return line == NULL || last_setting(&policy->environment.set, name) != NULL ||
           policy_add_item(policy, &policy->environment.set, slice_of(line->text), line->origin);
}

static bool pass_endpoints(struct policy *policy, const struct item *line)
{
    struct api_key key;
    struct slice name;

    if (!split_line(slice_of(line->text), &key) || !goes_in(policy, policy_keep(policy, key.name)))
        return true;
    while (ini_next_item(&key.endpoints, true, &name))
        if (!policy_add_item(policy, &policy->environment.pass, name, line->origin) ||
            !restore_endpoint(policy, name))
            return false;
    return true;
}

/* What the command gets, or NULL. A workspace's file has no say in where a secret goes. */
static const char *find_variable(const struct policy *policy, const char *name)
{
    const struct items *set = &policy->environment.set;
    const size_t length = strlen(name);
    const char *value = getenv(name);

    for (size_t i = 0; i < set->count; i++)
        if (set->at[i].origin.layer != LAYER_WORKSPACE &&
            strncmp(set->at[i].text, name, length) == 0 && set->at[i].text[length] == '=')
            value = set->at[i].text + length + 1;
    return value != NULL && slice_trim(slice_of(value)).length > 0 ? value : NULL;
}

/* The fault does not quote the URL, which may hold a password. */
static bool read_host(struct loader *loader, const char *variable, const char *url,
                      const char **host)
{
    struct slice authority = slice_trim(slice_of(url));
    struct target target;
    char text[TARGET_TEXT_SIZE];

    if (strncasecmp(authority.at, "https://", strlen("https://")) != 0)
        return fault_set(loader->fault,
                         "$%s is not an https:// URL, and a secret travels only "
                         "over TLS",
                         variable);
    authority = slice_skip(authority, strlen("https://"));
    authority.length = strcspn(authority.at, "/?# \t");

    const char *at_sign = memrchr(authority.at, '@', authority.length);
    if (at_sign != NULL)
        authority = slice_skip(authority, (size_t)(at_sign - authority.at) + 1);
    if (!target_parse(&target, authority, PORT_HTTPS))
        return fault_set(loader->fault, "$%s names no host", variable);
    *host = policy_keep(loader->policy, slice_of(target_format(&target, text)));
    return true;
}

/* Lines come in order of precedence: the policy's own, and then those that are built in. */
static bool choose_host(struct loader *loader, struct secret *secret, const char **host)
{
    struct policy *policy = loader->policy;
    const struct items *lines = &policy->environment.api_keys;
    struct api_key key;
    struct slice name;

    for (size_t i = 0; i < lines->count; i++) {
        if (!split_line(slice_of(lines->at[i].text), &key) || !slice_is(key.name, secret->name))
            continue;
        if (*host == NULL && key.host.length > 0)
            *host = policy_keep(policy, key.host);
        while (ini_next_item(&key.endpoints, true, &name))
            if (!policy_add_item(policy, &secret->endpoints, name, lines->at[i].origin))
                return fault_memory(loader->fault);
    }
    for (size_t i = 0; i < secret->endpoints.count; i++) {
        const char *variable = secret->endpoints.at[i].text;
        const char *url = find_variable(policy, variable);
        if (url != NULL)
            return read_host(loader, variable, url, host);
    }
    return *host != NULL ||
           fault_set(loader->fault, "no preset knows its host: write --secret NAME=HOST, or add "
                                    "hosts = HOST to its section");
}

/* The command keeps the endpoint that it was launched with, so a reload keeps the host too. */
static const char *host_before_reload(const struct policy *old, const char *name)
{
    for (size_t i = 0; old != NULL && i < old->secret_count; i++)
        if (old->secrets[i].has_default_host && strcmp(old->secrets[i].name, name) == 0)
            return old->secrets[i].hosts.at[0].text;
    return NULL;
}

static bool give_default_host(struct loader *loader, size_t index)
{
    struct secret *secret = &loader->policy->secrets[index];
    const char *host = host_before_reload(loader->old, secret->name);

    loader->at = (struct position){.origin = secret->origin,
                                   .section = SECTION_SECRET,
                                   .argument = secret->name,
                                   .subject = index};
    secret->has_default_host = true;
    if ((host != NULL || choose_host(loader, secret, &host)) &&
        loader_apply(loader, keys_find(SECTION_SECRET, slice_of("hosts"), loader->fault),
                     slice_of(host)))
        return true;
    /* What follows --secret may be a value that was pasted by mistake, so it is not quoted. */
    if (secret->origin.layer == LAYER_FLAGS)
        return fault_set(loader->fault, "%s: %s", secret->origin.file, loader->fault->text);
    return fault_set(loader->fault, "%s: [secret %s] names no hosts, and %s",
                     loader_where(loader, &secret->origin), secret->name, loader->fault->text);
}

bool apply_finish_api_keys(struct loader *loader)
{
    struct policy *policy = loader->policy;

    if (policy->environment.pass.count == 0 && policy->secret_count == 0)
        return true;
    if (!gather_built_in(loader))
        return false;
    for (size_t i = 0; i < policy->environment.api_keys.count; i++)
        if (!pass_endpoints(policy, &policy->environment.api_keys.at[i]))
            return fault_memory(loader->fault);
    for (size_t i = 0; i < policy->secret_count; i++)
        if (policy->secrets[i].hosts.count == 0 && !give_default_host(loader, i))
            return false;
    return true;
}
