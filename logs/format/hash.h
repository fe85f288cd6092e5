/* Spreads the keys of the tables that fold and group records. */
#pragma once

#include "policy/base/slice.h"

/* FNV-1a, with its upper half mixed down. Not for tables in which collisions cost without bound. */
static inline uint64_t hash_bytes(struct slice bytes, uint64_t seed)
{
    uint64_t hash = 0xcbf29ce484222325U ^ seed;

    for (size_t i = 0; i < bytes.length; i++)
        hash = (hash ^ (uint8_t)bytes.at[i]) * 0x100000001b3U;
    return hash ^ hash >> 32;
}
