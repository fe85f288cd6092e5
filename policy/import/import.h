/*
 * Turns another tool's rules into postern's, and never into wider ones. Whatever cannot be carried
 * over is named.
 */
#pragma once

#include "policy/base/buffer.h"
#include "policy/base/fault.h"
#include "policy/base/list.h"

enum {
    IMPORT_PATHS_MAX = 1024
};

enum import_key {
    IMPORT_ALLOW,
    IMPORT_DENY,
    IMPORT_WRITE,
    IMPORT_READ,
    IMPORT_HIDE,
    IMPORT_PROTECT,
    IMPORT_SOCKETS,
    IMPORT_KEYS,
};

struct import_rule {
    enum import_key key;
    char *text;      /* as postern spells it */
    const char *why; /* a literal that says why this grant is commented out, or NULL */
    bool reopens;    /* in the source, this grant wins over a denial around it */
};

/* Zero is an empty one. */
struct import {
    bool list_denies; /* a bare list of hosts is a block list */
    struct import_rule *rules;
    size_t count, capacity;
    bool lost[IMPORT_KEYS]; /* the source has a rule for this key that was not carried over */
    struct list notes;      /* each starts with the place in the file that it is about */
};

#define AUTO_IMPORT __attribute__((cleanup(import_free)))

/* Tells the format from the text. The fault starts with a line's number. */
bool import_read(struct import *import, struct slice text, struct fault *fault);

/* Appends the rules as INI, once each. */
void import_format(const struct import *import, struct buffer *out);

void import_free(struct import *import);

/* The rest is for the files of this folder. */

/* Returns the rule, until the next call. An item that is not valid becomes a note, and NULL. */
struct import_rule *import_add(struct import *import, enum import_key key, struct slice item,
                               const char *where);
void import_leave(struct import *import, const char *where, const char *why);
bool import_read_json(struct import *import, struct slice text, struct fault *fault);
bool import_read_lines(struct import *import, struct slice text, struct fault *fault);

/* Sets `why` for each grant that opens the host, or that is wider here than in the source. */
bool import_review(struct import *import, struct fault *fault);
