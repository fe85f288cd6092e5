/* What the proxy tells the outside about itself: OTLP logs, /metrics and /healthz. */
#pragma once

#include "proxy/counters.h"
#include "proxy/net/dial.h"

struct telemetry_setup {
    const struct policy *policy; /* what is needed of it is copied */
    const char *run, *command;   /* for records that lack their own; either may be NULL */
    struct dialer *dialer;       /* this and the counters are kept */
    const struct counters *counters;
    void (*on_notice)(void *context, const char *text);
    void *context;
};

struct telemetry;

/* Lasts as long as the process, and opens nothing. A collector is probed once the loop runs. */
struct telemetry *telemetry_new(struct event_base *base, const struct telemetry_setup *setup);

/* Queues a record for the collector, if there is one. */
void telemetry_add(struct telemetry *telemetry, const struct record *record);

/* Answers /metrics and /healthz on a listener, which it takes whatever the result. */
bool telemetry_serve(struct telemetry *telemetry, int listener);

/*
 * Sends what is queued. True if there is something to wait for: `on_done` is then called from the
 * loop, with the setup's context, within about two seconds. Otherwise it is never called.
 */
bool telemetry_finish(struct telemetry *telemetry, void (*on_done)(void *context));
