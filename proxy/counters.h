/* What the proxy counts for /metrics. Folding the log does not change these. */
#pragma once

#include "logs/record.h"

struct counters {
    uint64_t accepted, open; /* connections from clients */
    uint64_t turned_away;    /* over a cap, or with no descriptor to spare */
    uint64_t unauthenticated;
    uint64_t allowed, learned, failed;
    uint64_t refused[REASON_MALFORMED + 1];
    uint64_t bytes_sent, bytes_received; /* to and from the hosts */
    uint64_t questions_waiting;
    uint64_t reloads, reloads_failed;
    uint64_t records_dropped; /* while the supervisor was not reading */
    bool draining;
};
