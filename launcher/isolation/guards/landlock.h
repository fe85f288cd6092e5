/* Turns a site's grants into Landlock rules, as far as the kernel's ABI reaches. */
#pragma once

#include "launcher/files/site.h"
#include "launcher/isolation/guards/guards.h"

/* The first ABI that has each feature. */
enum {
    LANDLOCK_ABI_REFER = 2,
    LANDLOCK_ABI_TRUNCATE = 3,
    LANDLOCK_ABI_TCP = 4,
    LANDLOCK_ABI_IOCTL = 5,
    LANDLOCK_ABI_SCOPES = 6,
    LANDLOCK_ABI_UNIX = 9,
};

/* 0 where Landlock is missing or switched off. */
int landlock_abi(void);

/* Whether the guards use Landlock at all. */
bool landlock_applies(const struct guards *guards);

/* Makes the rules, with the standard streams as they now are. `*ruleset` stays -1 for none. */
bool landlock_build(const struct guards *guards, const struct site *site, int *ruleset,
                    struct fault *fault);

/* Needs no_new_privs. Does nothing for -1. */
bool landlock_enforce(int ruleset, struct fault *fault);
