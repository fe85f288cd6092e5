/*
 * A value either grants or restricts. A version is no wider if each of its grants is covered by a
 * trusted one, and each trusted restriction by one of its own.
 */
#include "policy/config/effect.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/path.h"
#include "policy/config/apply.h"
#include "policy/config/ini.h"
#include "policy/config/places.h"
#include "policy/config/value.h"

struct value {
    const struct key *key; /* NULL for the heading of an [inspect] section */
    const char *text;      /* in its one spelling; for a request rule, "METHOD PATH" */
    struct pattern host;   /* of a host rule, or of an [inspect] section */
    uint64_t looseness;
    bool grants, restricts;
    char *line; /* as the user is shown it. Values with equal lines are the same. */
};

struct version {
    const struct policy *policy;
    struct value *at; /* sorted by line */
    size_t count, capacity;
    struct list texts;
    bool failed;
};

struct policy *effect_read(const struct policy *policy, const char *workspace, struct slice text)
{
    struct fault unused;
    struct policy *alone = policy_new();
    struct loader loader = {.policy = alone,
                            .fault = &unused,
                            .explains = true,
                            .as_trusted = true,
                            .at.origin = {LAYER_WORKSPACE, ".postern.ini", 0}};

    if (alone == NULL)
        return NULL;
    places_copy(alone, policy);
    alone->places.workspace = policy_keep(alone, slice_of(workspace));
    alone->internal->workspace_trusted = true;
    alone->network.rules = table_new();
    if (alone->network.rules == NULL || !loader_read(&loader, text, "") ||
        policy_out_of_memory(alone))
        policy_release(&alone);
    return alone;
}

static bool is_key(const struct value *value, const char *name)
{
    return value->key != NULL && strcmp(value->key->name, name) == 0;
}

static bool is_in(const struct value *value, enum section section)
{
    return (value->key != NULL ? value->key->section : SECTION_INSPECT) == section;
}

/* Whether a relative path means the same when it is joined to the workspace and tidied. */
static bool can_join(const char *path)
{
    while (slice_starts(slice_of(path), "../") || slice_starts(slice_of(path), "./"))
        path = strchr(path, '/') + 1;
    return strstr(path, "/..") == NULL && !path_has_wildcards(path);
}

/*
 * Appends a path with ~ for home, and for one that `opens` with ./ for the workspace. No link is
 * followed, since a sandbox could have made it. Variables stay: their values are the user's own.
 */
static void add_path(const struct places *places, const char *text, bool opens, struct buffer *out)
{
    AUTO_BUFFER struct buffer path = {0};
    struct fault unused;

    if (strchr(text + slice_starts(slice_of(text), "$HOME/"), '$') != NULL ||
        !value_expand(slice_of(text), places->home, &path, &unused)) {
        buffer_add_text(out, text);
    } else if (!path_is_absolute(buffer_text(&path)) && !(opens && can_join(text))) {
        /* In a guard, "a" and "./a" are different patterns. */
        buffer_add_text(out, text);
        if (opens || slice_starts(slice_of(text), "../"))
            buffer_printf(out, " in %s", places->workspace);
    } else if (!places_make_absolute(&path, places->workspace, &unused)) {
        out->failed = true;
    } else if (opens && path_within(path.at, places->workspace) && !path_has_wildcards(text)) {
        buffer_printf(out, "./%s", path_after(path.at, places->workspace));
    } else {
        places_add_shown(places, path.at, out);
    }
}

static void add_value(struct version *version, struct value value, struct slice text)
{
    AUTO_BUFFER struct buffer line = {0};
    struct value *grown = list_grow(version->at, version->count, &version->capacity, sizeof(value));

    if (is_in(&value, SECTION_INSPECT)) {
        buffer_add_text(&line, "[inspect ");
        pattern_format(&value.host, &line);
        buffer_add_text(&line, value.key != NULL ? "] " : "]");
    }
    if (value.key != NULL)
        buffer_printf(&line, "%s = %.*s", value.key->name, SLICE_ARGS(text));
    list_add(&version->texts, text);
    list_add(&version->texts, buffer_slice(&line));
    version->at = grown != NULL ? grown : version->at;
    version->failed |= grown == NULL || line.failed || version->texts.failed;
    if (version->failed)
        return;
    value.text = version->texts.at[version->texts.count - 2];
    value.line = version->texts.at[version->texts.count - 1];
    version->at[version->count++] = value;
}

/* A line of an [inspect] section has been stored as one rule for each method and path. */
static void add_requests(struct version *version, struct value value, const struct setting *setting)
{
    const struct rules *rules = version->policy->network.rules;
    const enum role role = is_key(&value, "allow") ? ROLE_REQUEST_ALLOW : ROLE_REQUEST_DENY;

    /* A first `allow` restricts a host, and a further one lets more through. */
    value.grants = role == ROLE_REQUEST_ALLOW;
    for (size_t i = 0; i < rules->count; i++)
        if (rules->at[i].role == role && rules->at[i].line == setting->origin.line)
            add_value(version, value, slice_of(table_text(rules, rules->at[i].text)));
}

static void add_setting(struct version *version, const struct setting *setting)
{
    AUTO_BUFFER struct buffer text = {0};
    const struct key *key = setting->key;
    const bool is_inspect = setting->section == SECTION_INSPECT;
    struct value value = {.key = key,
                          .looseness = setting->looseness,
                          .grants = setting->needs_trust,
                          .restricts = key == NULL || !keys_loosens(key)};
    struct fault unused;

    if ((is_inspect || (key != NULL && keys_takes_hosts(key))) &&
        !pattern_parse(&value.host, slice_of(is_inspect ? setting->argument : setting->text),
                       &unused))
        version->failed = true;
    if (is_inspect && key != NULL) {
        add_requests(version, value, setting);
        return;
    }
    if (key != NULL && (key->apply == apply_opened_path || key->apply == apply_guarded_path))
        add_path(&version->policy->places, setting->text, key->apply == apply_opened_path, &text);
    else
        buffer_add_text(&text, setting->text);
    version->failed |= text.failed;
    add_value(version, value, buffer_slice(&text));
}

static int by_line(const void *a, const void *b)
{
    return strcmp(((const struct value *)a)->line, ((const struct value *)b)->line);
}

static void fill(struct version *version)
{
    const struct policy_internal *internal = version->policy->internal;

    for (size_t i = 0; i < internal->setting_count; i++)
        add_setting(version, &internal->settings[i]);
    if (version->count > 0)
        qsort(version->at, version->count, sizeof(*version->at), by_line);
}

static void version_free(struct version *version)
{
    free(version->at);
    list_free(&version->texts);
}

static bool has_same(const struct version *version, const struct value *value)
{
    return version->count > 0 &&
           bsearch(value, version->at, version->count, sizeof(*value), by_line) != NULL;
}

static bool is_ordered(const struct value *value)
{
    return value->key != NULL && keys_is_single(value->key) && !is_key(value, "locked");
}

static enum effect covers_path(const struct value *trusted, const struct value *grant)
{
    const bool gives_as_much =
        trusted->key == grant->key || (is_key(trusted, "write") && is_key(grant, "read"));
    const char *folder = strcmp(trusted->text, "./") == 0 ? "." : trusted->text;

    return gives_as_much && !is_key(grant, "sockets") && path_within(grant->text, folder)
               ? EFFECT_NARROWS_PATHS
               : EFFECT_WIDER;
}

static enum effect covers_grant(const struct value *trusted, const struct value *grant)
{
    bool covers = false;

    if (trusted->key == NULL || trusted->key->section != grant->key->section)
        return EFFECT_WIDER;
    if (grant->key->apply == apply_opened_path)
        return covers_path(trusted, grant);
    if (keys_grants_hosts(grant->key))
        covers = (trusted->key == grant->key || is_key(trusted, "allow_private")) &&
                 pattern_allows_all_of(&trusted->host, &grant->host);
    else if (trusted->key == grant->key && is_key(grant, "pass"))
        covers = fnmatch(trusted->text, grant->text, 0) == 0;
    else if (trusted->key == grant->key && is_ordered(grant))
        covers = grant->looseness <= trusted->looseness;
    return covers ? EFFECT_NO_WIDER : EFFECT_WIDER;
}

/* Request rules let more through only where the trusted ones already held a host to a list. */
static enum effect judge_request(const struct version *trusted, const struct value *rule)
{
    for (size_t i = 0; i < trusted->count; i++)
        if (trusted->at[i].key == rule->key &&
            pattern_hosts_meet(&trusted->at[i].host, &rule->host))
            return EFFECT_WIDER;
    return EFFECT_NO_WIDER;
}

static enum effect judge_new(const struct version *trusted, const struct value *value)
{
    enum effect least = EFFECT_WIDER;

    if (!value->grants)
        return EFFECT_NO_WIDER;
    if (is_in(value, SECTION_INSPECT))
        return judge_request(trusted, value);
    for (size_t i = 0; i < trusted->count && least != EFFECT_NO_WIDER; i++) {
        const enum effect effect = covers_grant(&trusted->at[i], value);
        least = effect < least ? effect : least;
    }
    return least;
}

static bool covers_restriction(const struct value *current, const struct value *gone)
{
    if (is_key(gone, "protect") && is_key(current, "hide"))
        return strcmp(current->text, gone->text) == 0;
    if (current->key != gone->key)
        return false;
    if (is_ordered(gone))
        return current->looseness <= gone->looseness;
    if (gone->key != NULL && is_in(gone, SECTION_INSPECT) &&
        (gone->grants || strcmp(current->text, gone->text) != 0))
        return false;
    return (is_in(gone, SECTION_INSPECT) || is_key(gone, "deny")) &&
           pattern_denies_all_of(&current->host, &gone->host);
}

static enum effect judge_gone(const struct loader *loader, const struct version *current,
                              const struct value *value)
{
    if (!value->restricts || (is_key(value, "locked") && strcmp(value->text, "true") != 0))
        return EFFECT_NO_WIDER;
    /* The earlier layers may be as tight without it. */
    if (is_ordered(value) && loader->states[keys_index(value->key)].looseness <= value->looseness)
        return EFFECT_NO_WIDER;
    for (size_t i = 0; i < current->count; i++)
        if (covers_restriction(&current->at[i], value))
            return EFFECT_NO_WIDER;
    return EFFECT_WIDER;
}

/* Judges the values of `one` that `other` lacks. */
static enum effect judge_all(const struct loader *loader, const struct version *one,
                             const struct version *other, bool are_new, struct list *changes)
{
    enum effect worst = EFFECT_NO_WIDER;

    for (size_t i = 0; i < one->count && (changes != NULL || worst != EFFECT_WIDER); i++) {
        const struct value *value = &one->at[i];
        if (has_same(other, value) || (i > 0 && by_line(value - 1, value) == 0))
            continue;

        const enum effect effect =
            are_new ? judge_new(other, value) : judge_gone(loader, other, value);
        worst = effect > worst ? effect : worst;
        if (changes != NULL)
            list_printf(changes, "%c %s%s", are_new ? '+' : '-', value->line,
                        effect == EFFECT_WIDER ? "    (wider)" : "");
    }
    return worst;
}

enum effect effect_compare(const struct loader *loader, const struct policy *trusted,
                           const struct policy *current, struct list *changes)
{
    __attribute__((cleanup(version_free))) struct version before = {.policy = trusted};
    __attribute__((cleanup(version_free))) struct version after = {.policy = current};

    fill(&before);
    fill(&after);
    if (before.failed || after.failed)
        return EFFECT_WIDER;

    const enum effect of_gone = judge_all(loader, &before, &after, false, changes);
    const enum effect of_new = judge_all(loader, &after, &before, true, changes);
    return of_gone > of_new ? of_gone : of_new;
}
