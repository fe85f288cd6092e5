/* The synthetic addresses given out so far. One never comes to stand for a second name. */
#pragma once

#include "policy/net/target.h"

enum {
    NAMES_MAX = 65536
};

/* Zero is empty. */
struct names {
    struct name **in_order;
    size_t count, capacity;
    void *tree; /* balanced, since the sandbox chooses the keys */
};

/* False for a new name once there are NAMES_MAX. */
bool names_assign(struct names *names, const char *host, struct address *address);

bool names_is_synthetic(const struct address *address);

/* NULL unless the address was given out. */
const char *names_find(const struct names *names, const struct address *address);

void names_clear(struct names *names);
