/* HTTP's Basic credentials (RFC 7617) and the base64 that they travel in. */
#pragma once

#include "policy/base/buffer.h"

/* Appends the USER:PASSWORD in a field's value. False unless that is "Basic" and sound base64. */
bool basic_decode(struct slice value, struct buffer *out);

/* Appends base64, padded. */
void basic_encode(struct slice bytes, struct buffer *out);
