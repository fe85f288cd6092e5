/* Bytes that travel with their length, and the comparisons that parsers need. ASCII only. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Borrowed, and not NUL-terminated. */
struct slice {
    const char *at;
    size_t length;
};

/* For printf's "%.*s". */
#define SLICE_ARGS(slice) (int)(slice).length, (slice).at

/* Inline, so that the length of a literal is known when compiling. Parsers call these the most. */

static inline struct slice slice_of(const char *text)
{
    return (struct slice){text, strlen(text)};
}

/* Drops the first `count` bytes, or all if there are fewer. */
static inline struct slice slice_skip(struct slice slice, size_t count)
{
    if (count > slice.length)
        count = slice.length;
    return count == 0 ? slice : (struct slice){slice.at + count, slice.length - count};
}

static inline bool slice_starts(struct slice slice, const char *prefix)
{
    const size_t length = strlen(prefix);

    return length == 0 || (length <= slice.length && memcmp(slice.at, prefix, length) == 0);
}

static inline bool slice_ends(struct slice slice, const char *suffix)
{
    const size_t length = strlen(suffix);

    return length <= slice.length && slice_starts(slice_skip(slice, slice.length - length), suffix);
}

static inline bool slice_is(struct slice slice, const char *text)
{
    return slice.length == strlen(text) && slice_starts(slice, text);
}

static inline bool slice_has(struct slice slice, char byte)
{
    return slice.length > 0 && memchr(slice.at, byte, slice.length) != NULL;
}

bool slice_is_nocase(struct slice slice, const char *text);

/* Drops spaces and tabs at both ends. */
struct slice slice_trim(struct slice slice);

/* Moves what precedes `separator` from `rest` to `head`. Without one, moves all and is false. */
bool slice_cut(struct slice *rest, char separator, struct slice *head);

/* Reads decimal digits and nothing else. False if there are none or the value exceeds `most`. */
bool slice_number(struct slice slice, uint64_t most, uint64_t *value);

/* Copies and terminates. False if the text had to be cut short to fit `size`, which is not 0. */
bool slice_copy(struct slice slice, char *out, size_t size);
