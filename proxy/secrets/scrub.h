/* Replaces byte strings with others of the same length, in a stream that arrives in pieces. */
#pragma once

#include "policy/base/buffer.h"

struct needle {
    struct buffer text, replacement;
    const char *owner; /* the secret's name */
    bool is_token;     /* made of the characters of tokens, base64 and escapes alone */
    bool was_seen;
};

/* What to look for. Zero is nothing. A failed allocation sticks. */
struct scrub {
    struct needle *needles;
    size_t count, capacity;
    /* For each byte, the needles that have it first or second: bit N % 8 stands for needle N. */
    uint8_t firsts[UINT8_MAX + 1], seconds[UINT8_MAX + 1];
    bool failed;
};

/*
 * `text` has two bytes or more and no control characters, and `replacement` is as long. No whole
 * byte of it may be a client's choice: a match hides any other that begins inside it.
 */
void scrub_add(struct scrub *scrub, struct slice text, struct slice replacement, const char *owner);

/* As scrub_add, and also the three forms that the text can take inside longer base64. */
void scrub_add_with_base64(struct scrub *scrub, struct slice text, struct slice replacement,
                           const char *owner);

/* Adds the text as URLs and JSON escape it, where that differs. '_' pads the replacement. */
void scrub_add_escaped(struct scrub *scrub, struct slice text, struct slice replacement,
                       const char *owner);

/*
 * Appends to `out`, if it is not NULL, all that can no longer be part of a match. The rest waits in
 * `held`, the stream's own state, for the next call or for `is_last`.
 */
void scrub_feed(struct scrub *scrub, struct buffer *held, struct slice bytes, bool is_last,
                struct buffer *out);

/* For text that is whole. */
void scrub_text(struct scrub *scrub, struct slice text, struct buffer *out);

void scrub_clear(struct scrub *scrub);
