#include "proxy/secrets/scrub.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/list.h"
#include "proxy/secrets/basic.h"

enum {
    ANCHOR_SIZE = 2,
    ESCAPE_SIZE_MAX = sizeof("\\u00XX") - 1,
};

static bool is_token_byte(char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= '0' && byte <= '9') || (byte != '\0' && strchr("-_.~+/=:%\\", byte) != NULL);
}

static bool has_needle(const struct scrub *scrub, struct slice text)
{
    for (size_t i = 0; i < scrub->count; i++)
        if (slice_is(text, buffer_text(&scrub->needles[i].text)))
            return true;
    return false;
}

void scrub_add(struct scrub *scrub, struct slice text, struct slice replacement, const char *owner)
{
    if (has_needle(scrub, text))
        return;

    struct needle *grown =
        list_grow(scrub->needles, scrub->count, &scrub->capacity, sizeof(*grown));

    if (grown != NULL)
        scrub->needles = grown;
    if (grown == NULL || text.length < ANCHOR_SIZE || text.length != replacement.length) {
        scrub->failed = true;
        return;
    }
    const uint8_t bit = (uint8_t)(1U << scrub->count % CHAR_BIT);
    struct needle *needle = &scrub->needles[scrub->count++];
    *needle = (struct needle){.owner = owner, .is_token = true};
    buffer_add(&needle->text, text);
    buffer_add(&needle->replacement, replacement);
    for (size_t i = 0; i < text.length; i++)
        needle->is_token &= is_token_byte(text.at[i]);
    scrub->firsts[(uint8_t)text.at[0]] |= bit;
    scrub->seconds[(uint8_t)text.at[1]] |= bit;
    scrub->failed |= needle->text.failed || needle->replacement.failed;
}

/* The digits that depend on `text` alone, when `offset` bytes of its group of three come first. */
static struct slice encode_at(struct slice text, size_t offset, struct buffer *digits)
{
    AUTO_WIPE struct buffer shifted = {0};

    (void)buffer_reserve(&shifted, offset + text.length);
    buffer_add(&shifted, (struct slice){"  ", offset});
    buffer_add(&shifted, text);
    basic_encode(buffer_slice(&shifted), digits);
    if (shifted.failed || digits->failed)
        return slice_of("");
    return slice_skip((struct slice){digits->at, shifted.length * 8 / 6}, (offset * 8 + 5) / 6);
}

void scrub_add_with_base64(struct scrub *scrub, struct slice text, struct slice replacement,
                           const char *owner)
{
    scrub_add(scrub, text, replacement, owner);
    for (size_t offset = 0; offset < 3; offset++) {
        AUTO_WIPE struct buffer from = {0};
        AUTO_WIPE struct buffer to = {0};

        scrub_add(scrub, encode_at(text, offset, &from), encode_at(replacement, offset, &to),
                  owner);
    }
}

/* How one kind of encoder writes the bytes that are not letters or digits. */
struct escaping {
    bool in_capitals;                      /* its hexadecimal digits */
    const char *url_keeps, *url_plus;      /* NULL for JSON; the rest become %XX */
    const char *json_backslash, *json_hex; /* the rest stay */
};

static const struct escaping escapings[] = {
    {.url_keeps = "-_.~", .in_capitals = true},
    {.url_keeps = "-_.~/", .in_capitals = true},
    {.url_keeps = "-_.~", .url_plus = " ", .in_capitals = true},
    {.url_keeps = "-_.~"},
    {.url_keeps = "-_.~", .url_plus = " "},
    {.json_backslash = "\"\\"},
    {.json_backslash = "\"\\/"},
    {.json_backslash = "\"\\", .json_hex = "<>&"},
    {.json_backslash = "\"\\", .json_hex = "<>&='"},
    {.json_backslash = "\\", .json_hex = "<>&'+`\"", .in_capitals = true},
};

static bool is_in(const char *set, char byte)
{
    return set != NULL && strchr(set, byte) != NULL;
}

static void escape_byte(const struct escaping *how, char byte, struct buffer *out)
{
    const uint8_t code = (uint8_t)byte;

    if (is_in(how->url_plus, byte))
        buffer_add_byte(out, '+');
    else if (how->url_keeps != NULL && !isalnum(code) && !is_in(how->url_keeps, byte))
        buffer_printf(out, how->in_capitals ? "%%%02X" : "%%%02x", code);
    else if (is_in(how->json_hex, byte))
        buffer_printf(out, how->in_capitals ? "\\u%04X" : "\\u%04x", code);
    else if (is_in(how->json_backslash, byte))
        buffer_printf(out, "\\%c", byte);
    else
        buffer_add_byte(out, byte);
}

void scrub_add_escaped(struct scrub *scrub, struct slice text, struct slice replacement,
                       const char *owner)
{
    for (size_t e = 0; e < COUNT_OF(escapings); e++) {
        AUTO_WIPE struct buffer from = {0};
        AUTO_BUFFER struct buffer to = {0};

        (void)buffer_reserve(&from, ESCAPE_SIZE_MAX * text.length);
        for (size_t i = 0; i < text.length; i++)
            escape_byte(&escapings[e], text.at[i], &from);
        buffer_add(&to, replacement);
        while (to.length < from.length && !to.failed)
            buffer_add_byte(&to, '_');
        scrub->failed |= from.failed || to.failed;
        scrub_add(scrub, buffer_slice(&from), buffer_slice(&to), owner);
    }
}

/*
 * Whether the end of what has come could grow into the needle. Only its first bytes are compared:
 * were it held for a true prefix alone, a client could read a secret off the delays, a byte at a
 * time, by having a host echo its guesses.
 */
static bool may_begin(const struct needle *needle, struct slice tail)
{
    if (memcmp(tail.at, needle->text.at, tail.length < ANCHOR_SIZE ? tail.length : ANCHOR_SIZE) !=
        0)
        return false;
    for (size_t i = tail.length; i-- > ANCHOR_SIZE;)
        if (needle->is_token ? !is_token_byte(tail.at[i]) : (uint8_t)tail.at[i] < ' ')
            return false;
    return true;
}

/* Finds the longest needle at the start of `tail`, if any. False if only more bytes can tell. */
static bool match(struct scrub *scrub, struct slice tail, bool is_last, struct needle **found)
{
    *found = NULL;
    for (size_t i = 0; i < scrub->count; i++) {
        struct needle *needle = &scrub->needles[i];
        const struct buffer *text = &needle->text;

        if (text->length > tail.length) {
            if (!is_last && may_begin(needle, tail))
                return false;
        } else if (text->at[0] == tail.at[0] && memcmp(text->at, tail.at, text->length) == 0 &&
                   (*found == NULL || text->length > (*found)->text.length)) {
            *found = needle;
        }
    }
    return true;
}

static uint8_t needles_at(const struct scrub *scrub, const char *bytes)
{
    return scrub->firsts[(uint8_t)bytes[0]] & scrub->seconds[(uint8_t)bytes[1]];
}

/*
 * The next place from `at` where a needle may begin, or `length`. Every byte of an answer passes
 * through here, so it tests four places with one branch, which is seldom taken.
 */
static size_t next_candidate(const struct scrub *scrub, const char *bytes, size_t at, size_t length)
{
    while (at + 4 < length &&
           (needles_at(scrub, bytes + at) | needles_at(scrub, bytes + at + 1) |
            needles_at(scrub, bytes + at + 2) | needles_at(scrub, bytes + at + 3)) == 0)
        at += 4;
    while (at + 1 < length && needles_at(scrub, bytes + at) == 0)
        at++;
    return at + 1 == length && scrub->firsts[(uint8_t)bytes[at]] == 0 ? length : at;
}

/* Returns how many bytes are settled. */
static size_t replace_in_place(struct scrub *scrub, char *bytes, size_t length, bool is_last)
{
    for (size_t at = 0; (at = next_candidate(scrub, bytes, at, length)) < length; at++) {
        struct needle *found = NULL;

        if (!match(scrub, (struct slice){bytes + at, length - at}, is_last, &found))
            return at;
        if (found == NULL)
            continue;
        memcpy(bytes + at, found->replacement.at, found->replacement.length);
        found->was_seen = true;
        at += found->replacement.length - 1;
    }
    return length;
}

void scrub_feed(struct scrub *scrub, struct buffer *held, struct slice bytes, bool is_last,
                struct buffer *out)
{
    buffer_add(held, bytes);
    if (scrub->failed || held->failed) {
        if (out != NULL)
            out->failed = true;
        return;
    }
    const size_t settled = replace_in_place(scrub, held->at, held->length, is_last);
    if (out != NULL)
        buffer_add(out, (struct slice){held->at, settled});
    buffer_consume(held, settled);
}

void scrub_text(struct scrub *scrub, struct slice text, struct buffer *out)
{
    AUTO_WIPE struct buffer held = {0};

    scrub_feed(scrub, &held, text, true, out);
}

void scrub_clear(struct scrub *scrub)
{
    for (size_t i = 0; i < scrub->count; i++) {
        buffer_wipe(&scrub->needles[i].text);
        buffer_wipe(&scrub->needles[i].replacement);
    }
    free(scrub->needles);
    *scrub = (struct scrub){0};
}
