/* Queues records for a collector, and sends them in batches. A slow collector delays no client. */
#pragma once

#include "proxy/telemetry/telemetry.h"

/* In records. */
struct exporter_counts {
    uint64_t sent, dropped, queued;
};

struct exporter;

/* As their namesakes in telemetry.h, for a policy that names a collector. */
struct exporter *exporter_new(struct event_base *base, const struct telemetry_setup *setup,
                              struct exporter_counts *counts);
void exporter_add(struct exporter *exporter, const struct record *record);
bool exporter_finish(struct exporter *exporter, void (*on_done)(void *context));
void exporter_free(struct exporter *exporter);
