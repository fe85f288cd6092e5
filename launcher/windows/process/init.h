/*
 * init is the first process of a sandbox, and as confined as the rest. It is the inner end of the
 * bridge to the proxy, it starts the command, and it ends with the command's exit code.
 */
#pragma once

#include "launcher/windows/process/order.h"

struct init_plan {
    struct list words, variables;
    struct list refused; /* see refused.h */
    const char *folder;
};

/* In the supervisor: the rest of init's order. */
void init_pack(const struct init_plan *plan, struct buffer *packed);

int init_main(struct order *order);
