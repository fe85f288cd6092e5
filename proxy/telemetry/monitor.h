/* The small HTTP server of /metrics and /healthz. */
#pragma once

#include "proxy/telemetry/exporter.h"

struct monitor;

/* Takes the listener whatever the result. The counts outlive the monitor. */
struct monitor *monitor_new(struct event_base *base, int listener, const struct counters *counters,
                            const struct exporter_counts *exported);

void monitor_free(struct monitor *monitor);
