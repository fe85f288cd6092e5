#include "launcher/supervisor/publish.h"

#include <errno.h>
#include <stdlib.h>

#include "launcher/supervisor/listener.h"
#include "policy/config/storage.h"
#include "policy/time/arrivals.h"
#include "policy/time/clock.h"
#include "policy/time/loop.h"

enum {
    DIALS_MAX = 64,
    DIAL_MS = 5000,
};

/* A server may have bound either, on each side: "localhost" is often ::1 alone. */
static const char *const loopbacks[] = {"127.0.0.1", "::1"};

struct door {
    struct publish *publish;
    int listener;
    uint16_t port;
    struct arrivals arrivals;
    bool was_reported;
};

struct dial {
    struct door *door; /* NULL in a free slot */
    int outside, inside;
    size_t next_loopback;
    struct event *ready;
};

struct publish {
    const struct supervisor *supervisor;
    struct sandbox *sandbox;
    struct dial dials[DIALS_MAX];
    size_t door_count;
    struct door doors[];
};

static void end_dial(struct dial *dial)
{
    loop_drop(&dial->ready);
    storage_close(&dial->outside);
    storage_close(&dial->inside);
    dial->door = NULL;
}

static void give_up(struct dial *dial, const char *why)
{
    struct door *door = dial->door;

    if (!door->was_reported)
        console_say(door->publish->supervisor->console, "published port %u: %s", door->port, why);
    door->was_reported = true;
    end_dial(dial);
}

static void dial_next(struct dial *dial);

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    struct dial *dial = context;
    struct fault fault;
    int error = 0;
    socklen_t length = sizeof(error);

    if (!(what & EV_WRITE))
        give_up(dial, "the server inside did not accept a connection in time");
    else if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length) != 0 || error != 0)
        dial_next(dial);
    else if (proxy_join(dial->door->publish->supervisor->proxy, storage_take(&dial->outside),
                        storage_take(&dial->inside), &fault))
        end_dial(dial);
    else
        give_up(dial, fault.text);
}

static bool dial_inside(struct dial *dial, const char *loopback)
{
    const struct publish *publish = dial->door->publish;
    struct sockaddr_storage address;
    struct target target;

    loop_drop(&dial->ready);
    storage_close(&dial->inside);
    if (!target_from_host(&target, slice_of(loopback), dial->door->port))
        return false;

    const socklen_t length = address_to_socket(&target.address, target.port, &address);
    dial->inside = sandbox_socket(publish->sandbox, address.ss_family);
    if (dial->inside < 0 ||
        (connect(dial->inside, (const struct sockaddr *)&address, length) != 0 &&
         errno != EINPROGRESS))
        return false;
    dial->ready = event_new(publish->supervisor->base, dial->inside, EV_WRITE, on_ready, dial);
    return loop_timer(dial->ready, clock_limit("PUBLISH", DIAL_MS));
}

static void dial_next(struct dial *dial)
{
    while (dial->next_loopback < COUNT_OF(loopbacks))
        if (dial_inside(dial, loopbacks[dial->next_loopback++]))
            return;
    give_up(dial, "nothing inside the sandbox is listening on it");
}

/* Such a port would lead from the host to the sandbox and back again, without end. */
static bool is_brought_in(const struct policy *policy, uint16_t port)
{
    struct target target;

    return target_from_host(&target, slice_of("localhost"), port) &&
           rules_judge(policy->network.rules, NULL, &target).outcome == OUTCOME_ALLOW;
}

static const char both_ways[] = "an allow rule for localhost covers it too; remove one of the two";

static void on_arrival(evutil_socket_t listener, short what, void *context)
{
    struct door *door = context;
    struct publish *publish = door->publish;
    struct dial *dial = publish->dials;
    int fd = -1;

    (void)what;
    while (dial < publish->dials + DIALS_MAX && dial->door != NULL)
        dial++;
    if (dial < publish->dials + DIALS_MAX)
        fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        arrivals_rest(&door->arrivals);
        return;
    }
    *dial = (struct dial){.door = door, .outside = fd, .inside = -1};
    if (is_brought_in(publish->supervisor->policy, door->port))
        give_up(dial, both_ways);
    else
        dial_next(dial);
}

static bool open_doors(struct publish *publish, uint16_t port, struct fault *fault)
{
    struct target where;

    if (is_brought_in(publish->supervisor->policy, port))
        return fault_set(fault, "cannot publish port %u: %s", port, both_ways);
    for (size_t i = 0; i < COUNT_OF(loopbacks); i++) {
        if (!target_from_host(&where, slice_of(loopbacks[i]), port))
            continue;

        const int listener = listener_open(&where, fault);
        if (listener >= 0)
            publish->doors[publish->door_count++] =
                (struct door){.publish = publish, .listener = listener, .port = port};
        else if (i == 0 || (errno != EAFNOSUPPORT && errno != EADDRNOTAVAIL))
            return fault_set(fault, "%s; publish another port, or free this one", fault->text);
    }
    return true;
}

struct publish *publish_open(const struct supervisor *supervisor, struct fault *fault)
{
    const size_t count = supervisor->launched->network.publish_count;
    struct publish *publish =
        calloc(1, sizeof(*publish) + count * COUNT_OF(loopbacks) * sizeof(struct door));

    if (publish == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    publish->supervisor = supervisor;
    for (size_t i = 0; i < count; i++) {
        if (!open_doors(publish, supervisor->launched->network.publish[i], fault)) {
            publish_free(publish);
            return NULL;
        }
    }
    return publish;
}

static void close_doors(struct publish *publish)
{
    while (publish->door_count > 0) {
        struct door *door = &publish->doors[--publish->door_count];
        arrivals_stop(&door->arrivals);
        storage_close(&door->listener);
    }
}

bool publish_start(struct publish *publish, struct sandbox *sandbox, struct fault *fault)
{
    struct event_base *base = publish->supervisor->base;

    if (sandbox_shares_loopback(sandbox))
        close_doors(publish);
    publish->sandbox = sandbox;
    for (size_t i = 0; i < publish->door_count; i++) {
        struct door *door = &publish->doors[i];
        if (!arrivals_watch(&door->arrivals, base, door->listener, on_arrival, door))
            return fault_memory(fault);
    }
    return true;
}

void publish_free(struct publish *publish)
{
    if (publish == NULL)
        return;
    for (size_t i = 0; i < DIALS_MAX; i++)
        if (publish->dials[i].door != NULL)
            end_dial(&publish->dials[i]);
    close_doors(publish);
    free(publish);
}
