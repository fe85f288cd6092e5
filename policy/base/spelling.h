/* Finds the known word that a mistyped one was meant to be. */
#pragma once

#include "policy/base/slice.h"

/* Set `typed`, offer every known word, then read `nearest`: NULL if none was offered. */
struct spelling {
    struct slice typed;
    const char *nearest;
    size_t distance;
};

void spelling_offer(struct spelling *spelling, const char *known);

/* Whether `nearest` is so near that it was probably meant. */
bool spelling_is_close(const struct spelling *spelling);
