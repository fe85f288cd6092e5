#include "logs/format/json.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool needs_escape(char byte)
{
    return byte == '"' || byte == '\\' || (uint8_t)byte < 0x20 || byte == 0x7f;
}

/* Bytes that are broken or invisible as UTF-8 are spelled out, as \xNN. */
static void add_beyond_ascii(struct buffer *out, struct slice run)
{
    AUTO_BUFFER struct buffer visible = {0};
    struct slice part;

    buffer_add_visible(&visible, run);
    out->failed |= visible.failed;
    for (struct slice rest = buffer_slice(&visible); rest.length > 0;) {
        const bool at_backslash = slice_cut(&rest, '\\', &part);
        buffer_add(out, part);
        buffer_add_text(out, at_backslash ? "\\\\" : "");
    }
}

void jsonl_add_string(struct buffer *out, struct slice text)
{
    buffer_add_byte(out, '"');
    while (text.length > 0) {
        const char first = text.at[0];
        const bool beyond = (uint8_t)first >= 0x80;
        struct slice run = {text.at, 1};

        if (needs_escape(first)) {
            buffer_printf(out, first == '"' || first == '\\' ? "\\%c" : "\\u%04x", first);
        } else {
            while (run.length < text.length && !needs_escape(text.at[run.length]) &&
                   ((uint8_t)text.at[run.length] >= 0x80) == beyond)
                run.length++;
            (beyond ? add_beyond_ascii : buffer_add)(out, run);
        }
        text = slice_skip(text, run.length);
    }
    buffer_add_byte(out, '"');
}

/* Each scanner returns where its item ends, or NULL if it is not there. */

static const char *scan_blanks(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\t' || *at == '\r' || *at == '\n'))
        at++;
    return at;
}

static const char *scan_mark(const char *at, const char *end, char mark)
{
    at = scan_blanks(at, end);
    return at < end && *at == mark ? at + 1 : NULL;
}

/* `at` is on the backslash. */
static const char *scan_escape(const char *at, const char *end)
{
    if (end - at >= 2 && at[1] != '\0' && strchr("\"\\/bfnrt", at[1]) != NULL)
        return at + 2;
    if (end - at < 6 || at[1] != 'u')
        return NULL;
    for (size_t i = 2; i < 6; i++)
        if (!isxdigit((uint8_t)at[i]))
            return NULL;
    return at + 6;
}

static const char *scan_string(const char *at, const char *end, struct slice *text)
{
    const char *const start = scan_mark(at, end, '"');

    for (at = start; at != NULL && at < end && (uint8_t)*at >= 0x20;) {
        if (*at == '"') {
            *text = (struct slice){start, (size_t)(at - start)};
            return at + 1;
        }
        at = *at == '\\' ? scan_escape(at, end) : at + 1;
    }
    return NULL;
}

/* Nothing that is nested is ever used, so it is only measured. */
static const char *scan_nested(const char *at, const char *end)
{
    struct slice ignored;
    size_t depth = 0;

    while (at != NULL && at < end) {
        if (*at == '{' || *at == '[')
            depth++;
        if ((*at == '}' || *at == ']') && --depth == 0)
            return at + 1;
        at = *at == '"' ? scan_string(at, end, &ignored) : at + 1;
    }
    return NULL;
}

static const char *scan_word(const char *start, const char *end)
{
    const char *at = start;

    while (at < end && (isalnum((uint8_t)*at) || *at == '.' || *at == '-' || *at == '+'))
        at++;
    return at > start ? at : NULL;
}

static const char *scan_value(const char *at, const char *end, struct jsonl_member *member)
{
    const char *const start = scan_blanks(at, end);

    if (start == end)
        return NULL;
    if (*start == '"') {
        member->type = JSONL_STRING;
        return scan_string(start, end, &member->text);
    }
    member->type = *start == '{' || *start == '[' ? JSONL_NESTED : JSONL_WORD;
    at = member->type == JSONL_NESTED ? scan_nested(start, end) : scan_word(start, end);
    member->text = (struct slice){start, at != NULL ? (size_t)(at - start) : 0};
    return at;
}

bool jsonl_next(struct jsonl_cursor *cursor, struct jsonl_member *member)
{
    if (cursor->rest.length == 0)
        return false;

    const char *const end = cursor->rest.at + cursor->rest.length;
    const char *at = scan_mark(cursor->rest.at, end, cursor->begun ? ',' : '{');

    if (at == NULL) {
        at = scan_mark(cursor->rest.at, end, '}');
        cursor->complete = cursor->begun && at != NULL && scan_blanks(at, end) == end;
        return false;
    }
    cursor->begun = true;
    at = scan_string(at, end, &member->key);
    if (at != NULL)
        at = scan_mark(at, end, ':');
    if (at != NULL)
        at = scan_value(at, end, member);
    if (at == NULL)
        return false;
    cursor->rest = (struct slice){at, (size_t)(end - at)};
    return true;
}

/* Takes an escape that scan_escape has passed, and returns its UTF-16 unit. */
static uint32_t take_escape(struct slice *text)
{
    static const char letters[] = "bfnrt";
    const char kind = text->at[1];
    const char *control = strchr(letters, kind);
    char digits[5];

    (void)slice_copy(slice_skip(*text, 2), digits, sizeof(digits));
    *text = slice_skip(*text, kind == 'u' ? 6 : 2);
    if (kind == 'u')
        return (uint32_t)strtoul(digits, NULL, 16);
    return (uint8_t)(control != NULL ? "\b\f\n\r\t"[control - letters] : kind);
}

/* A NUL or half a surrogate pair becomes the replacement character. */
static uint32_t take_character(struct slice *text)
{
    const uint32_t unit = take_escape(text);

    if (unit >= 0xd800 && unit < 0xdc00 && slice_starts(*text, "\\u")) {
        struct slice rest = *text;
        const uint32_t low = take_escape(&rest);
        if (low >= 0xdc00 && low < 0xe000) {
            *text = rest;
            return 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00);
        }
    }
    return unit == 0 || (unit >= 0xd800 && unit < 0xe000) ? 0xfffd : unit;
}

static size_t encode_utf8(uint32_t code, char out[4])
{
    static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    const size_t length = 1U + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(leads[length] | code);
    return length;
}

bool jsonl_copy_string(struct slice text, char *out, size_t size)
{
    for (size_t used = 0;;) {
        const char *escape = memchr(text.at, '\\', text.length);
        struct slice part = {text.at, escape != NULL ? (size_t)(escape - text.at) : text.length};
        char encoded[4];

        if (!slice_copy(part, out + used, size - used))
            return false;
        if (escape == NULL)
            return true;
        used += part.length;
        text = slice_skip(text, part.length);
        part = (struct slice){encoded, encode_utf8(take_character(&text), encoded)};
        if (!slice_copy(part, out + used, size - used))
            return false;
        used += part.length;
    }
}
