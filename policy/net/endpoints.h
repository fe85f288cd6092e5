/* How a sandbox reaches the proxy: what the launcher, which makes the sockets, and it agree on. */
#pragma once

#include "policy/net/target.h"

enum proxy_socket {
    PROXY_SOCKET_FRONT,       /* a listener for HTTP and SOCKS5 */
    PROXY_SOCKET_TRANSPARENT, /* a listener whose connections' local address is their target */
    PROXY_SOCKET_DNS_UDP,
    PROXY_SOCKET_DNS_TCP,
    PROXY_SOCKET_METRICS,
};

enum {
    PROXY_TOKEN_MAX = 64 /* bytes in the password of a run's front, where it needs one */
};

/* A socket inside the sandbox, as the proxy knows it from the other end. */
struct socket_ends {
    struct address from, to;
    uint16_t from_port, to_port;
    uint16_t protocol; /* IPPROTO_TCP or IPPROTO_UDP */
};

/* A connection that is handed over with this host as its target is one to the stub resolver. */
#define PROXY_STUB_HOST "stub.invalid"

/*
 * The stub resolver answers from 29.18.0.0/15. Clients that guard against request forgery, such as
 * Gemini's web_fetch, refuse every range that is set aside, so this one has to look public. It is
 * part of a military block with no public service. A connection to it ends at the proxy, and the
 * table in address.c keeps the proxy from dialling it.
 */
#define PROXY_SYNTHETIC_NETWORK 0x1d120000U
enum {
    PROXY_SYNTHETIC_BITS = 15
};

/* The addresses that a sandbox with a network namespace has beside loopback. */
#define SANDBOX_ADDRESS4 "198.18.0.1"
#define SANDBOX_ADDRESS6 "fd70:6f73:746e::1"
