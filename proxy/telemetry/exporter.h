/* Queues records for a collector, and sends them in batches. A slow collector delays no client. */
#pragma once

#include "proxy/telemetry/telemetry.h"

enum {
    EXPORTER_QUEUE_BYTES = 4 * 1024 * 1024, /* a record that would pass this is dropped */
    EXPORTER_BATCH_RECORDS = 512,
    EXPORTER_BATCH_BYTES = 1024 * 1024,
    EXPORTER_DELAY_MS = 1000, /* before a batch that is not full is sent */
    EXPORTER_BACKOFF_MAX_MS = 30000,
    EXPORTER_FINISH_MS = 2000,
};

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
