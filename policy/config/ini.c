/*
 * inih cuts long lines and headings short, takes ":" for "=", and reads an indented key as a value.
 * So it is fed only the head of each line, "[section]" or "key =", and the reader here keeps the
 * rest, counts the lines and decides which of them continue a value.
 */
#include "policy/config/ini.h"

#include <ctype.h>
#include <ini.h>
#include <string.h>

enum {
    NAME_LENGTH_MAX = 48
};

struct reader {
    struct slice rest;
    char ending;
    struct ini_entry entry;
    struct slice key_above;
    ini_callback *callback;
    void *context;
    struct fault *fault;
    bool failed;
};

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

static bool is_separator(char byte, bool commas)
{
    return is_blank(byte) || (commas && byte == ',');
}

/* A quote opens only where an item or a variable's value starts, so that Ada's needs no escape. */
static bool opens_quote(struct slice text, size_t i)
{
    return (text.at[i] == '"' || text.at[i] == '\'') &&
           (i == 0 || is_separator(text.at[i - 1], true) || text.at[i - 1] == '=');
}

/* The index of the quote that closes the one at `i`, or the text's length. */
static size_t closing_quote(struct slice text, size_t i)
{
    const char *end = memchr(text.at + i + 1, text.at[i], text.length - i - 1);

    return end != NULL ? (size_t)(end - text.at) : text.length;
}

static bool has_quote(struct slice text)
{
    return slice_has(text, '"') || slice_has(text, '\'');
}

bool ini_next_item(struct slice *rest, bool commas, struct slice *item)
{
    size_t end = 0;

    while (rest->length > 0 && is_separator(rest->at[0], commas))
        *rest = slice_skip(*rest, 1);
    for (; end < rest->length; end++) {
        if (rest->at[end] > ',')
            continue; /* most bytes: no blank, comma or quote */
        if (is_separator(rest->at[end], commas))
            break;
        if (opens_quote(*rest, end))
            end = closing_quote(*rest, end);
    }
    *item = (struct slice){rest->at, end < rest->length ? end : rest->length};
    *rest = slice_skip(*rest, end);
    return item->length > 0;
}

bool ini_unquote(struct slice *item, struct buffer *scratch)
{
    size_t kept = 0;

    if (!has_quote(*item))
        return true;
    buffer_truncate(scratch, 0);
    for (size_t i = 0; i < item->length; i++) {
        if (!opens_quote(*item, i))
            continue;
        const size_t end = closing_quote(*item, i);
        if (end == item->length)
            return false;
        buffer_add(scratch, (struct slice){item->at + kept, i - kept});
        buffer_add(scratch, (struct slice){item->at + i + 1, end - i - 1});
        i = end;
        kept = end + 1;
    }
    if (kept > 0) {
        buffer_add(scratch, slice_skip(*item, kept));
        *item = buffer_slice(scratch);
    }
    return !scratch->failed;
}

bool ini_can_hold(struct slice item)
{
    for (size_t i = 0; i < item.length; i++)
        if ((uint8_t)item.at[i] < ' ' || item.at[i] == 0x7f)
            return false;
    return !slice_has(item, '"') || !slice_has(item, '\'');
}

void ini_add_item(struct buffer *out, struct slice item)
{
    bool plain = item.length > 0 && item.at[0] != '#' && item.at[0] != ';';
    char quote = '"';

    for (size_t i = 0; i < item.length; i++) {
        plain &=
            (uint8_t)item.at[i] < 0x80 && !is_separator(item.at[i], true) && !opens_quote(item, i);
        if (item.at[i] == '"')
            quote = '\'';
    }
    if (plain)
        buffer_add(out, item);
    else
        buffer_printf(out, "%c%.*s%c", quote, SLICE_ARGS(item), quote);
}

/*
 * Refuses typographic quotes and blanks, as pasted from a web page. A `hide` line with one would
 * silently hide nothing.
 */
static bool check_lookalike(struct slice rest, struct fault *fault)
{
    static const char *const lookalikes[][2] = {
        {"\xc2\xa0", "a no-break space"},
        {"\xe2\x80\x8b", "a zero-width space"},
        {"\xe2\x80\x9c", "a curly quote"},
        {"\xe2\x80\x98", "a curly quote"},
    };

    for (size_t i = 0; i < COUNT_OF(lookalikes); i++)
        if (slice_starts(rest, lookalikes[i][0]))
            return fault_set(fault, "the line has %s: retype it, or put the item in plain quotes",
                             lookalikes[i][1]);
    return true;
}

/* Drops the comment and the blanks at both ends. */
static bool strip_line(struct slice *line, struct fault *fault)
{
    size_t end = line->length;
    size_t plain_from = 0; /* what precedes this is in quotes or in the comment */

    for (size_t i = 0; i < line->length; i++) {
        const uint8_t byte = (uint8_t)line->at[i];
        if (byte > ';' ? byte < 0x7f : byte > '\'' && byte != ';')
            continue; /* most bytes: none that is tested below */
        /*
         * Control characters are refused even in a comment, since they could make a terminal show
         * the line as something else.
         */
        if ((byte < ' ' && byte != '\t' && byte != '\f') || byte == 0x7f)
            return fault_set(fault, "control character 0x%02x: save the file as UTF-8 text", byte);
        if (i < plain_from)
            continue;
        if ((byte == '#' || byte == ';') && (i == 0 || is_blank(line->at[i - 1]))) {
            end = i;
            plain_from = line->length;
        } else if (opens_quote(*line, i)) {
            plain_from = closing_quote(*line, i) + 1;
            if (plain_from > line->length)
                return fault_set(fault, "a quote is not closed");
        } else if (byte > 0x7f && !check_lookalike(slice_skip(*line, i), fault)) {
            return false;
        }
    }
    *line = slice_trim((struct slice){line->at, end});
    return true;
}

static struct slice leading_name(struct slice text)
{
    size_t end = 0;

    while (end < text.length &&
           (isalnum((uint8_t)text.at[end]) || text.at[end] == '_' || text.at[end] == '-'))
        end++;
    return (struct slice){text.at, end};
}

static bool read_heading(struct slice line, struct ini_entry *entry)
{
    if (!slice_starts(line, "[") || !slice_ends(line, "]"))
        return false;

    const struct slice inside = slice_trim((struct slice){line.at + 1, line.length - 2});
    const struct slice name = leading_name(inside);
    const struct slice argument = slice_skip(inside, name.length);
    if (name.length == 0 || name.length > NAME_LENGTH_MAX ||
        (argument.length > 0 && !is_blank(argument.at[0])))
        return false;
    entry->section = name;
    entry->argument = slice_trim(argument);
    return true;
}

static bool read_key(struct slice line, struct ini_entry *entry)
{
    const struct slice name = leading_name(line);
    const struct slice rest = slice_trim(slice_skip(line, name.length));

    if (name.length == 0 || name.length > NAME_LENGTH_MAX || !slice_starts(rest, "="))
        return false;
    entry->key = name;
    entry->value = slice_trim(slice_skip(rest, 1));
    return true;
}

static bool explain_bad_line(struct slice line, struct fault *fault)
{
    const struct slice name = leading_name(line);

    if (slice_starts(line, "[") && !slice_ends(line, "]"))
        return fault_set(fault, "a heading is [SECTION] alone on its line");
    if (name.length > 0 && slice_starts(slice_trim(slice_skip(line, name.length)), ": "))
        return fault_set(fault, "write \"%.*s = ...\", with = and not :", SLICE_ARGS(name));
    return fault_set(fault,
                     "expected KEY = VALUE or [SECTION]; to continue a list, indent the line");
}

/* Under `set`, an indented NAME=VALUE is one more variable, though it looks like a key. */
static bool is_variable(const struct reader *reader)
{
    const struct slice key = reader->entry.key;

    return slice_is_nocase(reader->key_above, "set") && key.at[key.length] == '=' &&
           !slice_is(key, "set") && !slice_is(key, "pass");
}

static bool classify(struct reader *reader, struct slice line, bool indented)
{
    struct ini_entry *entry = &reader->entry;

    entry->key = entry->value = (struct slice){0};
    entry->continues = false;
    if (read_heading(line, entry)) {
        reader->key_above = (struct slice){0};
        return true;
    }
    if (read_key(line, entry) && !(indented && is_variable(reader))) {
        reader->key_above = entry->key;
        return true;
    }
    if (!indented || reader->key_above.length == 0)
        return explain_bad_line(line, reader->fault);
    entry->key = reader->key_above;
    entry->value = line;
    entry->continues = true;
    return true;
}

/* Moves to the next line that says something. False at the end, or with `failed` set. */
static bool advance(struct reader *reader)
{
    while (!reader->failed && reader->rest.length > 0) {
        const struct slice before = reader->rest;
        struct slice line;

        (void)slice_cut(&reader->rest, reader->ending, &line);
        reader->entry.line++;
        reader->entry.whole = (struct slice){before.at, before.length - reader->rest.length};
        while (line.length > 0 &&
               (line.at[line.length - 1] == '\r' || line.at[line.length - 1] == '\f'))
            line.length--;
        reader->failed = !strip_line(&line, reader->fault);
        if (!reader->failed && line.length > 0) {
            reader->failed = !classify(reader, line, line.at != before.at);
            return !reader->failed;
        }
    }
    return false;
}

static char *feed_line(char *out, int size, void *stream)
{
    struct reader *reader = stream;
    const struct ini_entry *entry = &reader->entry;

    if (size < NAME_LENGTH_MAX + 3 || !advance(reader))
        return NULL;
    if (entry->key.length > 0) {
        (void)slice_copy(entry->key, out, (size_t)size);
        memcpy(out + entry->key.length, "=", 2);
        return out;
    }
    /* inih reports no headings, and an empty section has a meaning here. */
    reader->failed = !reader->callback(reader->context, entry, reader->fault);
    out[0] = '[';
    (void)slice_copy(entry->section, out + 1, (size_t)size - 1);
    memcpy(out + 1 + entry->section.length, "]", 2);
    return out;
}

static int take_pair(void *user, const char *section, const char *name, const char *value)
{
    struct reader *reader = user;
    struct ini_entry entry = reader->entry;

    (void)value;
    entry.section = slice_of(section);
    entry.key = slice_of(name);
    reader->failed = !reader->callback(reader->context, &entry, reader->fault);
    return !reader->failed;
}

char ini_line_ending(struct slice text)
{
    return text.length > 0 && !slice_has(text, '\n') ? '\r' : '\n';
}

bool ini_read(struct slice text, const char *name, ini_callback *callback, void *context,
              struct fault *fault)
{
    static const char byte_order_mark[] = INI_BYTE_ORDER_MARK;
    struct reader reader = {
        .rest = slice_skip(text, slice_starts(text, byte_order_mark) ? strlen(byte_order_mark) : 0),
        .ending = ini_line_ending(text),
        .callback = callback,
        .context = context,
        .fault = fault,
    };

    if (ini_parse_stream(feed_line, &reader, take_pair, &reader) != 0 && !reader.failed)
        return fault_set(fault, "%s: cannot be read as INI", name);
    return !reader.failed || fault_set(fault, "%s:%u: %s", name, reader.entry.line, fault->text);
}
