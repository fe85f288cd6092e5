/* Sends long output through the user's pager. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "policy/config/policy.h"

struct pager {
    FILE *out;
    pid_t pid;
};

/* `out` is standard output itself if that is no terminal, or if there is no pager to run. */
struct pager pager_start(const struct policy *policy);

/* Waits until the user has read it. */
void pager_finish(struct pager *pager);
