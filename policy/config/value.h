/* Reads single values of the configuration: amounts, choices, names and paths. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/fault.h"

enum {
    VALUE_NAME_MAX = 64
};

/* 90 (seconds), 500ms, 10m, 1.5h, 1h30m. Never 0. */
bool value_duration(struct slice text, uint64_t *ms, struct fault *fault);

/* 4096, 512K, 4G, 1.5GiB; each unit is 1,024 of the last. Never 0. */
bool value_size(struct slice text, uint64_t *bytes, struct fault *fault);

bool value_count(struct slice text, uint64_t least, uint64_t most, uint64_t *count,
                 struct fault *fault);

struct port_mapping;

/* PORT or HOST_PORT:PORT. */
bool value_port_mapping(struct slice text, struct port_mapping *mapping, struct fault *fault);

bool value_boolean(struct slice text, bool *value, struct fault *fault);

/* The index of a word in a list that ends with NULL. Case, "-" and "_" make no difference. */
bool value_choice(struct slice text, const char *const *choices, size_t *index,
                  struct fault *fault);

/* Whether two words are the same but for case, "-" and "_". */
bool value_same_word(struct slice typed, const char *known);

/* Letters, digits and `others`, with no "-" or "." first, and at most VALUE_NAME_MAX. */
bool value_is_name(struct slice text, const char *others);
bool value_is_variable_name(struct slice text);

/*
 * Appends a path with a leading ~ and each $NAME or ${NAME} expanded; $$ is one $. On failure errno
 * is ENOENT if a variable is empty or not set.
 */
bool value_expand(struct slice text, const char *home, struct buffer *out, struct fault *fault);

/* Removes ".", "..", doubled and trailing slashes from an absolute path, following no link. */
void value_tidy_path(struct buffer *path);

/* Appends text with its %XX escapes decoded. False for a broken escape or a control character. */
bool value_decode(struct slice text, struct buffer *out);
