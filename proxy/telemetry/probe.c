/* The probe that the proxy makes at its start, made from a process that runs no proxy. */
#include "logs/export/otlp.h"
#include "proxy/proxy.h"
#include "proxy/telemetry/collector.h"
#include "proxy/threads/thread.h"
#include "proxy/tls/context.h"

struct probe {
    struct event_base *base;
    struct post_result result;
};

static void on_result(void *context, const struct post_result *result)
{
    struct probe *probe = context;

    probe->result = *result;
    (void)event_base_loopbreak(probe->base);
}

static void run_probe(struct probe *probe, const struct policy *policy, struct tls_context *tls)
{
    struct dialer *dialer = dialer_new(probe->base, tls);
    struct collector *collector = NULL;

    if (dialer != NULL && dialer_set_upstream(dialer, &policy->network.upstream))
        collector = collector_new(probe->base, dialer, policy, on_result, probe);
    if (collector != NULL) {
        collector_post(collector, slice_of(OTLP_EMPTY_REQUEST), COLLECTOR_PROBE_MS);
        (void)event_base_dispatch(probe->base); /* if it fails, so has the probe */
    }
    collector_free(collector);
    dialer_free(dialer);
}

bool proxy_probe_telemetry(const struct policy *policy, struct fault *fault)
{
    struct probe probe = {.result.fault = {"cannot try the telemetry endpoint: out of memory"}};

    if (!policy->telemetry.otlp.is_set)
        return true;

    struct tls_context *tls = tls_context_for_client(policy, fault);
    if (tls == NULL)
        return false;
    probe.base = thread_new_loop();
    if (probe.base != NULL) {
        run_probe(&probe, policy, tls);
        event_base_free(probe.base);
    }
    tls_context_free(tls);
    *fault = probe.result.fault;
    return probe.result.outcome == POST_ACCEPTED;
}
