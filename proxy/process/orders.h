/* What the proxy does when the supervisor says so: take a socket, reload, drain or stop. */
#pragma once

#include "proxy/server.h"
#include "proxy/telemetry/telemetry.h"

struct process {
    struct server server;
    struct event *orders;
    struct outbox *outbox;
    struct telemetry *telemetry;
    struct rules *reloaded_rules; /* the first rules belong to the inherited policy */
    struct buffer next_settings;
    uint64_t descriptors; /* how many it may have open */
    bool is_stopping;
    char packet[CONTROL_MESSAGE_MAX];
};

/* Has the loop obey what arrives on the socket. False when out of memory. */
bool orders_watch(struct process *process, int socket);

/* Puts settings in force, or changes none of them. */
bool orders_apply(struct process *process, struct slice bytes, struct fault *fault);
