#include "policy/agents/toml.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define BARE_KEY "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

struct reader {
    struct slice rest;
    const char *problem; /* the first one */
};

static bool fail(struct reader *reader, const char *problem)
{
    if (reader->problem == NULL)
        reader->problem = problem;
    return false;
}

static bool take(struct reader *reader, const char *text)
{
    if (!slice_starts(reader->rest, text))
        return false;
    reader->rest = slice_skip(reader->rest, strlen(text));
    return true;
}

static struct slice take_span(struct reader *reader, const char *bytes)
{
    struct slice span = {reader->rest.at, 0};

    while (span.length < reader->rest.length && slice_has(slice_of(bytes), span.at[span.length]))
        span.length++;
    reader->rest = slice_skip(reader->rest, span.length);
    return span;
}

/* Passes blanks, line breaks and comments. */
static void skip_lines(struct reader *reader)
{
    struct slice comment;

    for ((void)take_span(reader, " \t\r\n"); take(reader, "#"); (void)take_span(reader, " \t\r\n"))
        (void)slice_cut(&reader->rest, '\n', &comment);
}

static bool read_code_point(struct reader *reader, size_t digit_count, struct buffer *out)
{
    static const unsigned char first_bytes[] = {0x00, 0xc0, 0xe0, 0xf0};
    char digits[sizeof("0010ffff")] = "";

    (void)slice_copy(reader->rest, digits, digit_count + 1);
    const unsigned long point = strtoul(digits, NULL, 16);
    if (strspn(digits, "0123456789abcdefABCDEF") != digit_count || point == 0 || point > 0x10ffff)
        return fail(reader, "an escape names no character");
    reader->rest = slice_skip(reader->rest, digit_count);

    unsigned following = (unsigned)((point >= 0x80) + (point >= 0x800) + (point >= 0x10000));
    buffer_add_byte(out, (char)(first_bytes[following] | point >> (6 * following)));
    while (following-- > 0)
        buffer_add_byte(out, (char)(0x80 | (point >> (6 * following) & 0x3f)));
    return true;
}

static bool read_escape(struct reader *reader, bool has_lines, struct buffer *out)
{
    static const char letters[] = "btnfre\"\\";
    static const char meanings[] = "\b\t\n\f\r\x1b\"\\";

    if (has_lines && slice_has(take_span(reader, " \t\r\n"), '\n'))
        return true;
    if (take(reader, "x"))
        return read_code_point(reader, 2, out);
    if (take(reader, "u"))
        return read_code_point(reader, 4, out);
    if (take(reader, "U"))
        return read_code_point(reader, 8, out);
    for (size_t i = 0; letters[i] != '\0'; i++) {
        if (take(reader, (const char[]){letters[i], '\0'})) {
            buffer_add_byte(out, meanings[i]);
            return true;
        }
    }
    return fail(reader, "a backslash starts no escape");
}

static bool starts_string(const struct reader *reader)
{
    return slice_starts(reader->rest, "\"") || slice_starts(reader->rest, "'");
}

static bool read_string(struct reader *reader, struct buffer *out)
{
    const bool has_escapes = reader->rest.at[0] == '"';
    const char *four = has_escapes ? "\"\"\"\"" : "''''";
    const bool has_lines = slice_starts(reader->rest, four + 1);
    const char *delimiter = has_lines ? four + 1 : four + 3;

    (void)take(reader, delimiter);
    if (has_lines && !take(reader, "\n"))
        (void)take(reader, "\r\n");
    /* Of four quotes in a row, the first is still part of the text. */
    while ((has_lines && slice_starts(reader->rest, four)) || !take(reader, delimiter)) {
        if (reader->rest.length == 0 || reader->rest.at[0] == '\0' ||
            (!has_lines && reader->rest.at[0] == '\n'))
            return fail(reader, "a quote is not closed");
        if (has_escapes && take(reader, "\\")) {
            if (!read_escape(reader, has_lines, out))
                return false;
        } else {
            buffer_add_byte(out, reader->rest.at[0]);
            reader->rest = slice_skip(reader->rest, 1);
        }
    }
    return true;
}

/* Takes over `value`, which may be NULL. Returns it, or NULL. */
static json_t *add_member(struct reader *reader, json_t *table, const char *name, json_t *value)
{
    if (json_object_set_new(table, name, value) == 0)
        return value;
    (void)fail(reader, "the text is not UTF-8");
    return NULL;
}

/* The table of that name, made if need be. For a list of tables, its last. */
static json_t *enter_table(struct reader *reader, json_t *table, const char *name)
{
    json_t *inner = json_object_get(table, name);

    if (inner == NULL)
        return add_member(reader, table, name, json_object());
    if (json_is_array(inner))
        inner = json_array_get(inner, json_array_size(inner) - 1);
    return json_is_object(inner) || fail(reader, "a key is set twice") ? inner : NULL;
}

/* Reads a dotted key. Returns the table that its last part, left in `name`, belongs in. */
static json_t *read_key(struct reader *reader, json_t *table, size_t *depth, struct buffer *name)
{
    while (table != NULL) {
        buffer_truncate(name, 0);
        (void)take_span(reader, " \t");

        const bool is_quoted = starts_string(reader);
        if (!is_quoted)
            buffer_add(name, take_span(reader, BARE_KEY));
        if (!(is_quoted ? read_string(reader, name)
                        : name->length > 0 || fail(reader, "a key is missing")) ||
            (name->failed && !fail(reader, "out of memory")) ||
            (++*depth > TOML_DEPTH_MAX && !fail(reader, "it is nested too deeply")))
            return NULL;
        (void)take_span(reader, " \t");
        if (!take(reader, "."))
            break;
        table = enter_table(reader, table, buffer_text(name));
    }
    return table;
}

static json_t *read_value(struct reader *reader, size_t depth);

static bool read_pair(struct reader *reader, json_t *table, size_t depth)
{
    AUTO_BUFFER struct buffer name = {0};

    table = read_key(reader, table, &depth, &name);
    if (table == NULL || !take(reader, "="))
        return fail(reader, "= is missing after a key");
    if (json_object_get(table, buffer_text(&name)) != NULL)
        return fail(reader, "a key is set twice");
    (void)take_span(reader, " \t");
    return add_member(reader, table, buffer_text(&name), read_value(reader, depth)) != NULL;
}

/* Fills an array or an inline table, and takes it over. */
static json_t *read_group(struct reader *reader, json_t *group, const char *end, size_t depth)
{
    bool is_good = depth < TOML_DEPTH_MAX || fail(reader, "it is nested too deeply");

    for (skip_lines(reader); is_good && !take(reader, end); skip_lines(reader)) {
        is_good = json_is_array(group)
                      ? json_array_append_new(group, read_value(reader, depth + 1)) == 0
                      : read_pair(reader, group, depth);
        if (is_good)
            skip_lines(reader);
        is_good = is_good && (take(reader, ",") || slice_starts(reader->rest, end));
    }
    if (is_good)
        return group;
    (void)fail(reader, "a bracket is not closed, or a comma is missing");
    json_decref(group);
    return NULL;
}

static json_t *read_value(struct reader *reader, size_t depth)
{
    AUTO_BUFFER struct buffer text = {0};

    if (take(reader, "["))
        return read_group(reader, json_array(), "]", depth);
    if (take(reader, "{"))
        return read_group(reader, json_object(), "}", depth);
    if (starts_string(reader))
        return read_string(reader, &text) && !text.failed ? json_string(buffer_text(&text)) : NULL;

    /* A date may have a blank before its time. */
    const struct slice word = slice_trim(take_span(reader, BARE_KEY "+.: "));
    if (slice_is(word, "true") || slice_is(word, "false"))
        return json_boolean(word.at[0] == 't');
    if (word.length == 0 || !(slice_has(slice_of("0123456789+-"), word.at[0]) ||
                              slice_is(word, "inf") || slice_is(word, "nan"))) {
        (void)fail(reader, "a value is missing, or has no quotes");
        return NULL;
    }
    buffer_add_byte(&text, '\0');
    buffer_add(&text, word);
    return text.failed ? NULL : json_stringn(text.at, text.length);
}

/* Reads what follows the first bracket of a heading, and returns the table that it opens. */
static json_t *read_heading(struct reader *reader, json_t *root, size_t *depth)
{
    AUTO_BUFFER struct buffer name = {0};
    const bool is_list = take(reader, "[");

    *depth = 0;
    json_t *parent = read_key(reader, root, depth, &name);
    if (parent == NULL || !take(reader, is_list ? "]]" : "]")) {
        (void)fail(reader, "a heading is not closed");
        return NULL;
    }
    if (is_list) {
        json_t *list = json_object_get(parent, buffer_text(&name));
        if (list == NULL)
            list = add_member(reader, parent, buffer_text(&name), json_array());
        if (json_array_append_new(list, json_object()) != 0 && !fail(reader, "a key is set twice"))
            return NULL;
    }
    return enter_table(reader, parent, buffer_text(&name));
}

static bool ends_line(struct reader *reader)
{
    (void)take_span(reader, " \t\r");
    return reader->rest.length == 0 || reader->rest.at[0] == '\n' || reader->rest.at[0] == '#' ||
           fail(reader, "something follows the value");
}

json_t *toml_read(struct slice text, struct fault *fault)
{
    struct reader reader = {.rest = text};
    json_t *root = json_object();
    json_t *table = root;
    size_t depth = 0;
    size_t line = 1;

    for (skip_lines(&reader); table != NULL && reader.rest.length > 0; skip_lines(&reader)) {
        if (take(&reader, "["))
            table = read_heading(&reader, root, &depth);
        else if (!read_pair(&reader, table, depth))
            table = NULL;
        if (table == NULL || !ends_line(&reader))
            break;
    }
    if (table != NULL && reader.problem == NULL)
        return root;
    for (size_t i = 0; i < text.length - reader.rest.length; i++)
        line += text.at[i] == '\n';
    fault_format(fault, 0, "%zu: this is not valid TOML: %s", line,
                 reader.problem != NULL ? reader.problem : "out of memory");
    json_decref(root);
    return NULL;
}

static void write_string(const char *text, struct buffer *out)
{
    buffer_add_byte(out, '"');
    for (; *text != '\0'; text++) {
        if (*text == '"' || *text == '\\')
            buffer_printf(out, "\\%c", *text);
        else if ((unsigned char)*text < ' ' || *text == '\x7f')
            buffer_printf(out, "\\u%04x", (unsigned)*text);
        else
            buffer_add_byte(out, *text);
    }
    buffer_add_byte(out, '"');
}

static void write_key(const char *name, struct buffer *out)
{
    if (name[0] != '\0' && name[strspn(name, BARE_KEY)] == '\0')
        buffer_add_text(out, name);
    else
        write_string(name, out);
}

static void write_value(json_t *value, struct buffer *out);

static void write_pair(const char *name, json_t *value, struct buffer *out)
{
    write_key(name, out);
    buffer_add_text(out, " = ");
    write_value(value, out);
}

static void write_group(json_t *group, struct buffer *out)
{
    const char *separator = "";
    const char *name = NULL;
    json_t *item = NULL;

    buffer_add_byte(out, json_is_array(group) ? '[' : '{');
    for (size_t i = 0; i < json_array_size(group); i++, separator = ", ") {
        buffer_add_text(out, separator);
        write_value(json_array_get(group, i), out);
    }
    json_object_foreach(group, name, item)
    {
        buffer_add_text(out, separator);
        write_pair(name, item, out);
        separator = ", ";
    }
    buffer_add_byte(out, json_is_array(group) ? ']' : '}');
}

static void write_value(json_t *value, struct buffer *out)
{
    const char *text = json_string_value(value);

    if (json_is_array(value) || json_is_object(value))
        write_group(value, out);
    else if (text != NULL && text[0] == '\0' && json_string_length(value) > 0)
        buffer_add_text(out, text + 1);
    else if (text != NULL)
        write_string(text, out);
    else if (json_is_integer(value))
        buffer_printf(out, "%lld", (long long)json_integer_value(value));
    else if (json_is_real(value))
        buffer_printf(out, "%.17e", json_real_value(value));
    else
        buffer_add_text(out, json_is_true(value) ? "true" : "false");
}

static void write_table(json_t *table, struct buffer *heading, struct buffer *out)
{
    const size_t length = heading->length;
    const char *name = NULL;
    json_t *value = NULL;

    json_object_foreach(table, name, value)
    {
        if (json_is_object(value) || json_is_null(value))
            continue;
        write_pair(name, value, out);
        buffer_add_byte(out, '\n');
    }
    json_object_foreach(table, name, value)
    {
        if (!json_is_object(value))
            continue;
        buffer_add_text(heading, length > 0 ? "." : "");
        write_key(name, heading);
        buffer_printf(out, "\n[%s]\n", buffer_text(heading));
        write_table(value, heading, out);
        buffer_truncate(heading, length);
    }
}

void toml_write(json_t *table, struct buffer *out)
{
    AUTO_BUFFER struct buffer heading = {0};

    write_table(table, &heading, out);
    out->failed |= heading.failed;
}
