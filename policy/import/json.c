/* Reads the settings of Anthropic's sandbox-runtime and of Claude Code. */
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "policy/agents/document.h"
#include "policy/import/import.h"

enum {
    WHERE_SIZE = 256
};

struct setting;

/* Takes one item of a setting's list. */
typedef void item_reader(struct import *import, const struct setting *setting, json_t *item,
                         const char *where);

struct setting {
    const char *path;
    item_reader *read;
    enum import_key key;
};

/* Claude Code consults only Edit rules for a path, so an allowed Write(PATH) grants nothing. */
static const struct tool {
    const char *name;
    const char *prefix; /* of its argument */
    enum import_key allowed, denied;
    bool grants;
} tools[] = {
    {"WebFetch", "(domain:", IMPORT_ALLOW, IMPORT_DENY, true},
    {"Read", "(", IMPORT_READ, IMPORT_HIDE, true},
    {"Edit", "(", IMPORT_WRITE, IMPORT_PROTECT, true},
    {"Write", "(", IMPORT_WRITE, IMPORT_PROTECT, false},
};

static const struct {
    const char *path, *advice;
} advice[] = {
    {"network.allowLocalBinding",
     "servers inside always work, and publish = PORT shows one outside"},
    {"network.allowAllUnixSockets", "name each socket with sockets = PATH"},
    {"network.httpProxyPort", "to go through another proxy, set upstream"},
    {"network.socksProxyPort", "to go through another proxy, set upstream"},
    {"network.allowRead", "to allow some methods only, write an [inspect HOST] section"},
    {"excludedCommands", "nothing runs unconfined unasked; see postern escalate, and pregrant"},
    {"env", "give variables with pass or set, under [environment]"},
};

static void lose(struct import *import, enum import_key key, const char *where, const char *why)
{
    import->lost[key] = true;
    import_leave(import, where, why);
}

static void add_tool_rule(struct import *import, const struct tool *tool, bool denies,
                          struct slice argument, const char *where)
{
    AUTO_BUFFER struct buffer path = {0};

    if (!denies && !tool->grants) {
        import_leave(import, where, "Claude Code ignores Write(PATH), and heeds only Edit(PATH)");
        return;
    }
    /* There //path is absolute, and /path starts at the project. */
    if (slice_starts(argument, "//"))
        argument = slice_skip(argument, 1);
    else if (slice_starts(argument, "/"))
        buffer_add_byte(&path, '.');
    buffer_add(&path, argument);
    import->notes.failed |= path.failed;
    (void)import_add(import, denies ? tool->denied : tool->allowed, buffer_slice(&path), where);
}

/* A rule that makes Claude Code ask counts as a denial, since postern could only grant it. */
static void read_permission(struct import *import, const struct setting *setting, json_t *item,
                            const char *where)
{
    const bool denies = setting->key == IMPORT_DENY;

    if (!json_is_string(item)) {
        import_leave(import, where, "it is not a string");
        return;
    }

    const struct slice rule = slice_trim(slice_of(json_string_value(item)));
    for (const struct tool *tool = tools; tool < tools + COUNT_OF(tools); tool++) {
        struct slice rest = slice_skip(rule, strlen(tool->name));
        if (!slice_starts(rule, tool->name) || (rest.length > 0 && rest.at[0] != '('))
            continue;
        if (slice_starts(rest, tool->prefix) && slice_ends(rest, ")")) {
            rest.length--;
            add_tool_rule(import, tool, denies, slice_skip(rest, strlen(tool->prefix)), where);
            return;
        }
        import->lost[tool->denied] |= denies;
    }
    list_printf(&import->notes, "%s: not carried over: %.*s names no host or path", where,
                SLICE_ARGS(rule));
}

static void read_host(struct import *import, const struct setting *setting, json_t *item,
                      const char *where)
{
    const bool denies = setting->key == IMPORT_DENY || (!setting->path[0] && import->list_denies);
    const enum import_key key = denies ? IMPORT_DENY : IMPORT_ALLOW;

    if (json_is_string(item))
        (void)import_add(import, key, slice_of(json_string_value(item)), where);
    else
        lose(import, key, where, "it is not a string");
}

/* HOST[/PATH], or an object with one or several under "path". The whole host is denied. */
static void read_restriction(struct import *import, const struct setting *setting, json_t *item,
                             const char *where)
{
    json_t *paths = json_is_object(item) ? json_object_get(item, "path") : item;
    const size_t count = json_is_array(paths) ? json_array_size(paths) : 1;

    for (size_t i = 0; i < count; i++) {
        const char *text =
            json_string_value(json_is_array(paths) ? json_array_get(paths, i) : paths);
        if (text == NULL)
            lose(import, setting->key, where, "it names no host");
        else
            (void)import_add(import, setting->key, (struct slice){text, strcspn(text, "/")}, where);
    }
    list_printf(&import->notes,
                "%s: the whole host is denied; to deny less, write an [inspect HOST] section",
                where);
}

/* A string, or an object with a "path", which may be marked as no pattern. */
static void read_path(struct import *import, const struct setting *setting, json_t *item,
                      const char *where)
{
    const char *text =
        json_string_value(json_is_object(item) ? json_object_get(item, "path") : item);
    const bool is_literal = json_is_true(json_object_get(item, "literal"));
    AUTO_BUFFER struct buffer path = {0};

    if (text == NULL) {
        lose(import, setting->key, where, "it names no path");
        return;
    }
    for (text += slice_starts(slice_of(text), "//"); *text != '\0'; text++)
        buffer_printf(&path, is_literal && strchr("*?[", *text) != NULL ? "[%c]" : "%c", *text);
    import->notes.failed |= path.failed;

    struct import_rule *rule = import_add(import, setting->key, buffer_slice(&path), where);
    if (rule != NULL)
        rule->reopens = setting->key == IMPORT_READ;
}

static void read_variable(struct import *import, const struct setting *setting, json_t *item,
                          const char *where)
{
    const char *name = json_string_value(json_object_get(item, "name"));

    (void)setting;
    if (name == NULL)
        import_leave(import, where, "it names no variable");
    else
        list_printf(&import->notes,
                    "%s: %s stays outside unless a pass line or a preset names it; to give a "
                    "stand-in for it, use --secret %s=HOST",
                    where, name, name);
}

/* Claude Code has sandbox-runtime's keys under "sandbox". The first is a bare list. */
static const struct setting settings[] = {
    {"", read_host, IMPORT_ALLOW},
    {"network.allowedDomains", read_host, IMPORT_ALLOW},
    {"network.allowWrite", read_host, IMPORT_ALLOW},
    {"network.deniedDomains", read_host, IMPORT_DENY},
    {"network.deniedResolvedAddresses", read_host, IMPORT_DENY},
    {"network.denyRead", read_restriction, IMPORT_DENY},
    {"network.denyWrite", read_restriction, IMPORT_DENY},
    {"network.askRead", read_restriction, IMPORT_DENY},
    {"network.askWrite", read_restriction, IMPORT_DENY},
    {"network.allowUnixSockets", read_path, IMPORT_SOCKETS},
    {"filesystem.allowWrite", read_path, IMPORT_WRITE},
    {"filesystem.allowRead", read_path, IMPORT_READ},
    {"filesystem.denyRead", read_path, IMPORT_HIDE},
    {"filesystem.denyWrite", read_path, IMPORT_PROTECT},
    {"credentials.files", read_path, IMPORT_HIDE},
    {"credentials.envVars", read_variable, IMPORT_KEYS},
    {"permissions.additionalDirectories", read_path, IMPORT_WRITE},
    {"permissions.allow", read_permission, IMPORT_ALLOW},
    {"permissions.ask", read_permission, IMPORT_DENY},
    {"permissions.deny", read_permission, IMPORT_DENY},
};

/* Values are not quoted here, since some, as under "env", are secrets. */
static void leave_setting(struct import *import, const char *path, const char *where)
{
    const char *why = "postern has no such setting";

    for (size_t i = 0; i < COUNT_OF(advice); i++)
        if (strcmp(path, advice[i].path) == 0)
            why = advice[i].advice;
    import_leave(import, where, why);
}

static void take_setting(struct import *import, const char *where, json_t *value)
{
    const char *path = where + (slice_starts(slice_of(where), "sandbox.") ? strlen("sandbox.") : 0);
    const struct setting *setting = settings;
    char place[WHERE_SIZE + sizeof("[18446744073709551615]")];
    size_t index = 0;
    json_t *item = NULL;

    if (json_is_null(value) || (json_is_array(value) && json_array_size(value) == 0))
        return;
    while (setting < settings + COUNT_OF(settings) && strcmp(path, setting->path) != 0)
        setting++;
    if (setting == settings + COUNT_OF(settings)) {
        leave_setting(import, path, where);
        json_array_foreach(value, index, item)
        {
            if (json_is_string(item))
                list_printf(&import->notes, "%s[%zu]: not carried over: \"%s\"", where, index,
                            json_string_value(item));
        }
        return;
    }
    if (!json_is_array(value))
        setting->read(import, setting, value, where);
    json_array_foreach(value, index, item)
    {
        (void)snprintf(place, sizeof(place), "%s[%zu]", where, index);
        setting->read(import, setting, item, place);
    }
}

static void take_object(struct import *import, const char *prefix, json_t *object,
                        void (*take)(struct import *, const char *, json_t *))
{
    char where[WHERE_SIZE];
    const char *name = NULL;
    json_t *value = NULL;

    json_object_foreach(object, name, value)
    {
        (void)snprintf(where, sizeof(where), "%.100s%s%.100s", prefix, prefix[0] != '\0' ? "." : "",
                       name);
        take(import, where, value);
    }
}

static void take_member(struct import *import, const char *where, json_t *value)
{
    static const char *const groups[] = {"sandbox",     "permissions",        "network",
                                         "filesystem",  "sandbox.network",    "sandbox.filesystem",
                                         "credentials", "sandbox.credentials"};

    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        if (json_is_object(value) && strcmp(where, groups[i]) == 0) {
            take_object(import, where, value, take_member);
            return;
        }
    }
    if (where[0] != '\0' && strcmp(where, "$schema") != 0)
        take_setting(import, where, value);
}

bool import_read_json(struct import *import, struct slice text, struct fault *fault)
{
    json_t *root = document_read_json(text, JSON_REJECT_DUPLICATES, fault);

    if (root == NULL)
        return false;
    if (json_is_array(root))
        take_setting(import, "", root);
    else
        take_object(import, "", root, take_member);
    json_decref(root);
    return true;
}
