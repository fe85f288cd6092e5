/* Writes JSON strings from bytes that may be anything. Reading JSON is jansson's job. */
#pragma once

#include "policy/base/buffer.h"

/* Appends a quoted string that is valid UTF-8 and holds nothing that a terminal would obey. */
void jsonl_add_string(struct buffer *out, struct slice text);
