/*
 * Packs fields into one buffer, each after its length, for another process of this same program.
 * The buffer may hold keys: when it grows, the memory that it leaves is wiped.
 */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/list.h"

void pack_add(struct buffer *packed, struct slice field);
void pack_add_value(struct buffer *packed, const void *value, size_t size);
void pack_add_text(struct buffer *packed, const char *text); /* may be NULL */
void pack_add_list(struct buffer *packed, const struct list *list);

/*
 * Each moves the first field out of `packed`, and is false if that is missing or of another kind.
 * The first two point into the packed bytes, and the others copy.
 */
bool pack_take(struct slice *packed, struct slice *field);
bool pack_take_text(struct slice *packed, const char **text);
bool pack_take_copy(struct slice *packed, struct buffer *out);
bool pack_take_value(struct slice *packed, void *out, size_t size);
bool pack_take_list(struct slice *packed, struct list *out);
