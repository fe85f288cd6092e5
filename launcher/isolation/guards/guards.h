/* Which kernel mechanism holds what, on this host and in this isolation. */
#pragma once

#include <stdbool.h>

/* What keeps the command from the Unix sockets of processes outside. */
enum unix_guard {
    UNIX_REFUSED, /* it can make none but connected pairs */
    UNIX_BY_BROKER,
    UNIX_BY_LANDLOCK,
};

struct guards {
    int landlock_abi;  /* 0 without Landlock */
    bool shares_host;  /* no namespaces: the host's files, processes and network are in view */
    bool open_network; /* tier = open */
    enum unix_guard unix_guard;
};

static inline bool guards_need_broker(const struct guards *guards)
{
    return guards->shares_host || guards->unix_guard == UNIX_BY_BROKER;
}

/* Whether it is the broker, and no network namespace, that keeps the command off the network. */
static inline bool guards_broker_network(const struct guards *guards)
{
    return guards->shares_host && !guards->open_network;
}

static inline bool guards_broker_connect(const struct guards *guards)
{
    return guards_broker_network(guards) || guards->unix_guard == UNIX_BY_BROKER;
}
