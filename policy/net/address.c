#include "policy/net/address.h"

#include <string.h>

/* clang-format off */
#define V4(a, b, c, d, bits) {{{[10] = 0xff, 0xff, a, b, c, d}}, ADDRESS_IPV4_OFFSET + (bits)}
#define V6(bits, ...) {{{__VA_ARGS__}}, bits}
/* clang-format on */

/* The first block that holds an address gives its class. */
static const struct {
    struct address_range range;
    enum address_class class;
} blocks[] = {
    {V4(169, 254, 169, 254, 32), ADDRESS_METADATA},                   /* most clouds */
    {V4(169, 254, 170, 2, 32), ADDRESS_METADATA},                     /* AWS ECS */
    {V4(169, 254, 170, 23, 32), ADDRESS_METADATA},                    /* AWS EKS */
    {V4(169, 254, 0, 23, 32), ADDRESS_METADATA},                      /* Tencent */
    {V4(100, 100, 100, 200, 32), ADDRESS_METADATA},                   /* Alibaba */
    {V4(168, 63, 129, 16, 32), ADDRESS_METADATA},                     /* Azure's host agent */
    {V4(192, 0, 0, 192, 32), ADDRESS_METADATA},                       /* Oracle */
    {V6(32, 0xfd, 0x00, 0x0e, 0xc2), ADDRESS_METADATA},               /* AWS */
    {V6(128, 0xfd, 0x20, 0, 0xce, [14] = 2, 0x54), ADDRESS_METADATA}, /* Google */
    {V6(128, 0xfd, 0, 0, 0xc1, [12] = 169, 254, 169, 254), ADDRESS_METADATA}, /* Oracle */

    {V4(127, 0, 0, 0, 8), ADDRESS_LOOPBACK},
    {V4(10, 0, 0, 0, 8), ADDRESS_PRIVATE},
    {V4(172, 16, 0, 0, 12), ADDRESS_PRIVATE},
    {V4(192, 168, 0, 0, 16), ADDRESS_PRIVATE},
    {V4(100, 64, 0, 0, 10), ADDRESS_PRIVATE}, /* carriers' NAT, and mesh VPNs */
    {V4(198, 18, 0, 0, 15), ADDRESS_PRIVATE}, /* benchmarking, and VPNs' synthetic answers */
    {V4(169, 254, 0, 0, 16), ADDRESS_LINK_LOCAL},
    {V4(224, 0, 0, 0, 4), ADDRESS_MULTICAST},
    {V4(0, 0, 0, 0, 8), ADDRESS_RESERVED},    /* Linux delivers 0.0.0.0 to this host */
    {V4(29, 18, 0, 0, 15), ADDRESS_RESERVED}, /* the stub resolver's: see endpoints.h */
    {V4(192, 0, 0, 0, 24), ADDRESS_RESERVED},
    {V4(192, 88, 99, 0, 24), ADDRESS_RESERVED},
    {V4(240, 0, 0, 0, 4), ADDRESS_RESERVED},
    {V4(0, 0, 0, 0, 0), ADDRESS_PUBLIC},

    {V6(128, [15] = 1), ADDRESS_LOOPBACK},
    {V6(7, 0xfc), ADDRESS_PRIVATE},
    {V6(10, 0xfe, 0xc0), ADDRESS_PRIVATE},
    {V6(10, 0xfe, 0x80), ADDRESS_LINK_LOCAL},
    {V6(8, 0xff), ADDRESS_MULTICAST},
    {V6(32, 0x20, 0x01, 0, 0), ADDRESS_RESERVED},       /* Teredo */
    {V6(48, 0x20, 0x01, 0, 2, 0, 0), ADDRESS_RESERVED}, /* benchmarking */
    {V6(96, 0, 0x64, 0xff, 0x9b), ADDRESS_PUBLIC},      /* NAT64: as public as what it wraps */
    {V6(3, 0x20), ADDRESS_PUBLIC},
    {V6(3, 0), ADDRESS_RESERVED},
};

static const struct {
    struct address_range range;
    uint8_t offset;
    uint8_t flip;
} wrappings[] = {
    {V6(96, 0, 0x64, 0xff, 0x9b), 12, 0},       /* NAT64 */
    {V6(48, 0, 0x64, 0xff, 0x9b, 0, 1), 12, 0}, /* NAT64 for local use */
    {V6(96, [8] = 0xff, 0xff), 12, 0},          /* SIIT */
    {V6(96, 0), 12, 0},                         /* IPv4-compatible */
    {V6(16, 0x20, 0x02), 2, 0},                 /* 6to4 */
    {V6(32, 0x20, 0x01, 0, 0), 12, 0xff},       /* Teredo */
};

struct address_range address_range_of(const struct address *address, uint8_t prefix_bits)
{
    struct address_range range = {.prefix_bits = prefix_bits};
    const size_t whole = prefix_bits / 8;

    memcpy(range.first.bytes, address->bytes, whole);
    if (whole < sizeof(address->bytes))
        range.first.bytes[whole] = (uint8_t)(address->bytes[whole] & (0xff00 >> prefix_bits % 8));
    return range;
}

bool address_range_has(const struct address_range *range, const struct address *address)
{
    const struct address_range around = address_range_of(address, range->prefix_bits);

    return memcmp(&around.first, &range->first, sizeof(around.first)) == 0 &&
           address_is_ipv4(address) == address_is_ipv4(&range->first);
}

bool address_range_is_all(const struct address_range *range, enum address_class class)
{
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        if (blocks[i].class == class && blocks[i].range.prefix_bits <= range->prefix_bits &&
            address_range_has(&blocks[i].range, &range->first))
            return true;
    return false;
}

static bool is_isatap(const struct address *address)
{
    return (address->bytes[8] & 0xfc) == 0 && memcmp(address->bytes + 9, "\0\x5e\xfe", 3) == 0;
}

bool address_unwrap(const struct address *address, struct address *inner)
{
    if (address_is_ipv4(address) || address_is_loopback(address))
        return false;
    for (size_t i = 0; i < COUNT_OF(wrappings); i++) {
        if (!address_range_has(&wrappings[i].range, address))
            continue;
        uint8_t four[4];
        for (size_t j = 0; j < sizeof(four); j++)
            four[j] = address->bytes[wrappings[i].offset + j] ^ wrappings[i].flip;
        *inner = address_from_ipv4(four);
        return true;
    }
    if (!is_isatap(address))
        return false;
    *inner = address_from_ipv4(address->bytes + 12);
    return true;
}

static enum address_class class_of_block(const struct address *address)
{
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        if (address_range_has(&blocks[i].range, address))
            return blocks[i].class;
    return ADDRESS_RESERVED;
}

enum address_class address_classify(const struct address *address)
{
    const enum address_class outer = class_of_block(address);
    struct address inner;

    if (!address_unwrap(address, &inner))
        return outer;

    /* ADDRESS_PRIVATE is the easiest class to open, so it never stands in for another. */
    const enum address_class wrapped = class_of_block(&inner);
    if (wrapped == ADDRESS_PUBLIC || (wrapped == ADDRESS_PRIVATE && outer != ADDRESS_PUBLIC))
        return outer;
    return wrapped;
}
