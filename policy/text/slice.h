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

struct slice slice_of(const char *text);
bool slice_is(struct slice slice, const char *text);
bool slice_is_nocase(struct slice slice, const char *text);
bool slice_starts(struct slice slice, const char *prefix);
bool slice_ends(struct slice slice, const char *suffix);

static inline bool slice_has(struct slice slice, char byte)
{
    return slice.length > 0 && memchr(slice.at, byte, slice.length) != NULL;
}

/* Drops the first `count` bytes, or all if there are fewer. */
struct slice slice_skip(struct slice slice, size_t count);

/* Drops spaces and tabs at both ends. */
struct slice slice_trim(struct slice slice);

/* Moves what precedes `separator` from `rest` to `head`. Without one, moves all and is false. */
bool slice_cut(struct slice *rest, char separator, struct slice *head);

/* Reads decimal digits and nothing else. False if there are none or the value exceeds `most`. */
bool slice_number(struct slice slice, uint64_t most, uint64_t *value);

/* Copies and terminates. False if the text had to be cut short to fit `size`, which is not 0. */
bool slice_copy(struct slice slice, char *out, size_t size);
