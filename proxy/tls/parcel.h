/* Packs the contents of files for the proxy, which may open none: a row of counted fields. */
#pragma once

#include "policy/text/buffer.h"

void parcel_add(struct buffer *parcel, struct slice field);

/* Moves the first field out of `parcel`. False if there is none, or only part of one. */
bool parcel_take(struct slice *parcel, struct slice *field);

/* As parcel_take, for a field of exactly `size` bytes, which is copied. */
bool parcel_take_exactly(struct slice *parcel, void *out, size_t size);
