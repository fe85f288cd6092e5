/* Reads INI text as people save it, and splits values into items. Knows no key. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/fault.h"

#define INI_BYTE_ORDER_MARK "\xef\xbb\xbf"

/* What ends the lines of this text: a line feed, unless it has only carriage returns. */
char ini_line_ending(struct slice text);

/* A section's heading, a key with its value, or a line that continues the key above. */
struct ini_entry {
    uint32_t line;
    struct slice whole; /* the line as it stands in the text, with its ending */
    struct slice section;
    struct slice argument; /* the rest of the heading: NAME in [secret NAME] */
    struct slice key;      /* empty for a heading; lasts only until the callback returns */
    struct slice value;    /* within `whole`, with no comment and no blanks round it */
    bool continues;
};

typedef bool ini_callback(void *context, const struct ini_entry *entry, struct fault *fault);

/* Stops at the first fault, the callback's included, and puts NAME:LINE before it. */
bool ini_read(struct slice text, const char *name, ini_callback *callback, void *context,
              struct fault *fault);

/*
 * Moves the next item, quotes and all, out of `rest`. Blanks part items, and so do commas if
 * `commas`. False when none is left.
 */
bool ini_next_item(struct slice *rest, bool commas, struct slice *item);

/* The item without its quotes, perhaps in `scratch`. False if one is left open. */
bool ini_unquote(struct slice *item, struct buffer *scratch);

/* Whether ini_add_item can write this so that it is read back the same. */
bool ini_can_hold(struct slice item);

/* Appends an item, quoted if reading it back would need that. */
void ini_add_item(struct buffer *out, struct slice item);
