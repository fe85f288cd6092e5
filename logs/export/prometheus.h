/* The text format in which Prometheus reads metrics. */
#pragma once

#include "policy/base/buffer.h"

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Every string is a constant of postern's own, so none is escaped. */
struct sample {
    const char *name; /* without "postern_"; a counter's ends in "_total" */
    const char *help; /* NULL for a further sample of the metric before */
    uint64_t value;
    const char *label, *label_value; /* or NULL */
};

void prometheus_add(const struct sample *sample, struct buffer *out);
