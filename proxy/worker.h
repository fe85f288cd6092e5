/*
 * A worker is one thread with one event loop. A connection stays on the worker that it was given
 * to, so its own state needs no lock. The first worker also accepts connections, talks to the
 * supervisor, and runs the stub resolver and telemetry.
 */
#pragma once

#include "proxy/clients/clients.h"
#include "proxy/dns/stub.h"
#include "proxy/gate/programs.h"
#include "proxy/gate/questions.h"
#include "proxy/gate/report.h"
#include "proxy/net/dial.h"
#include "proxy/net/interfaces.h"
#include "proxy/net/pipes.h"
#include "proxy/secrets/secrets.h"

struct worker {
    /* The same in every worker. These are constant, or lock themselves. */
    struct workers *all;
    bool standalone;
    const struct places *places; /* for hints */
    const struct secrets *secrets;
    struct tls_context *tls;
    struct clients *clients;
    struct stub *stub;
    struct dialer *dialer;
    struct questions *questions;
    struct programs *programs; /* NULL where there is no sandbox */
    struct report *report;
    struct counters *counters;
    struct event *drained; /* made active when the last connection of a drain has closed */

    /* A reload replaces these between callbacks, so keep no pointer into them past one. */
    const struct rules *rules;
    uint64_t approval_timeout_ms;
    size_t max_connections;

    /* Its own. A new worker copies all that stands before `base` from the first. */
    struct event_base *base;
    struct pipes *pipes;
    struct interfaces interfaces;
    LIST_HEAD(, connection) connections;
    _Atomic size_t load;      /* those, and the ones in its inbox */
    struct event *sweep;      /* closes connections that have long been silent */
    struct event *open_check; /* records those that have been open for a second */
    bool is_checking_open;

    /* The first worker's alone. */
    LIST_HEAD(, listener) listeners;
    int spare_fd;             /* given up to answer a client when no other is left */
    int64_t next_eviction_ms; /* until then, no connection can lose its place */
};
