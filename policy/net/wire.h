/* Takes big-endian fields off the front of untrusted bytes. Each is false if too few are left. */
#pragma once

#include "policy/net/target.h"

static inline bool wire_bytes(struct slice *rest, size_t count, struct slice *out)
{
    if (count > rest->length)
        return false;
    *out = (struct slice){rest->at, count};
    *rest = slice_skip(*rest, count);
    return true;
}

static inline bool wire_number(struct slice *rest, size_t width, size_t *out)
{
    struct slice digits;

    if (!wire_bytes(rest, width, &digits))
        return false;
    *out = 0;
    for (size_t i = 0; i < width; i++)
        *out = *out << 8 | (uint8_t)digits.at[i];
    return true;
}

/* A length of `width` bytes, and then that many. */
static inline bool wire_vector(struct slice *rest, size_t width, struct slice *out)
{
    size_t length = 0;

    return wire_number(rest, width, &length) && wire_bytes(rest, length, out);
}

/* An address as certificates and DNS records hold it: 4 bytes or 16. */
static inline struct slice wire_address(const struct address *address)
{
    const struct slice all = {(const char *)address->bytes, sizeof(address->bytes)};

    return address_is_ipv4(address) ? slice_skip(all, all.length - 4) : all;
}
