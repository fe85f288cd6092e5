/* Knows this host's own addresses, which an allowed name may not lead back to. */
#pragma once

#include "policy/net/target.h"

enum {
    INTERFACES_FRESH_MS = 1000
};

/* Starts as zero, and asks the kernel only when needed. */
struct interfaces {
    struct address *addresses;
    size_t count;
    bool is_known;
    int64_t read_ms;
};

/* Brings the list up to date. False, with errno set, if it has never been read. */
bool interfaces_refresh(struct interfaces *interfaces);

/* True of every address until the list has been read. */
bool interfaces_have(const struct interfaces *interfaces, const struct address *address);
