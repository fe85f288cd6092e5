/* The bytes that make a terminal ring its bell and show a desktop notification. */
#pragma once

#include "policy/base/buffer.h"

/* Of the text, only printable ASCII is kept, so that it cannot end the sequence early. */
void alert_format(const char *text, struct buffer *out);
