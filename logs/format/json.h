/*
 * Writes JSON strings, and steps through a JSON object in place. The log is read this way, with no
 * tree and no allocation, so that a million records take about a second.
 */
#pragma once

#include "policy/text/buffer.h"

enum jsonl_type {
    JSONL_STRING, /* the text is what lies between the quotes, still escaped */
    JSONL_WORD,   /* a number, true, false or null */
    JSONL_NESTED, /* an array or an object */
};

struct jsonl_member {
    struct slice key, text;
    enum jsonl_type type;
};

/* Zero, with `rest` set to the text of one object. */
struct jsonl_cursor {
    struct slice rest;
    bool begun;
    bool complete; /* the object has ended, and nothing follows it */
};

/* Appends a quoted string that is valid UTF-8 and holds nothing that a terminal would obey. */
void jsonl_add_string(struct buffer *out, struct slice text);

/* False at the end of the object, or at the first thing that is not JSON. */
bool jsonl_next(struct jsonl_cursor *cursor, struct jsonl_member *member);

/* Undoes the escapes of a JSONL_STRING. False if it had to be cut short to fit. */
bool jsonl_copy_string(struct slice text, char *out, size_t size);
