#include "policy/import/import.h"

#include <ctype.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "policy/config/ini.h"
#include "policy/net/pattern.h"

static const char *const key_names[IMPORT_KEYS] = {"allow", "deny",    "write",  "read",
                                                   "hide",  "protect", "sockets"};

void import_leave(struct import *import, const char *where, const char *why)
{
    list_printf(&import->notes, "%s: not carried over: %s", where, why);
}

static bool spell_host(struct slice item, struct buffer *out, struct fault *why)
{
    struct pattern pattern;

    if (!pattern_parse(&pattern, slice_trim(item), why))
        return false;
    pattern_format(&pattern, out);
    return true;
}

static bool spell_path(enum import_key key, struct slice path, struct buffer *out,
                       struct fault *why)
{
    const bool opens = key != IMPORT_HIDE && key != IMPORT_PROTECT;
    bool has_quote[2] = {false, false};

    if (slice_ends(path, "/**"))
        path.length -= opens && !slice_is(path, "/**") ? strlen("/**") : strlen("**");
    for (size_t i = 0; i < path.length; i++) {
        if (iscntrl((uint8_t)path.at[i]))
            return fault_set(why, "the path has a control character");
        if (opens && strchr("*?[", path.at[i]) != NULL)
            return fault_set(why, "%s takes whole paths, not \"%.*s\"", key_names[key],
                             SLICE_ARGS(path));
        has_quote[0] |= path.at[i] == '"';
        has_quote[1] |= path.at[i] == '\'';
        buffer_add(out, path.at[i] == '$' ? slice_of("$$") : (struct slice){path.at + i, 1});
    }
    if (path.length == 0 || (has_quote[0] && has_quote[1]) ||
        (path.at[0] == '~' && path.length > 1 && path.at[1] != '/'))
        return fault_set(why, "\"%.*s\" cannot be written as a path", SLICE_ARGS(path));
    if (key == IMPORT_WRITE &&
        (slice_is(path, ".") || slice_is(path, "./") || slice_is(path, "/tmp")))
        return fault_set(why,
                         "\"%.*s\" is not needed: the workspace and a private /tmp are writable",
                         SLICE_ARGS(path));
    return true;
}

struct import_rule *import_add(struct import *import, enum import_key key, struct slice item,
                               const char *where)
{
    AUTO_BUFFER struct buffer spelled = {0};
    struct fault why;

    if (!(key <= IMPORT_DENY ? spell_host(item, &spelled, &why)
                             : spell_path(key, item, &spelled, &why))) {
        import->lost[key] = true;
        import_leave(import, where, why.text);
        return NULL;
    }

    struct import_rule *grown =
        list_grow(import->rules, import->count, &import->capacity, sizeof(*grown));
    if (grown != NULL)
        import->rules = grown;
    if (grown == NULL || spelled.failed) {
        import->notes.failed = true;
        return NULL;
    }
    grown[import->count] = (struct import_rule){.key = key, .text = buffer_take(&spelled)};
    return &grown[import->count++];
}

/* As in a piece that was copied from the middle of a JSON file. */
static bool starts_member(struct slice line)
{
    struct slice rest = slice_skip(line, 1);
    struct slice name;

    return slice_starts(line, "\"") && slice_cut(&rest, '"', &name) &&
           slice_starts(slice_trim(rest), ":");
}

/* Broken JSON must not pass for a list, in which its denied hosts would be allowed ones. */
static bool is_json(struct slice text)
{
    const char ending = ini_line_ending(text);
    struct slice line;

    while (text.length > 0) {
        (void)slice_cut(&text, ending, &line);
        line = slice_trim(line);
        /* A list may have an IPv6 address in brackets. */
        if (slice_starts(line, "{") || starts_member(line) || slice_starts(line, "/*") ||
            (slice_starts(line, "[") && (!slice_has(line, ':') || slice_has(line, '"'))))
            return true;
    }
    return false;
}

bool import_read(struct import *import, struct slice text, struct fault *fault)
{
    text =
        slice_skip(text, slice_starts(text, INI_BYTE_ORDER_MARK) ? strlen(INI_BYTE_ORDER_MARK) : 0);
    if (slice_has(text, '\0'))
        return fault_set(fault, "1: the file has NUL bytes: save it as UTF-8 text");
    if (!(is_json(text) ? import_read_json : import_read_lines)(import, text, fault) ||
        !import_review(import, fault))
        return false;
    return !import->notes.failed || fault_set(fault, "1: out of memory");
}

static int compare_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void keep_text(void *text)
{
    (void)text;
}

/* The rules that take effect come first, so that a copy of one is not also shown commented out. */
static void format_key(const struct import *import, enum import_key key, struct buffer *out)
{
    const char *explained = NULL;
    void *seen = NULL;

    for (size_t i = 0; i < 2 * import->count; i++) {
        const struct import_rule *rule = &import->rules[i % import->count];
        if (rule->key != key || (rule->why != NULL) != (i >= import->count))
            continue;
        char *const *found = tsearch(rule->text, &seen, compare_text);
        if (found != NULL && *found != rule->text)
            continue;
        if (rule->why != explained)
            buffer_printf(out, "# Not in force, since %s.\n", rule->why);
        explained = rule->why;
        buffer_printf(out, "%s%s = ", rule->why != NULL ? "# " : "", key_names[key]);
        ini_add_item(out, slice_of(rule->text));
        buffer_add_byte(out, '\n');
    }
    tdestroy(seen, keep_text);
}

void import_format(const struct import *import, struct buffer *out)
{
    bool is_used[IMPORT_KEYS] = {false};
    const char *open = NULL;

    for (size_t i = 0; i < import->count; i++)
        is_used[import->rules[i].key] = true;
    for (enum import_key key = 0; key < IMPORT_KEYS; key++) {
        const char *section = key <= IMPORT_DENY ? "network" : "filesystem";
        if (!is_used[key])
            continue;
        if (open == NULL || strcmp(open, section) != 0)
            buffer_printf(out, "%s[%s]\n", open != NULL ? "\n" : "", section);
        open = section;
        if (key == IMPORT_ALLOW)
            buffer_add_text(out,
                            "# With no port these allow 80 and 443. Add :22, or :* for all.\n");
        format_key(import, key, out);
    }
}

void import_free(struct import *import)
{
    for (size_t i = 0; i < import->count; i++)
        free(import->rules[i].text);
    free(import->rules);
    list_free(&import->notes);
}
