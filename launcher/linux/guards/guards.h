/* Which kernel mechanism holds what, on this host and in this isolation. */
#pragma once

#include <stdbool.h>

/* The first Landlock ABI that has each feature. */
enum {
    LANDLOCK_ABI_REFER = 2,
    LANDLOCK_ABI_TRUNCATE = 3,
    LANDLOCK_ABI_TCP = 4,
    LANDLOCK_ABI_IOCTL = 5,
    LANDLOCK_ABI_SCOPES = 6,
    LANDLOCK_ABI_UNIX = 9,
};

/* What keeps the command from the Unix sockets of processes outside. */
enum unix_guard {
    UNIX_REFUSED, /* it can make none but connected pairs */
    UNIX_BY_BROKER,
    UNIX_BY_LANDLOCK,
};

/* Which private copies the broker helps the command to remove. */
enum copies_guard {
    COPIES_NONE,
    COPIES_OF_FOLDERS,
    COPIES_OF_FILES, /* too; so it is also shown each call that removes or creates a file */
};

struct guards {
    int landlock_abi;  /* 0 without Landlock */
    bool shares_host;  /* no namespaces: the host's files, processes and network are in view */
    bool open_network; /* tier = open */
    enum copies_guard copies;
    bool traces; /* the broker is shown the calls that name a file */
    enum unix_guard unix_guard;
};

static inline bool guards_need_broker(const struct guards *guards)
{
    return guards->shares_host || guards->unix_guard == UNIX_BY_BROKER || guards->traces ||
           guards->copies != COPIES_NONE;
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
