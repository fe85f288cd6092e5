/* IPv4 and IPv6 sockets on this host: its addresses, listening, and the ends of a connection. */
#pragma once

#include "policy/net/target.h"

enum {
    INET_DNS_PORT = 53
};

struct inet_end {
    struct address address;
    uint16_t port;
};

extern const struct address inet_loopback4, inet_loopback6, inet_any4, inet_any6;

bool inet_same_address(const struct address *one, const struct address *other);
bool inet_same_end(const struct inet_end *one, const struct inet_end *other);

/* A socket's own end, and its peer's. False if it has none in IPv4 or IPv6. */
bool inet_near_end(int socket, struct inet_end *end);
bool inet_far_end(int socket, struct inet_end *end);

/* Binds and listens, at any free port for 0. Returns the port, or 0 with errno set. Accepts -1. */
uint16_t inet_listen(int socket, const struct address *address, uint16_t port);
