/* The canonical form of a destination. The value that is checked is the one dialled and logged. */
#pragma once

#include <sys/socket.h>

#include "policy/base/slice.h"

enum {
    HOST_MAX = 253,
    TARGET_TEXT_SIZE = HOST_MAX + sizeof("[]:65535"),
};

/* In network order. IPv4 is held as ::ffff:a.b.c.d, so one address has one form. */
struct address {
    uint8_t bytes[16];
};

struct target {
    char host[HOST_MAX + 1]; /* lower case ASCII, no trailing dot, no brackets */
    uint16_t port;           /* 0 for a name that is only being looked up */
    bool is_address;
    struct address address; /* when is_address */
};

/* Reads HOST[:PORT] as it comes off the wire. With no `default_port`, a port is required. */
bool target_parse(struct target *target, struct slice authority, uint16_t default_port);

/* Reads a bare name or address, as SOCKS, DNS and TLS carry it. */
bool target_from_host(struct target *target, struct slice host, uint16_t port);

/* Writes the canonical form of a name. False for an address too. */
bool target_copy_name(struct slice name, char out[HOST_MAX + 1]);

void target_from_address(struct target *target, const struct address *address, uint16_t port);

/* Writes HOST:PORT, with brackets round IPv6 and no port if it is 0. Returns `out`. */
const char *target_format(const struct target *target, char out[TARGET_TEXT_SIZE]);

/* Reads dotted IPv4, or IPv6 with no brackets and no zone. */
bool address_parse(struct address *address, struct slice text);

struct address address_from_ipv4(const void *four_bytes);
bool address_is_ipv4(const struct address *address);
bool address_is_loopback(const struct address *address);

/* False for a family that is neither IPv4 nor IPv6. `port` may be NULL. */
bool address_from_socket(const struct sockaddr *from, struct address *address, uint16_t *port);

/* The same for the address that a socket is bound to. */
bool address_of_socket(int fd, struct address *address, uint16_t *port);

/* Returns the length of what it wrote. */
socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *out);
