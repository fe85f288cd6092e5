/*
 * Reads a request's path as servers do, and matches it against a pattern.
 *
 * Servers disagree on what %2F, a backslash, ";" and "//" mean, and the proxy cannot know which
 * kind it talks to. So a path has several readings: it is allowed only if each of them is, and
 * denied if any is.
 */
#pragma once

#include "policy/base/buffer.h"

/* A reading is any combination of these. */
enum path_habit {
    PATH_DECODES_FIRST = 1 << 0, /* %2F separates segments */
    PATH_DECODES_TWICE = 1 << 1,
    PATH_BACKSLASH = 1 << 2,    /* separates segments */
    PATH_DROPS_PARAMS = 1 << 3, /* from ";" to the end of the segment */
    PATH_DROPS_EMPTY = 1 << 4,  /* doubled and trailing slashes */
    PATH_READINGS = 1 << 5,
};

/* The habits that could change how this path is read. */
unsigned path_habits(struct slice path);

/*
 * Replaces `out` with one reading, in the form that path_matches takes. False for a path that is
 * never safe to judge: one with a dot segment, a control character or a broken escape.
 */
bool path_read(struct slice path, unsigned habits, struct buffer *out);

/* Both are readings. "*" stands for any text in one segment, and "**" for any number of them. */
bool path_matches(struct slice pattern, struct slice path, bool any_case);

/* Whether a rule may use this pattern. */
bool path_is_pattern(struct slice pattern);

/* Decodes %XX in place from `start` on. Keeps a % that begins no escape, and is then false. */
bool path_decode(struct buffer *text, size_t start);
