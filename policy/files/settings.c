#include "policy/files/settings.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

#include "policy/base/list.h"

enum {
    KEY_SIZE = 256
};

/* Goes through a file one heading or setting at a time. */
struct reader {
    enum settings_syntax syntax;
    struct slice rest;
    bool is_heading;
    char section[KEY_SIZE]; /* in plain spelling, like `key`; empty before the first heading */
    char key[KEY_SIZE];
    struct buffer text; /* of the heading or setting: its lines, without comments */
    size_t depth;       /* of the brackets that are open in a TOML value */
    const char *quote;  /* that ends the string which is open, or NULL */
};

#define AUTO_READER __attribute__((cleanup(reader_free)))

static void reader_free(struct reader *reader)
{
    buffer_free(&reader->text);
}

static struct reader reader_of(const struct settings_file *file, struct slice text)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";

    /* The tools stop at a NUL or refuse the file, and nothing may hide behind one. */
    text.length = text.length > 0 ? strnlen(text.at, text.length) : 0;
    return (struct reader){
        .syntax = file->syntax,
        .rest = slice_skip(text, slice_starts(text, byte_order_mark) ? strlen(byte_order_mark) : 0),
    };
}

/* Appends in lower case, without the characters in `ignored`. What does not fit is cut off. */
static void add_plain(char out[KEY_SIZE], struct slice text, const char *ignored)
{
    size_t length = strlen(out);

    for (size_t i = 0; i < text.length && length < KEY_SIZE - 1; i++)
        if (strchr(ignored, text.at[i]) == NULL)
            out[length++] = (char)tolower((uint8_t)text.at[i]);
    out[length] = '\0';
}

static bool is_listed(const char *keys, const char *key, const char *ignored)
{
    struct slice rest = slice_of(keys);
    struct slice word;

    while (rest.length > 0) {
        char pattern[KEY_SIZE] = "";
        (void)slice_cut(&rest, ' ', &word);
        add_plain(pattern, word, ignored);
        if (fnmatch(pattern, key, 0) == 0)
            return true;
    }
    return false;
}

static struct slice peek_line(struct slice text)
{
    struct slice line = {text.at, 0};

    while (line.length < text.length && text.at[line.length] != '\n' &&
           text.at[line.length] != '\r')
        line.length++;
    return line;
}

static void skip_line(struct reader *reader)
{
    reader->rest = slice_skip(reader->rest, peek_line(reader->rest).length);
    reader->rest = slice_skip(reader->rest, slice_starts(reader->rest, "\r\n") ? 2 : 1);
}

static bool is_blank(struct slice line)
{
    line = slice_trim(line);
    return line.length == 0 || line.at[0] == '#' || line.at[0] == ';' || slice_is(line, "---");
}

/* Follows strings and brackets over the token that `text` starts with, and returns its length. */
static size_t follow_token(struct reader *reader, struct slice text)
{
    static const char *const quotes[] = {"\"\"\"", "'''", "\"", "'"};
    const char *open = reader->quote;

    if (open != NULL) {
        if (!slice_starts(text, open))
            return text.at[0] == '\\' && open[0] == '"' ? 2 : 1;
        reader->quote = NULL;
        return strlen(open);
    }
    for (size_t i = 0; i < COUNT_OF(quotes); i++) {
        if (slice_starts(text, quotes[i])) {
            reader->quote = quotes[i];
            return strlen(quotes[i]);
        }
    }
    if (text.at[0] == '[' || text.at[0] == '{')
        reader->depth++;
    else if ((text.at[0] == ']' || text.at[0] == '}') && reader->depth > 0)
        reader->depth--;
    return 1;
}

static void take_line(struct reader *reader)
{
    struct slice line = peek_line(reader->rest);

    for (size_t i = 0; i < line.length; i += follow_token(reader, slice_skip(line, i))) {
        const bool starts_word = i == 0 || line.at[i - 1] == ' ' || line.at[i - 1] == '\t';
        const bool is_comment =
            reader->syntax == SYNTAX_LINES
                ? line.at[i] == '#' || line.at[i] == ';'
                : line.at[i] == '#' && (starts_word || reader->syntax == SYNTAX_TOML);
        if (is_comment && reader->quote == NULL) {
            line.length = i;
            break;
        }
    }
    /* Only TOML's triple quotes and brackets go on past the end of a line. */
    if (reader->syntax != SYNTAX_TOML || (reader->quote != NULL && strlen(reader->quote) == 1))
        reader->quote = NULL;
    buffer_add(&reader->text, line);
    buffer_add_byte(&reader->text, '\n');
    skip_line(reader);
}

static size_t indent_of(struct slice line)
{
    return line.length == 0 ? 0 : (size_t)(slice_trim(line).at - line.at);
}

/* Whether the next line belongs to the setting whose first line has that indent. */
static bool goes_on(struct reader *reader, size_t indent)
{
    if (reader->syntax == SYNTAX_TOML)
        return reader->rest.length > 0 && (reader->depth > 0 || reader->quote != NULL);
    if (reader->syntax == SYNTAX_LINES)
        return false;
    while (reader->rest.length > 0 && is_blank(peek_line(reader->rest)))
        skip_line(reader);

    const struct slice line = peek_line(reader->rest);
    return indent_of(line) > indent ||
           (reader->syntax == SYNTAX_YAML && (slice_starts(line, "- ") || slice_starts(line, "]")));
}

/* A colon ends a key only before a blank, except for pip: npm has "@scope:registry". */
static struct slice key_of(enum settings_syntax syntax, struct slice line)
{
    struct slice key = {line.at, 0};

    for (; key.length < line.length; key.length++) {
        const char byte = line.at[key.length];
        if (byte == '=' || (byte == ':' && syntax == SYNTAX_INI) ||
            ((byte == ' ' || byte == '\t') && syntax != SYNTAX_TOML))
            break;
    }
    key.length -= slice_ends(key, ":");
    return key;
}

static bool reader_next(struct reader *reader)
{
    static const char ignored[] = "-_\"'[] \t\n";

    while (reader->rest.length > 0 && is_blank(peek_line(reader->rest)))
        skip_line(reader);
    if (reader->rest.length == 0)
        return false;

    const struct slice line = peek_line(reader->rest);
    buffer_truncate(&reader->text, 0);
    reader->key[0] = '\0';
    reader->depth = 0;
    reader->is_heading = reader->syntax != SYNTAX_YAML && slice_starts(slice_trim(line), "[");
    take_line(reader);
    if (reader->is_heading) {
        reader->section[0] = '\0';
        add_plain(reader->section, buffer_slice(&reader->text), ignored);
        return true;
    }
    add_plain(reader->key, key_of(reader->syntax, slice_trim(line)), ignored);
    while (goes_on(reader, indent_of(line)))
        take_line(reader);
    return true;
}

/* SECTION.KEY, which TOML also allows as one dotted key. */
static const char *full_key(const struct reader *reader, char out[KEY_SIZE])
{
    out[0] = '\0';
    add_plain(out, slice_of(reader->section), "");
    add_plain(out, slice_of(out[0] != '\0' ? "." : ""), "");
    add_plain(out, slice_of(reader->key), "");
    return out;
}

/* A listed key can still hold one: in a URL, or in the arguments of one of cargo's aliases. */
static bool may_hold_credential(const char *text)
{
    static const char *const signs[] = {"://", "token ", "token=", "password ", "password="};

    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strcasestr(text, signs[i]) != NULL)
            return true;
    return false;
}

/* A value whose bracket or quote is never closed has swallowed the rest of the file. */
static bool is_harmless(const struct settings_file *file, const struct reader *reader)
{
    char key[KEY_SIZE];

    if (file->syntax == SYNTAX_TOML && (reader->depth > 0 || reader->quote != NULL))
        return false;
    return is_listed(file->keys, file->syntax == SYNTAX_INI ? reader->key : full_key(reader, key),
                     "-_") &&
           !may_hold_credential(buffer_text(&reader->text));
}

const struct settings_file *settings_find(const char *name)
{
    for (const struct settings_file *file = settings_files; file->name != NULL; file++)
        if (strcmp(file->name, name) == 0)
            return file;
    return NULL;
}

void settings_filter(const struct settings_file *file, struct slice text, struct buffer *out)
{
    AUTO_READER struct reader reader = reader_of(file, text);
    AUTO_BUFFER struct buffer heading = {0};

    while (reader_next(&reader)) {
        if (reader.is_heading) {
            buffer_truncate(&heading, 0);
            buffer_add(&heading, buffer_slice(&reader.text));
        } else if (is_harmless(file, &reader)) {
            buffer_add(out, buffer_slice(&heading));
            buffer_truncate(&heading, 0);
            buffer_add(out, buffer_slice(&reader.text));
        }
    }
    out->failed |= reader.text.failed || heading.failed;
}

/* Adds the full name of each key that `text` sets. */
static void list_keys(const struct settings_file *file, struct slice text, struct list *keys)
{
    AUTO_READER struct reader reader = reader_of(file, text);
    char key[KEY_SIZE];

    while (reader_next(&reader))
        if (!reader.is_heading)
            list_add(keys, slice_of(full_key(&reader, key)));
    keys->failed |= reader.text.failed;
}

/* Appends the settings of one section, unless it is among those `done`, which it then joins. */
static void add_section(const struct settings_file *file, struct slice text, const char *section,
                        struct list *done, struct buffer *out)
{
    AUTO_READER struct reader reader = reader_of(file, text);

    if (list_has(done, section))
        return;
    list_add(done, slice_of(section));
    while (reader_next(&reader))
        if (!reader.is_heading && strcmp(reader.section, section) == 0)
            buffer_add(out, buffer_slice(&reader.text));
    out->failed |= reader.text.failed;
}

void settings_merge(const struct settings_file *file, struct slice copy, struct slice earlier,
                    struct slice wanted, struct buffer *out)
{
    AUTO_READER struct reader own = reader_of(file, copy);
    AUTO_READER struct reader rest = reader_of(file, wanted);
    AUTO_LIST struct list replaced = {0};
    AUTO_LIST struct list done = {0};
    char key[KEY_SIZE];

    list_keys(file, earlier, &replaced);
    list_keys(file, wanted, &replaced);
    add_section(file, wanted, "", &done, out);
    while (reader_next(&own)) {
        if (own.is_heading || !list_has(&replaced, full_key(&own, key)))
            buffer_add(out, buffer_slice(&own.text));
        if (own.is_heading)
            add_section(file, wanted, own.section, &done, out);
    }
    while (reader_next(&rest)) {
        if (rest.is_heading && !list_has(&done, rest.section)) {
            buffer_add(out, buffer_slice(&rest.text));
            add_section(file, wanted, rest.section, &done, out);
        }
    }
    out->failed |= own.text.failed || rest.text.failed || replaced.failed || done.failed;
}

bool settings_passes_variable(const char *name, const char *value)
{
    for (const struct settings_file *file = settings_files; file->name != NULL; file++) {
        char key[KEY_SIZE] = "";
        if (file->prefix == NULL || strncasecmp(name, file->prefix, strlen(file->prefix)) != 0)
            continue;
        /* Go and Bundler have the variable's whole name as the key. */
        const bool is_cut = slice_ends(slice_of(file->prefix), "_");
        add_plain(key, slice_of(is_cut ? name + strlen(file->prefix) : name), "-_");
        if (is_listed(file->keys, key, "-_."))
            return !may_hold_credential(value);
    }
    return false;
}
