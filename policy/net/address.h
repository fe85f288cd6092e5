/* Ranges of addresses, and the classes that a name is not allowed to lead to. */
#pragma once

#include "policy/net/target.h"

enum address_class {
    ADDRESS_PUBLIC,
    ADDRESS_PRIVATE,
    ADDRESS_LOOPBACK,
    ADDRESS_LINK_LOCAL,
    ADDRESS_MULTICAST,
    ADDRESS_METADATA,
    ADDRESS_RESERVED,
    ADDRESS_OWN, /* one of this host's */
};

enum {
    ADDRESS_BITS = 128,
    ADDRESS_IPV4_OFFSET = 96, /* the bits that precede an IPv4 address */
};

struct address_range {
    struct address first;
    uint8_t prefix_bits; /* of all 128 */
};

/* Never ADDRESS_OWN, which only the host's interfaces can tell. */
enum address_class address_classify(const struct address *address);

/* Finds the IPv4 address that NAT64, 6to4, Teredo and their kin would deliver to. */
bool address_unwrap(const struct address *address, struct address *inner);

/* The range of that size which holds the address. */
struct address_range address_range_of(const struct address *address, uint8_t prefix_bits);

/* An IPv6 range, even ::/0, holds no IPv4 address. */
bool address_range_has(const struct address_range *range, const struct address *address);

/* Whether the range lies wholly in one block of that class, which is not ADDRESS_PUBLIC. */
bool address_range_is_all(const struct address_range *range, enum address_class class);
