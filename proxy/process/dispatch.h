/* Acts on the supervisor's messages: take a socket, reload, drain or stop. */
#pragma once

#include "proxy/control/startup.h"
#include "proxy/telemetry/telemetry.h"
#include "proxy/worker.h"

struct process {
    struct startup startup;
    struct worker worker; /* the first */
    struct counters counters;
    struct event *control;
    struct outbox *outbox;
    struct telemetry *telemetry;
    struct rules *rules;
    struct buffer parts;  /* the pieces of a long message, so far */
    uint64_t descriptors; /* how many it may have open */
    bool is_stopping;
    char packet[CONTROL_MESSAGE_MAX];
};

/* Has the loop handle what arrives on the socket. False when out of memory. */
bool dispatch_watch(struct process *process, int socket);

/* Puts settings in force, or changes none of them. */
bool dispatch_apply(struct process *process, struct slice bytes, struct fault *fault);

/* Hands a line of the log to telemetry. `context` is the process. */
void dispatch_export(void *context, struct slice line);
