/* Puts untrusted text into an HTML page, where it stays text. */
#pragma once

#include "policy/base/buffer.h"

void markup_add_text(struct buffer *out, struct slice text);

/* The tag and the class are postern's own. */
void markup_add_element(struct buffer *out, const char *tag, const char *class, struct slice text);
