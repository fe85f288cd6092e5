#include "launcher/supervisor/standby.h"

#include <stdlib.h>

#include "policy/config/storage.h"
#include "policy/time/loop.h"

/* One more starts the proxy. */
enum {
    HELD_MAX = 16
};

struct standby {
    struct supervisor *supervisor;
    bool has_failed;
    size_t count;
    struct held {
        enum proxy_socket kind;
        int fd;
        struct event *use;
    } held[HELD_MAX];
};

static void hand_over(const struct standby *standby, enum proxy_socket kind, int fd)
{
    struct fault fault;

    if (standby->has_failed)
        storage_close(&fd);
    else if (!proxy_adopt(standby->supervisor->proxy, kind, fd, &fault))
        console_say(standby->supervisor->console, "%s", fault.text);
}

static void wake(struct standby *standby)
{
    struct supervisor *supervisor = standby->supervisor;
    struct fault fault;

    if (supervisor->proxy != NULL || standby->has_failed)
        return;
    standby->has_failed = !supervisor_start_proxy(supervisor, &fault);
    if (standby->has_failed)
        supervisor->events.on_proxy_exit(supervisor->events.context, fault.text);
    while (standby->count > 0) {
        struct held *held = &standby->held[--standby->count];
        loop_drop(&held->use);
        hand_over(standby, held->kind, held->fd);
    }
}

static void on_use(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    wake(context);
}

static bool is_needed_at_launch(const struct policy *policy)
{
    if (policy->network.publish_count > 0 || policy->telemetry.otlp.is_set)
        return true;
    return policy->network.tier == TIER_PROXY_ONLY &&
           (policy->secret_count > 0 || rules_inspect_any(policy->network.rules) ||
            policy->tls.ca.count > 0 || policy->network.upstream.tls);
}

struct standby *standby_new(struct supervisor *supervisor, struct fault *fault)
{
    if (is_needed_at_launch(supervisor->launched) && !supervisor_start_proxy(supervisor, fault))
        return NULL;

    struct standby *standby = calloc(1, sizeof(*standby));
    if (standby == NULL)
        (void)fault_memory(fault);
    else
        standby->supervisor = supervisor;
    return standby;
}

void standby_end(struct standby *standby)
{
    if (standby->supervisor->launched->network.tier == TIER_PROXY_ONLY)
        wake(standby);
}

void standby_adopt(struct standby *standby, enum proxy_socket kind, int fd)
{
    struct event *use = NULL;

    if (standby->supervisor->proxy == NULL && !standby->has_failed && standby->count < HELD_MAX)
        use = loop_watch(standby->supervisor->base, fd, EV_READ, on_use, standby);
    if (use != NULL) {
        standby->held[standby->count++] = (struct held){kind, fd, use};
        return;
    }
    wake(standby);
    hand_over(standby, kind, fd);
}

void standby_serve(struct standby *standby, int fd, const struct target *target)
{
    struct fault fault;

    wake(standby);
    /* The connection is closed on failure, and a proxy that has ended was reported then. */
    if (standby->has_failed)
        storage_close(&fd);
    else
        (void)proxy_serve(standby->supervisor->proxy, fd, target, &fault);
}

void standby_free(struct standby *standby)
{
    if (standby == NULL)
        return;
    for (size_t i = 0; i < standby->count; i++) {
        loop_drop(&standby->held[i].use);
        storage_close(&standby->held[i].fd);
    }
    free(standby);
}
