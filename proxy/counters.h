/* What the proxy counts for /metrics, over all workers. Folding the log does not change these. */
#pragma once

#include "logs/record.h"

struct counters {
    _Atomic uint64_t accepted, open; /* connections from clients */
    _Atomic uint64_t places;         /* what max_connections limits: see connections_reserve */
    _Atomic uint64_t turned_away;    /* over a cap, or with no descriptor to spare */
    _Atomic uint64_t unauthenticated;
    _Atomic uint64_t allowed, learned, failed;
    _Atomic uint64_t refused[REASON_MALFORMED + 1];
    _Atomic uint64_t bytes_sent, bytes_received; /* to and from the hosts */
    _Atomic uint64_t questions_waiting;
    _Atomic uint64_t reloads, reloads_failed;
    _Atomic uint64_t records_dropped; /* while the supervisor was not reading */
    _Atomic bool draining;
};
