#include "policy/agents/document.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "policy/agents/toml.h"
#include "policy/config/ini.h"

static bool is_toml(const char *name)
{
    return slice_ends(slice_of(name), ".toml");
}

bool document_is_named(const char *name)
{
    return is_toml(name) || slice_ends(slice_of(name), ".json") ||
           slice_ends(slice_of(name), ".jsonc");
}

/* The length of the string or comment that `text` starts with, or 1; 0 for an open comment. */
static size_t token_length(struct slice text)
{
    size_t length = 1;

    if (slice_starts(text, "/*")) {
        const char *end = memmem(text.at + 2, text.length - 2, "*/", 2);
        return end != NULL ? (size_t)(end - text.at) + 2 : 0;
    }
    if (slice_starts(text, "//")) {
        while (length < text.length && text.at[length] != '\n' && text.at[length] != '\r')
            length++;
    } else if (text.at[0] == '"') {
        while (length < text.length && text.at[length] != '"')
            length += text.at[length] == '\\' ? 2 : 1;
        length = length < text.length ? length + 1 : text.length;
    }
    return length;
}

/* Turns comments and trailing commas into blanks, so that an error keeps its line number. */
static void blank_comments(struct buffer *json)
{
    char *comma = NULL;
    size_t length = 0;

    for (size_t i = 0; i < json->length; i += length) {
        char *at = json->at + i;
        length = token_length(slice_skip(buffer_slice(json), i));
        if (length == 0)
            return;
        if (at[0] == '/' && length > 1) {
            for (size_t k = 0; k < length; k++)
                at[k] = at[k] == '\n' ? '\n' : ' ';
        } else if (strchr(" \t\r\n", at[0]) == NULL) {
            if (comma != NULL && (at[0] == ']' || at[0] == '}'))
                *comma = ' ';
            comma = at[0] == ',' ? at : NULL;
        }
    }
}

json_t *document_read_json(struct slice text, size_t flags, struct fault *fault)
{
    AUTO_BUFFER struct buffer json = {0};
    json_error_t error;

    buffer_add(&json, text);
    if (json.failed) {
        fault_format(fault, 0, "1: out of memory");
        return NULL;
    }
    blank_comments(&json);

    json_t *root = json_loadb(buffer_text(&json), json.length, flags, &error);
    if (root != NULL)
        return root;
    /* jansson goes on to quote the text, which may be a credential. */
    const char *quote = strstr(error.text, " near ");
    fault_format(fault, 0, "%d: this is not valid JSON: %.*s", error.line,
                 (int)(quote != NULL ? (size_t)(quote - error.text) : strlen(error.text)),
                 error.text);
    return NULL;
}

json_t *document_read(const char *name, struct slice text, struct fault *fault)
{
    size_t blanks = 0;

    if (slice_starts(text, INI_BYTE_ORDER_MARK))
        text = slice_skip(text, strlen(INI_BYTE_ORDER_MARK));
    while (blanks < text.length && slice_has(slice_of(" \t\r\n"), text.at[blanks]))
        blanks++;
    if (is_toml(name) || blanks == text.length)
        return toml_read(text, fault);
    return document_read_json(text, JSON_ALLOW_NUL, fault);
}

void document_write(const char *name, json_t *root, struct buffer *out)
{
    if (is_toml(name)) {
        toml_write(root, out);
        return;
    }

    char *text = json_dumps(root, JSON_INDENT(2));
    if (text != NULL)
        buffer_printf(out, "%s\n", text);
    out->failed |= text == NULL;
    free(text);
}

static const char *next_name(struct slice *member, const char *workspace, char name[NAME_MAX + 1])
{
    struct slice part;

    (void)slice_cut(member, '.', &part);
    (void)slice_copy(part, name, NAME_MAX + 1);
    return slice_is(part, "$WORKSPACE") ? workspace : name;
}

json_t *document_get(json_t *root, struct slice member, const char *workspace)
{
    char scratch[NAME_MAX + 1];

    while (root != NULL && member.length > 0)
        root = json_object_get(root, next_name(&member, workspace, scratch));
    return root;
}

bool document_set(json_t *root, struct slice member, const char *workspace, json_t *value)
{
    char scratch[NAME_MAX + 1];
    const char *name = next_name(&member, workspace, scratch);

    for (; member.length > 0; name = next_name(&member, workspace, scratch)) {
        if (value != NULL && !json_is_object(json_object_get(root, name)) &&
            json_object_set_new(root, name, json_object()) != 0)
            return false;
        root = json_object_get(root, name);
    }
    if (value != NULL)
        return json_object_set_new(root, name, json_deep_copy(value)) == 0;
    (void)json_object_del(root, name);
    return true;
}

bool document_add_items(json_t *list, json_t *items)
{
    for (size_t i = 0; !json_equal(list, items) && i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        size_t at = 0;
        while (at < json_array_size(list) && !json_equal(json_array_get(list, at), item))
            at++;
        if (at == json_array_size(list) && json_array_append_new(list, json_deep_copy(item)) != 0)
            return false;
    }
    return true;
}

/* Takes out of `copy` what `old` had put there and `new` no longer has. */
static void remove_dropped(json_t *copy, json_t *old, json_t *new)
{
    const char *name = NULL;
    json_t *value = NULL;

    json_object_foreach(old, name, value)
    {
        json_t *own = json_object_get(copy, name);
        if (json_object_get(new, name) != NULL)
            continue;
        if (json_is_object(own) && json_is_object(value))
            remove_dropped(own, value, NULL);
        if (!json_is_object(value) || json_object_size(own) == 0)
            (void)json_object_del(copy, name);
    }
}

/* Members keep the order of the original, since some agents let the last matching rule win. */
static bool move_to_end(json_t *object, const char *name)
{
    json_t *value = json_incref(json_object_get(object, name));

    (void)json_object_del(object, name);
    return json_object_set_new_nocheck(object, name, value) == 0;
}

bool document_merge(json_t *copy, json_t *old, json_t *new)
{
    const char *name = NULL;
    json_t *value = NULL;
    bool is_done = true;

    remove_dropped(copy, old, new);
    json_object_foreach(new, name, value)
    {
        json_t *own = json_object_get(copy, name);
        json_t *before = json_object_get(old, name);
        const bool is_group = json_is_object(value) || json_is_array(value);

        if (json_is_object(own) && json_is_object(value))
            is_done &= document_merge(own, before, value);
        else if (own == NULL || !json_equal(before, value) ||
                 (is_group && json_typeof(own) != json_typeof(value)))
            is_done &= json_object_set_new_nocheck(copy, name, json_deep_copy(value)) == 0;
        else if (is_group)
            is_done &= document_add_items(own, value);
        if (old != new)
            is_done &= move_to_end(copy, name);
    }
    return is_done;
}

static bool move_in_string(json_t *string, const char *from, const char *to)
{
    AUTO_BUFFER struct buffer moved = {0};
    const char *rest = json_string_value(string);
    const size_t length = strlen(from);

    for (const char *at = strstr(rest, from); at != NULL; at = strstr(rest, from)) {
        buffer_add(&moved, (struct slice){rest, (size_t)(at - rest)});
        rest = at + length;
        buffer_add_text(&moved, rest[0] == '/' ? to : from);
    }
    if (moved.length == 0)
        return !moved.failed;
    buffer_add_text(&moved, rest);
    return !moved.failed && json_string_set_nocheck(string, moved.at) == 0;
}

bool document_move_paths(json_t *root, const char *from, const char *to)
{
    const char *name = NULL;
    json_t *value = NULL;
    bool is_done = !json_is_string(root) || move_in_string(root, from, to);

    for (size_t i = 0; i < json_array_size(root); i++)
        is_done &= document_move_paths(json_array_get(root, i), from, to);
    json_object_foreach(root, name, value)
    {
        is_done &= document_move_paths(value, from, to);
    }
    return is_done;
}
