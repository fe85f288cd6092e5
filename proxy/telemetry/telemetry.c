#include "proxy/telemetry/telemetry.h"

#include <stdlib.h>

#include "proxy/telemetry/monitor.h"

struct telemetry {
    struct event_base *base;
    const struct counters *counters;
    struct exporter_counts exported;
    struct exporter *exporter; /* either may be NULL */
    struct monitor *monitor;
};

struct telemetry *telemetry_new(struct event_base *base, const struct telemetry_setup *setup)
{
    struct telemetry *telemetry = calloc(1, sizeof(*telemetry));

    if (telemetry == NULL)
        return NULL;
    telemetry->base = base;
    telemetry->counters = setup->counters;
    if (!setup->policy->telemetry.otlp.is_set)
        return telemetry;

    telemetry->exporter = exporter_new(base, setup, &telemetry->exported);
    if (telemetry->exporter != NULL)
        return telemetry;
    free(telemetry);
    return NULL;
}

void telemetry_add(struct telemetry *telemetry, const struct record *record)
{
    if (telemetry->exporter != NULL)
        exporter_add(telemetry->exporter, record);
}

bool telemetry_serve(struct telemetry *telemetry, int listener)
{
    monitor_free(telemetry->monitor);
    telemetry->monitor =
        monitor_new(telemetry->base, listener, telemetry->counters, &telemetry->exported);
    return telemetry->monitor != NULL;
}

bool telemetry_finish(struct telemetry *telemetry, void (*on_done)(void *context))
{
    return telemetry->exporter != NULL && exporter_finish(telemetry->exporter, on_done);
}
