/* Finds the server name in the first bytes of a tunnel, without decrypting anything. */
#pragma once

#include "policy/net/target.h"

enum {
    HELLO_MAX = 80 * 1024 /* on the wire, record headers included */
};

enum hello {
    HELLO_MALFORMED,
    HELLO_INCOMPLETE, /* call again with these bytes and more; never past HELLO_MAX */
    HELLO_NOT_TLS,    /* nearly always known from the first byte; by the sixth at the latest */
    HELLO_NAMELESS,
    HELLO_NAMED,
};

/* For HELLO_NAMED, `name` is the server name with `port`. */
enum hello hello_parse(struct slice bytes, uint16_t port, struct target *name);
