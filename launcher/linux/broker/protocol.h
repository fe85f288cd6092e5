/* The messages between the supervisor and the broker. Neither ever waits for the other. */
#pragma once

#include "launcher/backend/inet.h"
#include "launcher/linux/guards/guards.h"
#include "policy/files/attempt.h"

enum order_kind {
    ORDER_START,    /* the first, with the descriptors of enum start_fd */
    ORDER_PORTS,    /* the host's loopback ports that the rules allow */
    ORDER_LISTENER, /* with the filter's listener */
    ORDER_FINISH,
};

struct order {
    enum order_kind kind;
    struct guards guards;
    uint16_t proxy_port;
    uint8_t ports[(UINT16_MAX + 1) / 8]; /* a bit for each */
};

enum start_fd {
    START_LISTS, /* a file of packed lists: sockets, writable paths, blocked names, file copies */
    START_DIAGNOSTICS, /* a sock_diag socket in the sandbox's network */
    START_INSIDE,      /* the supervisor's listener inside */
    START_LAST,        /* the user namespace; in the fallback the proxy's listener, if any */
};

enum report_kind {
    REPORT_FAILED,     /* why the broker ends */
    REPORT_BLOCKED,    /* the name of a program that it did not let run */
    REPORT_NAMESPACE,  /* the name of a program that it refused a user namespace */
    REPORT_CONNECTION, /* with a connection for the proxy */
    REPORT_ATTEMPT,    /* a path that was traced */
    REPORT_GAP,        /* some were dropped, as too many were waiting */
    REPORT_LAST,       /* the answer to ORDER_FINISH */
};

/* A text without its NUL may follow it in the same message. */
struct report {
    enum report_kind kind;
    struct inet_end dialled; /* for a connection; the port is 0 for the proxy's own */
    enum attempt_kind attempt;
    enum attempt_found found;
};
