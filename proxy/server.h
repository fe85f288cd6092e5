/* What every connection in the proxy process shares. proxy/process owns all of it. */
#pragma once

#include "proxy/clients/clients.h"
#include "proxy/dns/stub.h"
#include "proxy/gate/questions.h"
#include "proxy/gate/report.h"
#include "proxy/net/dial.h"
#include "proxy/net/interfaces.h"
#include "proxy/net/pipes.h"
#include "proxy/secrets/secrets.h"

struct server {
    struct event_base *base;
    bool standalone;
    const struct places *places; /* for hints */

    /* A reload replaces these, so no pointer into them may be kept past a turn of the loop. */
    const struct rules *rules;
    uint64_t approval_timeout_ms;
    size_t max_connections;

    struct tls_context *tls;
    struct secrets *secrets;
    struct clients *clients;
    struct stub *stub;
    struct dialer *dialer;
    struct pipes *pipes;
    struct interfaces interfaces;
    struct questions *questions;
    struct report *report;
    struct counters counters;

    LIST_HEAD(, connection) connections;
    LIST_HEAD(, listener) listeners;
    struct event *sweep;   /* closes connections that have long been silent */
    struct event *drained; /* made active when the last connection of a drain has closed */
    int spare_fd;          /* given up to answer a client when no other is left */
};
