/* Turns another tool's rules into postern's. Whatever cannot be carried over is named. */
#pragma once

#include "policy/text/buffer.h"
#include "policy/text/fault.h"
#include "policy/text/list.h"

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

/* Zero is an empty one. */
struct import {
    bool list_denies; /* a bare list of hosts is a block list */
    struct list items[IMPORT_KEYS];
    struct list notes; /* each starts with the place in the file that it is about */
};

#define AUTO_IMPORT __attribute__((cleanup(import_free)))

/* Tells the format from the text. The fault starts with a line's number. */
bool import_read(struct import *import, struct slice text, struct fault *fault);

/* Appends the items as INI, once each. */
void import_format(const struct import *import, struct buffer *out);

void import_free(struct import *import);

/* For the readers of each format. An item that is not valid becomes a note about `where`. */
void import_add(struct import *import, enum import_key key, struct slice item, const char *where);
void import_leave(struct import *import, const char *where, const char *why);
bool import_read_json(struct import *import, struct slice text, struct fault *fault);
bool import_read_lines(struct import *import, struct slice text, struct fault *fault);
