/*
 * Reads and writes TOML as JSON values, so that one piece of code can edit settings in either form.
 * No C library for it is packaged on the supported systems. Comments are dropped. Numbers and dates
 * are not interpreted: each is held as a string that starts with a NUL, and is written back as is.
 */
#pragma once

#include <jansson.h>

#include "policy/base/buffer.h"
#include "policy/base/fault.h"

enum {
    TOML_DEPTH_MAX = 64
};

/* An object, or NULL with a fault that starts with the line's number. */
json_t *toml_read(struct slice text, struct fault *fault);

/* Members that are null are left out, since TOML has no such value. */
void toml_write(json_t *table, struct buffer *out);
