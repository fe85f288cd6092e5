#include "policy/config/layers.h"

#include <string.h>

#include "policy/config/apply.h"
#include "policy/config/places.h"
#include "policy/config/sources.h"

static const char defaults[] = "[network]\n"
                               "tier = proxy-only\n"
                               "unlisted = refuse\n"
                               "locked = false\n"
                               "[sandbox]\n"
                               "mode = workspace\n"
                               "isolation = auto\n"
                               "[filesystem]\n"
                               "git = read-only\n"
                               "[limits]\n"
                               "cpu = none\n"
                               "memory = none\n"
                               "file_size = none\n"
                               "processes = 8192\n"
                               "open_files = none\n"
                               "time = none\n"
                               "[approval]\n"
                               "disable_yolo = false\n"
                               "timeout = 2m\n"
                               "[log]\n"
                               "max_size = 50M\n"
                               "keep = 5\n"
                               "[proxy]\n"
                               "listen = 127.0.0.1:3128\n";

/* The flags that stand for one key. */
static const struct {
    const char *flag;
    enum section section;
    const char *key;
    const char *value; /* NULL: the flag's own */
} shorthands[] = {
    {"allow", SECTION_NETWORK, "allow", NULL},
    {"deny", SECTION_NETWORK, "deny", NULL},
    {"ask", SECTION_NETWORK, "unlisted", "ask"},
    {"learn", SECTION_NETWORK, "unlisted", "allow"},
    {"yolo", SECTION_NETWORK, "unlisted", "allow"},
    {"tier", SECTION_NETWORK, "tier", NULL},
    {"publish", SECTION_NETWORK, "publish", NULL},
    {"mode", SECTION_SANDBOX, "mode", NULL},
    {"log", SECTION_LOG, "file", NULL},
    {"listen", SECTION_PROXY, "listen", NULL},
};

/* The shell has already taken the quotes off a single value. */
static bool set_key(struct loader *loader, struct slice name, struct slice value)
{
    const struct key *key = keys_find(loader->at.section, name, loader->fault);

    if (key == NULL)
        return false;
    if (key->shape == SHAPE_ITEMS && value.length > 0)
        return loader_set(loader, key, value);
    return loader_apply(loader, key, value);
}

static bool read_defaults(struct loader *loader)
{
    struct policy *policy = loader->policy;

    if (!loader_read(loader, slice_of(defaults), "defaults"))
        return false;
    loader->at = (struct position){.section = SECTION_LOG, .folder = policy->places.state_folder};
    return set_key(loader, slice_of("file"), slice_of("log.jsonl"));
}

static bool check_trust(struct loader *loader, struct slice content)
{
    struct ledger *ledger = loader->policy->ledger;
    struct source pin;
    struct slice pinned;

    if (!sources_read(loader->policy, loader->old, ledger->pin_file, LAYER_HERE, &pin, &pinned,
                      loader->fault))
        return false;
    ledger->workspace_pinned = pin.exists && pinned.length == content.length &&
                               memcmp(pinned.at, content.at, content.length) == 0;
    /* A reload keeps the content of the launch, and so its trust: only revoking ends that. */
    ledger->workspace_trusted |=
        ledger->workspace_pinned ||
        (pin.exists && loader->old != NULL && loader->old->ledger->workspace_trusted);
    return true;
}

static bool read_file(struct loader *loader, const char *path, enum layer layer, bool required)
{
    AUTO_BUFFER struct buffer folder = {0};
    struct source source;
    struct slice content;

    if (path == NULL)
        return true;
    if (!sources_read(loader->policy, loader->old, path, layer, &source, &content, loader->fault))
        return false;
    if (!source.exists)
        return !required || source.frozen ||
               fault_set(loader->fault, "cannot read %s: there is no such file", path);
    if (layer == LAYER_WORKSPACE && !check_trust(loader, content))
        return false;
    places_add_folder_of(path, &folder);
    loader->at = (struct position){.origin = {layer, source.path, 0}, .folder = folder.at};
    return (!folder.failed || fault_memory(loader->fault)) && loader_read(loader, content, path);
}

/* SECTION.KEY=VALUE, where the section may be "secret NAME" or "secret.NAME". */
static bool read_set_flag(struct loader *loader, struct slice value)
{
    struct slice name;
    const bool has_value = slice_cut(&value, '=', &name);
    const char *dot = memrchr(name.at, '.', name.length);

    if (!has_value || dot == NULL)
        return fault_set(loader->fault, "write SECTION.KEY=VALUE, as in limits.memory=4G");

    const struct slice heading = {name.at, (size_t)(dot - name.at)};
    const struct slice section = {name.at, strcspn(name.at, ". ")};
    return loader_open(loader, section, slice_trim(slice_skip(heading, section.length + 1))) &&
           set_key(loader, slice_trim(slice_skip(name, heading.length + 1)), slice_trim(value));
}

static bool read_secret_flag(struct loader *loader, struct slice value)
{
    struct slice name;

    /* The fault is not the host's, which would quote a value that was pasted here by mistake. */
    if (slice_cut(&value, '=', &name) && loader_open(loader, slice_of("secret"), name) &&
        set_key(loader, slice_of("hosts"), value))
        return true;
    return fault_set(loader->fault, "write a variable's name and the hosts that may see its value, "
                                    "as in GITHUB_TOKEN=api.github.com,github.com");
}

static bool read_flag(struct loader *loader, const char *name, struct slice value)
{
    const char *spelling = ledger_printf(loader->policy, "--%s", name);
    bool read = true;

    loader->at = (struct position){.origin = {LAYER_FLAGS, spelling, 0}};
    if (strcmp(name, "set") == 0)
        read = read_set_flag(loader, value);
    if (strcmp(name, "secret") == 0)
        read = read_secret_flag(loader, value);
    for (size_t i = 0; i < COUNT_OF(shorthands); i++) {
        if (strcmp(name, shorthands[i].flag) != 0)
            continue;
        loader->at.section = shorthands[i].section;
        read = set_key(loader, slice_of(shorthands[i].key),
                       shorthands[i].value != NULL ? slice_of(shorthands[i].value) : value);
    }
    return read || fault_set(loader->fault, "%s: %s", spelling, loader->fault->text);
}

static bool read_flags(struct loader *loader)
{
    const struct ledger *ledger = loader->policy->ledger;

    for (size_t i = 0; i + 1 < ledger->flags.count; i += 2)
        if (!read_flag(loader, ledger->flags.at[i], slice_of(ledger->flags.at[i + 1])))
            return false;
    loader->at = (struct position){.origin = {LAYER_FLAGS, "an answer for this run", 0}};
    for (size_t i = 0; i < ledger->grants.count; i++)
        if (!set_key(loader, slice_of("allow"), slice_of(ledger->grants.at[i])))
            return false;
    return true;
}

static bool names_config(const struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->flags.count; i += 2)
        if (strcmp(ledger->flags.at[i], "config") == 0)
            return true;
    return false;
}

static bool read_layers(struct policy *policy, const struct policy *old, unsigned options,
                        struct fault *fault)
{
    const struct places *places = &policy->places;
    const char *system_file = ledger_printf(policy, "%s/postern.ini", places->system_folder);
    const bool user_file_required = names_config(policy->ledger) && !(options & LOAD_MAY_CREATE);
    struct loader loader = {.policy = policy,
                            .old = old,
                            .fault = fault,
                            .explains = options & LOAD_EXPLAINED,
                            .as_trusted = options & LOAD_AS_TRUSTED,
                            .before_init = options & LOAD_BEFORE_INIT};

    policy->ledger->workspace_trusted = options & LOAD_AS_TRUSTED;
    policy->network.rules = table_new();
    if (policy->network.rules == NULL || ledger_failed(policy))
        return fault_memory(fault);
    return read_defaults(&loader) && read_file(&loader, system_file, LAYER_SYSTEM, false) &&
           read_file(&loader, places->user_file, LAYER_USER, user_file_required) &&
           read_file(&loader, places->here_file, LAYER_HERE, false) &&
           read_file(&loader, policy->ledger->workspace_file, LAYER_WORKSPACE, false) &&
           read_flags(&loader) && apply_caller_variables(&loader) &&
           apply_finish_service(&loader) && apply_finish_network(&loader) &&
           (!ledger_failed(policy) || fault_memory(fault));
}

static struct policy *keep_if(struct policy *policy, bool loaded)
{
    if (!loaded)
        policy_release(&policy);
    return policy;
}

struct policy *layers_load(const struct arguments *arguments, unsigned options, struct fault *fault)
{
    struct policy *policy = ledger_new_policy();

    if (policy == NULL)
        return keep_if(NULL, fault_memory(fault));
    for (size_t i = 0; i < arguments->flag_count; i++) {
        list_add(&policy->ledger->flags, slice_of(arguments->flags[i].name));
        list_add(&policy->ledger->flags, slice_of(arguments->flags[i].value));
    }
    return keep_if(policy,
                   places_find(policy, arguments_value(arguments, "config"),
                               arguments_value(arguments, "workspace"), fault) &&
                       ((options & LOAD_NO_LAYERS) || read_layers(policy, NULL, options, fault)));
}

static void copy_list(struct list *to, const struct list *from)
{
    for (size_t i = 0; i < from->count; i++)
        list_add(to, slice_of(from->at[i]));
}

struct policy *policy_reload(struct policy *old, struct fault *fault)
{
    struct policy *policy = ledger_new_policy();

    if (policy == NULL)
        return keep_if(NULL, fault_memory(fault));
    copy_list(&policy->ledger->flags, &old->ledger->flags);
    copy_list(&policy->ledger->grants, &old->ledger->grants);
    places_copy(policy, old);
    policy->ledger->could_write = old->ledger->could_write;
    policy->ledger->context = old->ledger->context;

    const bool loaded = read_layers(policy, old, 0, fault);
    if (!loaded)
        sources_watch(old, policy);
    return keep_if(policy, loaded);
}

struct policy *policy_load(const struct arguments *arguments, struct fault *fault)
{
    return layers_load(arguments, 0, fault);
}

bool policy_grant(struct policy *policy, const char *rule, struct fault *fault)
{
    struct list *grants = &policy->ledger->grants;
    struct pattern pattern;

    if (policy->network.locked)
        return fault_set(fault, "cannot allow %s: the hosts are locked", rule);
    if (!pattern_parse(&pattern, slice_of(rule), fault))
        return false;
    if (!list_has(grants, rule))
        list_add(grants, slice_of(rule));
    return !grants->failed || fault_memory(fault);
}
