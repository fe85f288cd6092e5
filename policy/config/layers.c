/* Reads the layers of a policy in their order. */
#include <stdlib.h>
#include <string.h>

#include "policy/config/apply.h"
#include "policy/config/places.h"
#include "policy/config/sources.h"
#include "policy/config/trust.h"

static const char defaults[] = "[network]\n"
                               "tier = proxy-only\n"
                               "unlisted = refuse\n"
                               "locked = false\n"
                               "[sandbox]\n"
                               "mode = workspace\n"
                               "isolation = auto\n"
                               "[filesystem]\n"
                               "git = read-only\n"
                               "changes = direct\n"
                               "system = all\n"
                               "read_only = false\n"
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

/* The shell has already taken the quotes off a single value. */
static bool set_key(struct loader *loader, struct slice name, struct slice value, bool is_one_item)
{
    const struct key *key = keys_find(loader->at.section, name, loader->fault);

    if (key == NULL)
        return false;
    if (key->shape == SHAPE_ITEMS && value.length > 0 && !is_one_item)
        return loader_set(loader, key, value);
    return loader_apply(loader, key, value);
}

static bool read_defaults(struct loader *loader)
{
    struct policy *policy = loader->policy;

    if (!loader_read(loader, slice_of(defaults), "defaults"))
        return false;
    loader->at = (struct position){.section = SECTION_LOG, .folder = policy->places.state_folder};
    return set_key(loader, slice_of("file"), slice_of("log.jsonl"), true);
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
    if (layer == LAYER_WORKSPACE && loader->other_root == NULL && !trust_check(loader, &content))
        return false;
    places_add_folder_of(path, &folder);
    loader->at = (struct position){.origin = {layer, source.path, 0}, .folder = folder.at};
    return (!folder.failed || fault_memory(loader->fault)) && loader_read(loader, content, path);
}

/*
 * A command can move the next launch's root by making a .git. So that it gains nothing by this, the
 * tightening lines of earlier workspaces around the current folder still hold.
 */
static bool read_other_roots(struct loader *loader)
{
    struct policy *policy = loader->policy;
    const struct list *roots = &policy->internal->other_roots;
    bool read = true;

    for (size_t i = 0; read && i < roots->count; i++) {
        if (strcmp(roots->at[i], policy->places.workspace) == 0)
            continue;
        loader->other_root = roots->at[i];
        const char *here = places_here_file(policy, roots->at[i]);
        read = (here != NULL || fault_memory(loader->fault)) &&
               read_file(loader, here, LAYER_HERE, false) &&
               read_file(loader, policy_printf(policy, "%s/.postern.ini", roots->at[i]),
                         LAYER_WORKSPACE, false);
    }
    loader->other_root = NULL;
    return read;
}

static bool read_override(struct loader *loader, const struct override *line)
{
    loader->at = (struct position){.origin = {LAYER_FLAGS, line->origin, 0}};
    return (loader_open(loader, slice_of(line->section), slice_of(line->argument)) &&
            (line->key[0] == '\0' ||
             set_key(loader, slice_of(line->key), slice_of(line->value), line->is_one_item))) ||
           fault_set(loader->fault, "%s: %s", line->origin,
                     line->complaint != NULL ? line->complaint : loader->fault->text);
}

static bool read_overrides(struct loader *loader)
{
    const struct policy_internal *internal = loader->policy->internal;

    for (size_t i = 0; i < internal->override_count; i++)
        if (!read_override(loader, &internal->overrides[i]))
            return false;
    loader->at = (struct position){.origin = {LAYER_FLAGS, "an answer for this run", 0}};
    for (size_t i = 0; i < internal->grants.count; i++)
        if (!set_key(loader, slice_of("allow"), slice_of(internal->grants.at[i]), true))
            return false;
    return true;
}

static bool read_layers(struct policy *policy, const struct policy *old, unsigned options,
                        struct fault *fault)
{
    const struct places *places = &policy->places;
    const char *system_file = policy_printf(policy, "%s/postern.ini", places->system_folder);
    const bool user_file_required =
        policy->internal->names_user_file && !(options & LOAD_MAY_CREATE);
    struct loader loader = {.policy = policy,
                            .old = old,
                            .fault = fault,
                            .options = options,
                            .explains = options & LOAD_EXPLAINED,
                            .as_trusted = options & LOAD_AS_TRUSTED,
                            .before_init = options & LOAD_BEFORE_INIT};

    policy->internal->workspace_trusted = options & LOAD_AS_TRUSTED;
    policy->network.rules = table_new();
    if (policy->network.rules == NULL || policy_out_of_memory(policy))
        return fault_memory(fault);
    return read_defaults(&loader) && read_file(&loader, system_file, LAYER_SYSTEM, false) &&
           read_file(&loader, places->user_file, LAYER_USER, user_file_required) &&
           read_file(&loader, places->here_file, LAYER_HERE, false) &&
           read_file(&loader, policy->internal->workspace_file, LAYER_WORKSPACE, false) &&
           read_other_roots(&loader) && read_overrides(&loader) &&
           apply_caller_variables(&loader) && apply_finish_secrets(&loader) &&
           apply_finish_api_keys(&loader) && apply_finish_agents(&loader) &&
           apply_finish_network(&loader) && (!policy_out_of_memory(policy) || fault_memory(fault));
}

static struct policy *keep_if(struct policy *policy, bool loaded)
{
    if (!loaded)
        policy_release(&policy);
    return policy;
}

static bool copy_overrides(struct policy *policy, const struct override *lines, size_t count,
                           struct fault *fault)
{
    struct override *copies = calloc(count + 1, sizeof(*copies));

    if (copies == NULL)
        return fault_memory(fault);
    for (size_t i = 0; i < count; i++) {
        struct override *copy = &copies[i];
        const char **const strings[] = {&copy->origin, &copy->section, &copy->argument,
                                        &copy->key,    &copy->value,   &copy->complaint};
        *copy = lines[i];
        for (size_t k = 0; k < COUNT_OF(strings); k++)
            if (*strings[k] != NULL)
                *strings[k] = policy_keep(policy, slice_of(*strings[k]));
    }
    policy->internal->overrides = copies;
    policy->internal->override_count = count;
    return true;
}

static void choose_lines(struct policy *policy, const char *program, bool is_untrusted, bool only)
{
    policy->places.program = program != NULL ? policy_keep(policy, slice_of(program)) : NULL;
    policy->program_is_untrusted = is_untrusted;
    policy->only = only;
}

struct policy *policy_load(const struct policy_request *request, struct fault *fault)
{
    struct policy *policy = policy_new();
    const unsigned options = request->options;

    if (policy == NULL)
        return keep_if(NULL, fault_memory(fault));
    policy->internal->names_user_file = request->user_file != NULL;
    choose_lines(policy, request->program, request->program_is_untrusted, request->only);
    return keep_if(policy,
                   copy_overrides(policy, request->overrides, request->override_count, fault) &&
                       places_find(policy, request->user_file, request->workspace, fault) &&
                       ((options & LOAD_NO_LAYERS) || read_layers(policy, NULL, options, fault)));
}

static void copy_list(struct list *to, const struct list *from)
{
    for (size_t i = 0; i < from->count; i++)
        list_add(to, slice_of(from->at[i]));
}

struct policy *policy_reload(struct policy *old, struct fault *fault)
{
    struct policy *policy = policy_new();

    if (policy == NULL)
        return keep_if(NULL, fault_memory(fault));
    policy->internal->names_user_file = old->internal->names_user_file;
    copy_list(&policy->internal->grants, &old->internal->grants);
    copy_list(&policy->internal->other_roots, &old->internal->other_roots);
    places_copy(policy, old);
    choose_lines(policy, old->places.program, old->program_is_untrusted, old->only);
    policy->internal->could_write = old->internal->could_write;
    policy->internal->context = old->internal->context;

    const bool loaded =
        copy_overrides(policy, old->internal->overrides, old->internal->override_count, fault) &&
        read_layers(policy, old, 0, fault);
    if (!loaded)
        sources_watch(old, policy);
    return keep_if(policy, loaded);
}

const struct list *policy_commands(const struct policy *policy)
{
    return &policy->internal->commands;
}

bool policy_grant(struct policy *policy, const char *rule, struct fault *fault)
{
    struct list *grants = &policy->internal->grants;
    struct pattern pattern;

    if (policy->network.locked)
        return fault_set(fault, "cannot allow %s: the hosts are locked", rule);
    if (!pattern_parse(&pattern, slice_of(rule), fault))
        return false;
    if (!list_has(grants, rule))
        list_add(grants, slice_of(rule));
    return !grants->failed || fault_memory(fault);
}
