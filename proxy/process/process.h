/* The proxy process: confines itself, puts its parts together, and runs their loop. */
#pragma once

#include <sys/types.h>

#include "proxy/proxy.h"
#include "proxy/secrets/secrets.h"

/* What the process inherits across the fork. */
struct process_start {
    const struct proxy_setup *setup;
    struct secrets *secrets;
    struct buffer settings;
    int socket;
    pid_t supervisor;
};

/* Runs in the child, with every signal blocked. */
_Noreturn void process_main(struct process_start *start);
