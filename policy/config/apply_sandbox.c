/* The keys that shape a sandbox: its mode, files, variables, limits and ways out. */
#include <errno.h>
#include <string.h>

#include "policy/base/path.h"
#include "policy/config/apply.h"
#include "policy/config/floors.h"
#include "policy/config/ini.h"
#include "policy/config/places.h"
#include "policy/config/value.h"

enum {
    MEMORY_LEAST = 1 << 20
};

static bool add_item(struct loader *loader, struct slice text)
{
    return policy_add_item(loader->policy, loader_field(loader), text, loader->at.origin) ||
           fault_memory(loader->fault);
}

static bool choose(struct loader *loader, struct slice value, const char *const *choices,
                   size_t *index)
{
    if (!value_choice(value, choices, index, loader->fault))
        return false;
    loader->shows = choices[*index];
    return true;
}

bool apply_mode(struct loader *loader, struct slice value)
{
    static const char *const modes[] = {"strict", "workspace", "network", NULL};
    struct policy *policy = loader->policy;
    size_t mode = 0;

    if (!choose(loader, value, modes, &mode))
        return false;
    if (!floors_admit_rank(loader, mode, SCOPE_NEVER))
        return true;
    policy->sandbox.left_network_mode =
        loader->at.origin.layer == LAYER_WORKSPACE &&
        (policy->sandbox.mode == MODE_NETWORK || policy->sandbox.left_network_mode);
    policy->sandbox.mode = (enum mode)mode;
    return true;
}

bool apply_isolation(struct loader *loader, struct slice value)
{
    static const char *const isolations[] = {"auto", "namespaces", "fallback", "token", NULL};
    static const int looseness[] = {[ISOLATION_NAMESPACES] = 0,
                                    [ISOLATION_AUTO] = 1,
                                    [ISOLATION_FALLBACK] = 2,
                                    [ISOLATION_TOKEN] = 3};
    enum isolation *field = &loader->policy->sandbox.isolation;
    size_t isolation = 0;

    if (!choose(loader, value, isolations, &isolation))
        return false;
    if (isolation == ISOLATION_TOKEN && !floors_admit_token(loader))
        return true;
    if (looseness[isolation] <= looseness[*field] || !floors_leave_out(loader))
        *field = (enum isolation)isolation;
    return true;
}

bool apply_git(struct loader *loader, struct slice value)
{
    static const char *const choices[] = {"read-only", "writable", NULL};
    size_t writable = 0;

    if (!choose(loader, value, choices, &writable))
        return false;
    if (floors_admit_rank(loader, writable, SCOPE_TRUSTED))
        loader->policy->filesystem.git_writable = writable != 0;
    return true;
}

bool apply_changes(struct loader *loader, struct slice value)
{
    static const char *const choices[] = {"draft", "undoable", "direct", NULL};
    size_t looseness = 0;

    if (!choose(loader, value, choices, &looseness))
        return false;
    if (floors_admit_rank(loader, looseness, SCOPE_NEVER))
        loader->policy->filesystem.changes = (enum change_handling)(CHANGES_DRAFT - looseness);
    return true;
}

bool apply_system(struct loader *loader, struct slice value)
{
    static const char *const choices[] = {"minimal", "all", NULL};
    size_t all = 0;

    if (!choose(loader, value, choices, &all))
        return false;
    if (floors_admit_rank(loader, all, SCOPE_NEVER))
        loader->policy->filesystem.minimal_system = all == 0;
    return true;
}

bool apply_read_only(struct loader *loader, struct slice value)
{
    struct policy *policy = loader->policy;
    bool on = false;

    if (!value_boolean(value, &on, loader->fault))
        return false;
    if (floors_admit_rank(loader, !on, SCOPE_NEVER)) {
        /* A later layer that repeats the system file's line does not weaken it. */
        if (!policy->filesystem.read_only ||
            policy->filesystem.read_only_origin.layer != LAYER_SYSTEM)
            policy->filesystem.read_only_origin = loader->at.origin;
        policy->filesystem.read_only = on;
    }
    loader->shows = on ? "true" : "false";
    return true;
}

bool apply_command_heading(struct loader *loader, struct slice value)
{
    struct policy *policy = loader->policy;

    if (loader->at.origin.layer == LAYER_FLAGS)
        return fault_set(loader->fault, "a [command] section counts only in a file");
    if (!policy_is_program_name(value))
        return fault_set(loader->fault,
                         "write one program's name, with no folder or argument: [command claude]");
    if (!list_has(&policy->internal->commands, loader->at.argument))
        list_add(&policy->internal->commands, value);
    if (policy->places.program == NULL || !slice_is(value, policy->places.program))
        return true;
    if (policy->program_is_untrusted && loader->old != NULL && !loader->at.has_command &&
        !list_has(policy_commands(loader->old), policy->places.program))
        list_printf(&policy->warnings, "what [command %s] grants applies from the next launch",
                    policy->places.program);
    loader->at.has_command = true;
    return true;
}

bool policy_is_program_name(struct slice name)
{
    return value_is_name(name, "-_.+@");
}

bool apply_name(struct loader *loader, struct slice value)
{
    struct slice name;

    if (slice_has(value, '/') || slice_has(value, ' '))
        return fault_set(loader->fault,
                         "%s takes names alone, with no folder or argument: \"%.*s\"",
                         loader->at.key->name, SLICE_ARGS(value));
    /* A comma is left only where quotes stood round several names. */
    while (value.length > 0) {
        (void)slice_cut(&value, ',', &name);
        if (name.length > 0 && !add_item(loader, name))
            return false;
    }
    return true;
}

/* A folder as the start of a path. In a pattern, the folder's own name must match only itself. */
static const char *start_of(struct loader *loader, const char *folder, bool is_pattern)
{
    AUTO_BUFFER struct buffer escaped = {0};

    if (!is_pattern)
        return folder;
    for (; *folder != '\0'; folder++)
        if (*folder == '[') /* not with a backslash, which on Windows would end the name */
            buffer_add_text(&escaped, "[[]");
        else
            buffer_printf(&escaped, strchr("*?\\", *folder) != NULL ? "\\%c" : "%c", *folder);
    loader->policy->internal->strings.failed |= escaped.failed;
    return policy_keep(loader->policy, buffer_slice(&escaped));
}

/*
 * A read or write path whose variable is not set is skipped. For hide and protect that is an error,
 * since skipping would leave files unguarded.
 */
static bool apply_path(struct loader *loader, struct slice value, bool opens)
{
    AUTO_BUFFER struct buffer path = {0};
    const struct places *places = &loader->policy->places;
    const struct slice after_home = slice_skip(value, slice_starts(value, "$HOME/"));

    /* Messages quote paths, so an untrusted file could read the caller's variables in them. */
    if (slice_has(after_home, '$') && !floors_admit(loader, SCOPE_TRUSTED))
        return true;
    const bool is_pattern = !opens && path_has_wildcards(policy_keep(loader->policy, value));
    if (!value_expand(value, start_of(loader, places->home, is_pattern), &path, loader->fault))
        return opens && errno == ENOENT && loader_skip(loader, "%s", loader->fault->text);
    /* With a slash in it, a pattern starts at the workspace that it was written for. */
    const char *slash = strchr(buffer_text(&path), '/');
    const bool is_anchored = slash != NULL && slash[strspn(slash, "/")] != '\0';
    /* The scan of the workspace would never meet what lies outside it. */
    const bool leads_out = is_pattern && slice_starts(buffer_slice(&path), "../");
    const char *root = loader->other_root != NULL ? loader->other_root : places->workspace;
    if (root != NULL && (leads_out || (loader->other_root != NULL && is_anchored)) &&
        !places_make_absolute(&path, start_of(loader, root, is_pattern), loader->fault))
        return false;
    if (path_is_absolute(buffer_text(&path)))
        value_tidy_path(&path);
    return add_item(loader, buffer_slice(&path));
}

bool apply_opened_path(struct loader *loader, struct slice value)
{
    return apply_path(loader, value, true);
}

/* Whether a blank or a comma stands where one path seems to end and the next to start. */
static bool looks_like_list(struct slice value)
{
    for (size_t i = 1; i + 1 < value.length; i++)
        if ((value.at[i] == ' ' || value.at[i] == ',') &&
            (strchr("/,", value.at[i - 1]) != NULL || strchr("*.~$/", value.at[i + 1]) != NULL))
            return true;
    return false;
}

bool apply_guarded_path(struct loader *loader, struct slice value)
{
    /* A quoted list is read as one path, which would silently guard nothing. */
    if (looks_like_list(value))
        list_printf(&loader->policy->warnings,
                    "%s: \"%.*s\" is read as one path: for several, remove the quotes; for one, "
                    "write ? for each blank and comma",
                    loader_where(loader, &loader->at.origin), SLICE_ARGS(value));
    return apply_path(loader, value, false);
}

static bool add_state(struct loader *loader, struct slice name, struct slice variable)
{
    struct policy *policy = loader->policy;
    struct state_folder *states = policy->filesystem.states;
    size_t i = 0;

    while (i < policy->filesystem.state_count && !slice_is(variable, states[i].variable))
        i++;
    if (i == policy->filesystem.state_count) {
        states = policy_grow_array(states, i, sizeof(*states));
        if (states == NULL)
            return fault_memory(loader->fault);
        policy->filesystem.states = states;
        policy->filesystem.state_count++;
    }
    states[i] = (struct state_folder){policy_keep(policy, name), policy_keep(policy, variable),
                                      loader->at.origin};
    return true;
}

bool apply_state(struct loader *loader, struct slice value)
{
    AUTO_BUFFER struct buffer scratch = {0};
    struct slice name;
    struct slice variable;

    if (!ini_unquote(&value, &scratch))
        return fault_set(loader->fault, "a quote is not closed");
    while (ini_next_item(&value, true, &name)) {
        if (!value_is_name(name, "-_.") || !ini_next_item(&value, true, &variable) ||
            !value_is_variable_name(variable))
            return fault_set(loader->fault, "state takes a folder's name and a variable, such as: "
                                            "claude CLAUDE_CONFIG_DIR");
        if (!add_state(loader, name, variable))
            return false;
    }
    return true;
}

bool apply_pass(struct loader *loader, struct slice value)
{
    struct slice rest = value;
    struct slice name;

    if (slice_cut(&rest, '=', &name))
        return fault_set(loader->fault, "pass takes names alone: give %.*s a value with set",
                         SLICE_ARGS(name));
    if (!value_is_name(value, "_*"))
        return fault_set(
            loader->fault,
            "\"%.*s\" is not a variable's name: write NAME or PREFIX_*, in at most %d bytes",
            SLICE_ARGS(value), VALUE_NAME_MAX);
    return add_item(loader, value);
}

/* Appends NAME=VALUE without what is, by its place or by its name, a password. */
static void add_masked(struct slice name, struct slice value, struct buffer *out)
{
    static const char *const telling[] = {"pass", "secret", "token", "key", "credential", "auth"};
    const char *scheme_end = memmem(value.at, value.length, "://", 3);
    const char *at_sign = memrchr(value.at, '@', value.length);
    bool tells = false;

    buffer_printf(out, "%.*s=", SLICE_ARGS(name));
    for (size_t i = 0; i < COUNT_OF(telling); i++)
        tells |= strcasestr(buffer_text(out), telling[i]) != NULL;
    if (tells)
        buffer_add_text(out, "***");
    else if (scheme_end != NULL && at_sign != NULL && at_sign > scheme_end)
        buffer_printf(out, "%.*s://***%.*s", (int)(scheme_end - value.at), value.at,
                      SLICE_ARGS(slice_skip(value, (size_t)(at_sign - value.at))));
    else
        buffer_add(out, value);
}

bool apply_set(struct loader *loader, struct slice value)
{
    AUTO_BUFFER struct buffer masked = {0};
    struct slice rest = value;
    struct slice name;

    if (!slice_cut(&rest, '=', &name) || !value_is_variable_name(name))
        return fault_set(loader->fault, "set takes NAME=VALUE, with no space round the = and with "
                                        "quotes round a value that has spaces or commas");
    /* What a workspace sets is shown whole, since the user is asked to trust it. */
    if (loader->explains && loader->at.origin.layer != LAYER_WORKSPACE) {
        add_masked(name, rest, &masked);
        loader->shows = policy_keep(loader->policy, buffer_slice(&masked));
    }
    return add_item(loader, value);
}

bool apply_pregrant(struct loader *loader, struct slice value)
{
    AUTO_LIST struct list words = {0};
    const char *line = policy_keep(loader->policy, value);

    if (loader->at.origin.layer == LAYER_FLAGS)
        return fault_set(loader->fault, "a pregrant counts only in a file: put it in %s",
                         loader->policy->places.user_file_shown);
    if (!policy_split_words(line, &words) || words.count == 0 || words.at[0][0] == '\0' ||
        strchr(words.at[0], '*') != NULL)
        return fault_set(loader->fault, "a pregrant starts with the name of one program");
    return add_item(loader, value);
}

static bool apply_limit(struct loader *loader, struct slice value,
                        bool (*parse)(struct slice, uint64_t *, struct fault *))
{
    struct limit_value *limit = loader_field(loader);
    uint64_t amount = 0;

    if (!slice_is_nocase(value, "none") && !slice_is_nocase(value, "unlimited") &&
        !parse(value, &amount, loader->fault))
        return fault_set(loader->fault, "%s, or none", loader->fault->text);
    if (limit == &loader->policy->limits[LIMIT_MEMORY] && amount > 0 && amount < MEMORY_LEAST)
        return fault_set(loader->fault, "no program starts in %.*s: give a unit, as in 512M",
                         SLICE_ARGS(value));
    if (floors_admit_rank(loader, amount > 0 ? amount : UINT64_MAX, SCOPE_NEVER))
        *limit = (struct limit_value){amount, loader->at.key->name,
                                      policy_keep(loader->policy, value), loader->at.origin};
    return true;
}

static bool parse_count(struct slice text, uint64_t *count, struct fault *fault)
{
    return value_count(text, 1, INT32_MAX, count, fault);
}

bool apply_time_limit(struct loader *loader, struct slice value)
{
    return apply_limit(loader, value, value_duration);
}

bool apply_size_limit(struct loader *loader, struct slice value)
{
    return apply_limit(loader, value, value_size);
}

bool apply_count_limit(struct loader *loader, struct slice value)
{
    return apply_limit(loader, value, parse_count);
}
