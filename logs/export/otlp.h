/* Records as OpenTelemetry logs, in the JSON encoding of OTLP. */
#pragma once

#include "logs/record.h"
#include "policy/base/list.h"

/* Appends one LogRecord, with no newline in it. */
void otlp_add_record(const struct record *record, struct buffer *out);

/*
 * A request is its opening, then LogRecords with commas between, then OTLP_CLOSING. `resource`
 * holds NAME=VALUE, and may replace postern's own service.name and service.version.
 */
void otlp_add_opening(const struct list *resource, struct buffer *out);
#define OTLP_CLOSING "]}]}]}"

/* A request that a collector accepts and stores nothing of. */
#define OTLP_EMPTY_REQUEST "{\"resourceLogs\":[]}"

/* How many records a collector's reply says that it rejected. */
uint64_t otlp_rejected(struct slice reply);
