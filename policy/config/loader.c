#include "policy/config/loader.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "policy/base/path.h"
#include "policy/config/apply.h"
#include "policy/config/floors.h"
#include "policy/config/ini.h"
#include "policy/config/value.h"
#include "policy/presets/presets.h"

const char *loader_where(struct loader *loader, const struct origin *origin)
{
    AUTO_BUFFER struct buffer text = {0};

    policy_add_origin(origin, &text);
    return policy_keep(loader->policy, buffer_slice(&text));
}

bool loader_skip(struct loader *loader, const char *format, ...)
{
    const struct position *at = &loader->at;
    const struct origin *origin = at->named_at.file != NULL ? &at->named_at : &at->origin;
    char why[FAULT_MAX];
    va_list values;

    /* Trust lasts after whatever blocks this line has gone, so `postern trust` still shows it. */
    loader->shows_nothing = !(loader->as_trusted && at->needs_trust);
    if (origin->file == loader->last_warned.file && origin->line == loader->last_warned.line)
        return true;
    loader->last_warned = *origin;
    va_start(values, format);
    (void)vsnprintf(why, sizeof(why), format, values);
    va_end(values);
    list_printf(&loader->policy->warnings, "%s: %s is not applied: %s",
                loader_where(loader, origin), at->key != NULL ? at->key->name : "the section", why);
    return true;
}

/* Notes a value for `postern config` and for reloads. `key` is NULL for a heading. */
static bool record_setting(struct loader *loader, const struct key *key, struct slice text)
{
    struct policy_internal *internal = loader->policy->internal;
    const struct position *at = &loader->at;

    if (key != NULL && keys_needs_launch(key)) {
        uint64_t *kept = &internal->digests[keys_index(key)], digest[PATH_DIGEST_WORDS];
        if (!path_digest(text, digest))
            return fault_memory(loader->fault);
        /* A sum, since the order of a list's lines makes no difference. */
        *kept = digest[0] + (key->shape == SHAPE_ONE ? 0 : *kept);
    }
    if (!loader->explains)
        return true;

    struct setting *grown =
        policy_grow_array(internal->settings, internal->setting_count, sizeof(*grown));
    if (grown == NULL)
        return fault_memory(loader->fault);
    internal->settings = grown;
    grown[internal->setting_count++] = (struct setting){
        .section = key != NULL ? key->section : at->section,
        .key = key,
        .argument = at->argument,
        .text = policy_keep(loader->policy, text),
        .origin = at->origin,
        .named_at = at->named_at,
        .needs_trust = at->needs_trust,
        .in_command = at->in_command,
        .looseness = loader->looseness,
    };
    return true;
}

void *loader_field(const struct loader *loader)
{
    return (char *)loader->policy + loader->at.key->offset;
}

bool loader_add_rule(struct loader *loader, const struct pattern *pattern, struct rule_draft draft)
{
    const struct position *at = &loader->at;
    /* The line to change is the one that names a built-in preset, not one of the preset's own. */
    const bool is_built_in = at->named_at.file != NULL && at->origin.file[0] == '@';
    const struct origin *origin = is_built_in ? &at->named_at : &at->origin;

    draft.author = origin->layer == LAYER_SYSTEM      ? AUTHOR_SYSTEM
                   : origin->layer == LAYER_WORKSPACE ? AUTHOR_WORKSPACE
                                                      : AUTHOR_USER;
    draft.file = origin->file;
    draft.line = origin->line;
    return table_add(loader->policy->network.rules, pattern, &draft) || fault_memory(loader->fault);
}

bool loader_apply(struct loader *loader, const struct key *key, struct slice value)
{
    loader->at.key = key;
    loader->shows_nothing = false;
    loader->shows = NULL;
    loader->looseness = 0;
    if (value.length == 0)
        return fault_set(loader->fault, "%s has an empty value", key->name);
    /* A preset is read all the same, for its lines that tighten. */
    if (keys_loosens(key) && !(keys_grants_hosts(key) && value.at[0] == '@') &&
        floors_leave_out(loader))
        return key->apply != apply_set ||
               policy_add_item(loader->policy, &loader->policy->internal->left_out_sets, value,
                               loader->at.origin) ||
               fault_memory(loader->fault);
    if (!key->apply(loader, value))
        return false;
    return loader->shows_nothing ||
           record_setting(loader, key, loader->shows != NULL ? slice_of(loader->shows) : value);
}

/* Refuses a key that has two different values in one file, since either could be meant. */
static bool check_once(struct loader *loader, const struct key *key, struct slice value)
{
    struct key_state *state = &loader->states[keys_index(key)];
    const struct position *at = &loader->at;
    const bool same_section =
        at->in_command == state->in_command && (at->argument == NULL || state->argument == NULL ||
                                                strcmp(at->argument, state->argument) == 0);

    if (at->origin.line == 0 || at->origin.file == NULL)
        return true;
    if (state->origin.file == at->origin.file && same_section && !slice_is(value, state->text))
        return fault_set(loader->fault, "%s is already set on line %u: keep one of the two",
                         key->name, state->origin.line);
    state->origin = at->origin;
    state->argument = at->argument;
    state->in_command = at->in_command;
    state->text = policy_keep(loader->policy, value);
    return true;
}

static bool apply_quoted(struct loader *loader, const struct key *key, struct slice value)
{
    AUTO_BUFFER struct buffer scratch = {0};
    struct slice host;

    if (!ini_unquote(&value, &scratch))
        return fault_set(loader->fault, "a quote is not closed");
    if (scratch.length == 0 || !keys_takes_hosts(key))
        return (key->shape != SHAPE_ONE || check_once(loader, key, value)) &&
               loader_apply(loader, key, value);

    /* No host has a blank or a comma, so these quotes are round a whole list. */
    while (ini_next_item(&value, true, &host))
        if (!loader_apply(loader, key, host))
            return false;
    return true;
}

bool loader_set(struct loader *loader, const struct key *key, struct slice value)
{
    struct slice item;

    loader->at.key = key;
    loader->at.needs_trust = false;
    /* There is no call to ask for trust in a line that would be left out anyway. */
    if (loader->at.origin.layer == LAYER_WORKSPACE && keys_loosens(key) && floors_leave_out(loader))
        return true;
    if (!floors_admit(loader, key->scope))
        return true;
    switch (key->shape) {
    case SHAPE_ONE:
        if (slice_ends(value, ","))
            value = slice_trim((struct slice){value.at, value.length - 1});
        return apply_quoted(loader, key, value);
    case SHAPE_WORDS:
        return check_once(loader, key, value) && loader_apply(loader, key, value);
    case SHAPE_LINES:
        return value.length == 0 || loader_apply(loader, key, value);
    case SHAPE_ITEMS:
        while (ini_next_item(&value, true, &item))
            if (!apply_quoted(loader, key, item))
                return false;
    }
    return true;
}

bool loader_open(struct loader *loader, struct slice name, struct slice argument)
{
    AUTO_BUFFER struct buffer scratch = {0};
    struct position *at = &loader->at;

    at->key = NULL;
    at->needs_trust = false;
    at->argument = NULL;
    if (!keys_find_section(name, &at->section, loader->fault))
        return false;

    const struct section_kind *kind = keys_section(at->section);
    if (kind->argument == NULL)
        return argument.length == 0 ||
               fault_set(loader->fault, "nothing may follow the name in [%s]", kind->name);
    if (!ini_unquote(&argument, &scratch) || argument.length == 0)
        return fault_set(loader->fault, "write the heading as [%s %s]", kind->name, kind->argument);
    if (kind->scope == SCOPE_NEVER && at->origin.layer == LAYER_WORKSPACE)
        return true; /* each of its keys is warned of */
    at->argument = policy_keep(loader->policy, argument);
    return kind->open(loader, argument) &&
           (at->section == SECTION_COMMAND ||
            (at->section == SECTION_AGENT && floors_leave_out(loader)) ||
            record_setting(loader, NULL, argument));
}

/* Makes their files sources, so that no other program's sandbox can write them. */
static void list_presets(struct loader *loader, struct slice items)
{
    struct preset preset;
    struct slice item;
    struct fault unused;

    while (ini_next_item(&items, true, &item)) {
        const struct preset_query query = {.name = slice_skip(item, 1),
                                           .layer = loader->at.origin.layer};
        if (slice_starts(item, "@"))
            (void)presets_find(loader->policy, loader->old, &query, &preset, &unused);
    }
}

static bool take_entry(void *context, const struct ini_entry *entry, struct fault *fault)
{
    struct loader *loader = context;

    loader->at.origin.line = entry->line;
    if (entry->key.length == 0)
        return loader_open(loader, entry->section, entry->argument);

    /* Long lists repeat one key, so the previous line's key is tried first. A heading resets it. */
    const struct key *key = loader->at.key;
    if (key == NULL || !slice_is(entry->key, key->name))
        key = keys_find(loader->at.section, entry->key, fault);
    if (key == NULL)
        return false;
    if (entry->continues && keys_is_single(key))
        return fault_set(fault, "%s takes one value, and this indented line would be a second",
                         key->name);
    if (loader->at.section != SECTION_COMMAND)
        return loader_set(loader, key, entry->value);
    /* take_command_entry applies the line later. Here it is only checked, or warned of. */
    loader->at.key = key;
    if (floors_admit(loader, SCOPE_NEVER) && keys_takes_hosts(key))
        list_presets(loader, entry->value);
    return true;
}

/* The second pass over a file. It applies the lines of the section for the program that is run. */
static bool take_command_entry(void *context, const struct ini_entry *entry, struct fault *fault)
{
    AUTO_BUFFER struct buffer scratch = {0};
    struct loader *loader = context;
    struct slice name = entry->argument;

    if (!value_same_word(entry->section, keys_section(SECTION_COMMAND)->name) ||
        entry->key.length == 0 || !ini_unquote(&name, &scratch) ||
        !slice_is(name, loader->policy->places.program))
        return !scratch.failed || fault_memory(fault);

    const struct key *key = keys_find(SECTION_COMMAND, entry->key, fault);
    if (key == NULL)
        return false;
    loader->at.origin.line = entry->line;
    loader->at.section = key->section;
    loader->at.argument = NULL;
    loader->at.in_command = true;
    return loader_set(loader, key, entry->value);
}

/* The enclosing section stays open, so that the hosts go to its client or secret. */
static bool take_hosts_only(void *context, const struct ini_entry *entry, struct fault *fault)
{
    struct loader *loader = context;
    enum section section;

    loader->at.origin.line = entry->line;
    if (!keys_find_section(entry->section, &section, fault))
        return false;
    if (entry->key.length == 0)
        return true;

    const struct key *key = keys_find(section, entry->key, fault);
    const struct key *receiver = loader->at.hosts_for;
    if (key == NULL || section != SECTION_NETWORK || !keys_grants_hosts(key))
        return key != NULL;
    /* A preset's allow_private keeps its meaning wherever hosts are being allowed. */
    if (strcmp(receiver->name, "allow") == 0)
        receiver = keys_find(receiver->section, entry->key, fault);
    return receiver != NULL && loader_set(loader, receiver, entry->value);
}

bool loader_read(struct loader *loader, struct slice text, const char *name)
{
    if (loader->at.hosts_for != NULL)
        return ini_read(text, name, take_hosts_only, loader, loader->fault);
    loader->at.section = SECTION_KINDS;
    loader->at.key = NULL;
    loader->at.argument = NULL;
    loader->at.has_command = false;
    /* The program's own lines come last, so that they win wherever in the file they stand. */
    return ini_read(text, name, take_entry, loader, loader->fault) &&
           (!loader->at.has_command ||
            ini_read(text, name, take_command_entry, loader, loader->fault));
}

bool policy_split_words(const char *line, struct list *words)
{
    AUTO_BUFFER struct buffer scratch = {0};
    struct slice rest = slice_of(line);
    struct slice word;

    while (ini_next_item(&rest, false, &word)) {
        if (!ini_unquote(&word, &scratch))
            return false;
        list_add(words, word);
    }
    return !words->failed;
}
