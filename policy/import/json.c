/* Reads the settings of Anthropic's sandbox-runtime and of Claude Code. */
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "policy/import/import.h"

enum {
    WHERE_SIZE = 256
};

/* Claude Code has sandbox-runtime's keys under "sandbox". */
static const struct {
    const char *path;
    enum import_key key;
} lists[] = {
    {"network.allowedDomains", IMPORT_ALLOW},
    {"network.deniedDomains", IMPORT_DENY},
    {"network.allowUnixSockets", IMPORT_SOCKETS},
    {"filesystem.allowWrite", IMPORT_WRITE},
    {"filesystem.allowRead", IMPORT_READ},
    {"filesystem.denyRead", IMPORT_HIDE},
    {"filesystem.denyWrite", IMPORT_PROTECT},
    {"permissions.additionalDirectories", IMPORT_WRITE},
};

static const struct {
    const char *prefix;
    enum import_key allowed, denied;
} tools[] = {
    {"WebFetch(domain:", IMPORT_ALLOW, IMPORT_DENY},
    {"Read(", IMPORT_READ, IMPORT_HIDE},
    {"Edit(", IMPORT_WRITE, IMPORT_PROTECT},
    {"Write(", IMPORT_WRITE, IMPORT_PROTECT},
};

static const struct {
    const char *path, *advice;
} advice[] = {
    {"network.allowLocalBinding",
     "servers inside always work, and publish = PORT shows one outside"},
    {"network.allowAllUnixSockets", "name each socket with sockets = PATH"},
    {"network.httpProxyPort", "to go through another proxy, set upstream"},
    {"network.socksProxyPort", "an upstream must speak HTTP"},
    {"excludedCommands", "nothing runs unconfined unasked; see postern escalate, and pregrant"},
    {"env", "give variables with pass or set, under [environment]"},
};

static void add_permission(struct import *import, bool denies, struct slice rule, const char *where)
{
    AUTO_BUFFER struct buffer path = {0};

    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (!slice_starts(rule, tools[i].prefix) || !slice_ends(rule, ")"))
            continue;
        rule = slice_skip((struct slice){rule.at, rule.length - 1}, strlen(tools[i].prefix));
        /* There //path is absolute, and /path starts at the project. */
        if (slice_starts(rule, "//"))
            rule = slice_skip(rule, 1);
        else if (slice_starts(rule, "/"))
            buffer_add_byte(&path, '.');
        buffer_add(&path, rule);
        import_add(import, denies ? tools[i].denied : tools[i].allowed, buffer_slice(&path), where);
        return;
    }
    list_printf(&import->notes, "%s: not carried over: %.*s names no host or path", where,
                SLICE_ARGS(rule));
}

static void take_string(struct import *import, const char *path, const char *text,
                        const char *where)
{
    const bool denies = strcmp(path, "permissions.deny") == 0;
    struct slice item = slice_of(text);

    if (denies || strcmp(path, "permissions.allow") == 0) {
        add_permission(import, denies, slice_trim(item), where);
        return;
    }
    if (path[0] == '\0') {
        import_add(import, import->list_denies ? IMPORT_DENY : IMPORT_ALLOW, item, where);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (strcmp(path, lists[i].path) == 0) {
            import_add(import, lists[i].key, slice_skip(item, slice_starts(item, "//")), where);
            return;
        }
    }
    list_printf(&import->notes, "%s: not carried over: \"%s\"", where, text);
}

/* Values are not quoted here, since some, as under "env", are secrets. */
static void leave_setting(struct import *import, const char *path, const char *where)
{
    const char *why = "postern has no such setting";

    for (size_t i = 0; i < COUNT_OF(advice); i++)
        if (strcmp(path, advice[i].path) == 0)
            why = advice[i].advice;
    import_leave(import, where, why);
}

static bool is_list(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (strcmp(path, lists[i].path) == 0)
            return true;
    return path[0] == '\0' || strcmp(path, "permissions.allow") == 0 ||
           strcmp(path, "permissions.deny") == 0;
}

static void take_setting(struct import *import, const char *where, json_t *value)
{
    const char *path = where + (slice_starts(slice_of(where), "sandbox.") ? strlen("sandbox.") : 0);
    char place[WHERE_SIZE + sizeof("[18446744073709551615]")];
    size_t index = 0;
    json_t *item = NULL;

    if (json_is_null(value) || (json_is_array(value) && json_array_size(value) == 0))
        return;
    if (!is_list(path) || !(json_is_array(value) || json_is_string(value)))
        leave_setting(import, path, where);
    if (is_list(path) && json_is_string(value))
        take_string(import, path, json_string_value(value), where);
    json_array_foreach(value, index, item)
    {
        (void)snprintf(place, sizeof(place), "%s[%zu]", where, index);
        if (json_is_string(item))
            take_string(import, path, json_string_value(item), place);
        else if (is_list(path))
            import_leave(import, place, "it is not a string");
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
    static const char *const groups[] = {"sandbox",    "permissions",     "network",
                                         "filesystem", "sandbox.network", "sandbox.filesystem"};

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
    json_error_t error;
    json_t *root = json_loadb(text.at, text.length, JSON_REJECT_DUPLICATES, &error);

    if (root == NULL)
        return fault_set(fault,
                         "%d: this is not strict JSON, which has no comments, trailing "
                         "commas or repeated keys: %s",
                         error.line, error.text);
    if (json_is_array(root))
        take_setting(import, "", root);
    else
        take_object(import, "", root, take_member);
    json_decref(root);
    return true;
}
