#include "launcher/supervisor/publish.h"

#include <errno.h>
#include <stdlib.h>

#include "launcher/supervisor/listener.h"
#include "logs/format/json.h"
#include "policy/base/arrivals.h"
#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/loop.h"
#include "policy/base/storage.h"

enum {
    DIALS_MAX = 64,
    DIAL_MS = 5000,
    SERVERS_MAX = 128,
    SERVERS_POLL_MS = 500,
    /* Of unpublished servers, only a few are named, and none on a port picked at random. */
    HINTS_MAX = 8,
    RANDOM_PORTS_FROM = 32768,
};

/* Both are listened on outside and tried inside, since "localhost" often means ::1 alone. */
static const char *const loopbacks[] = {"127.0.0.1", "::1"};

/* One published port. */
struct forward {
    struct forward *next;
    struct publish *publish;
    struct port_mapping mapping;
    int listeners[COUNT_OF(loopbacks)]; /* -1 where there is none */
    struct arrivals arrivals[COUNT_OF(loopbacks)];
    bool was_announced, has_failed;
};

struct dial {
    struct forward *forward; /* NULL in a free slot */
    int outside, inside;
    size_t next_loopback;
    struct event *ready;
};

struct publish {
    const struct supervisor *supervisor;
    struct sandbox *sandbox;
    struct dial dials[DIALS_MAX];
    struct forward *forwards;
    struct event *servers_poll;
    uint16_t hinted[HINTS_MAX];
    size_t hint_count;
};

static const char no_server[] = "nothing inside the sandbox is listening on it";
static const char both_ways[] = "an allow rule for localhost covers it too; remove one of the two";

static void end_dial(struct dial *dial)
{
    loop_drop(&dial->ready);
    storage_close(&dial->outside);
    storage_close(&dial->inside);
    dial->forward = NULL;
}

static void give_up(struct dial *dial, const char *why)
{
    struct forward *forward = dial->forward;

    if (!forward->has_failed)
        console_say(forward->publish->supervisor->console, "published port %u: %s",
                    forward->mapping.port, why);
    forward->has_failed = true;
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
    else if (proxy_join(dial->forward->publish->supervisor->proxy, storage_take(&dial->outside),
                        storage_take(&dial->inside), &fault))
        end_dial(dial);
    else
        give_up(dial, fault.text);
}

static bool dial_inside(struct dial *dial, const char *loopback)
{
    const struct publish *publish = dial->forward->publish;
    struct sockaddr_storage address;
    struct target target;

    loop_drop(&dial->ready);
    storage_close(&dial->inside);
    if (!target_from_host(&target, slice_of(loopback), dial->forward->mapping.port))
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
    give_up(dial, no_server);
}

/*
 * Whether a rule lets the sandbox reach this port on the host. Publishing it too would make
 * connections go round in a loop.
 */
static bool is_allowed_inward(const struct policy *policy, uint16_t port)
{
    struct target target;

    return target_from_host(&target, slice_of("localhost"), port) &&
           rules_judge(policy->network.rules, NULL, &target).outcome == OUTCOME_ALLOW;
}

struct servers_inside {
    struct sandbox_server at[SERVERS_MAX];
    size_t count;
};

static void list_servers(const struct publish *publish, struct servers_inside *servers)
{
    servers->count = sandbox_servers(publish->sandbox, servers->at, SERVERS_MAX);
}

/* The program that listens on a port, or NULL. */
static const char *program_on(const struct servers_inside *servers, uint16_t port)
{
    for (size_t i = 0; i < servers->count; i++)
        if (servers->at[i].port == port)
            return servers->at[i].program;
    return NULL;
}

static bool has_server(const struct publish *publish, uint16_t port)
{
    struct servers_inside servers;

    list_servers(publish, &servers);
    return program_on(&servers, port) != NULL;
}

static void on_arrival(evutil_socket_t listener, short what, void *context)
{
    struct forward *forward = context;
    struct publish *publish = forward->publish;
    struct dial *dial = publish->dials;
    int fd = -1;

    (void)what;
    while (dial < publish->dials + DIALS_MAX && dial->forward != NULL)
        dial++;
    if (dial < publish->dials + DIALS_MAX)
        fd = fd_accept(listener, NULL, NULL);
    if (fd < 0) {
        arrivals_rest(&forward->arrivals[listener == forward->listeners[0] ? 0 : 1]);
        return;
    }
    *dial = (struct dial){.forward = forward, .outside = fd, .inside = -1};
    if (is_allowed_inward(publish->supervisor->policy, forward->mapping.port))
        give_up(dial, both_ways);
    else if (sandbox_shares_loopback(publish->sandbox) &&
             !has_server(publish, forward->mapping.port))
        give_up(dial, no_server); /* whatever has that port is not the sandbox's */
    else
        dial_next(dial);
}

static void close_listeners(struct forward *forward)
{
    for (size_t i = 0; i < COUNT_OF(loopbacks); i++) {
        arrivals_stop(&forward->arrivals[i]);
        storage_close(&forward->listeners[i]);
    }
}

static bool open_listeners(struct forward *forward, struct fault *fault)
{
    struct target where;

    for (size_t i = 0; i < COUNT_OF(loopbacks); i++) {
        if (!target_from_host(&where, slice_of(loopbacks[i]), forward->mapping.host_port))
            continue;
        forward->listeners[i] = listener_open(&where, fault);
        if (forward->listeners[i] < 0 &&
            (i == 0 || (errno != EAFNOSUPPORT && errno != EADDRNOTAVAIL)))
            return fault_set(fault, "%s; publish another port, as HOST_PORT:%u, or free this one",
                             fault->text, forward->mapping.port);
    }
    return true;
}

/* A server on the host's own loopback holds its port itself. */
static bool needs_no_listener(const struct publish *publish, struct port_mapping mapping)
{
    return publish->sandbox != NULL && sandbox_shares_loopback(publish->sandbox) &&
           mapping.host_port == mapping.port;
}

static bool start_forward(struct forward *forward, struct fault *fault)
{
    const struct publish *publish = forward->publish;

    if (needs_no_listener(publish, forward->mapping))
        close_listeners(forward);
    for (size_t i = 0; i < COUNT_OF(loopbacks); i++)
        if (forward->listeners[i] >= 0 &&
            !arrivals_watch(&forward->arrivals[i], publish->supervisor->base, forward->listeners[i],
                            on_arrival, forward))
            return fault_memory(fault);
    return true;
}

bool publish_add(struct publish *publish, struct port_mapping mapping, struct fault *fault)
{
    struct forward **end = &publish->forwards;

    for (; *end != NULL; end = &(*end)->next)
        if ((*end)->mapping.host_port == mapping.host_port && (*end)->mapping.port == mapping.port)
            return true;
    if (is_allowed_inward(publish->supervisor->policy, mapping.port))
        return fault_set(fault, "cannot publish port %u: %s", mapping.port, both_ways);

    struct forward *forward = calloc(1, sizeof(*forward));
    if (forward == NULL)
        return fault_memory(fault);
    /* `postern publish` itself says where the port is. */
    *forward = (struct forward){.publish = publish,
                                .mapping = mapping,
                                .listeners = {-1, -1},
                                .was_announced = publish->sandbox != NULL};
    if ((needs_no_listener(publish, mapping) && has_server(publish, mapping.port)) ||
        (open_listeners(forward, fault) &&
         (publish->sandbox == NULL || start_forward(forward, fault)))) {
        *end = forward;
        return true;
    }
    close_listeners(forward);
    free(forward);
    return false;
}

struct publish *publish_open(const struct supervisor *supervisor, struct fault *fault)
{
    struct publish *publish = calloc(1, sizeof(*publish));

    if (publish == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    publish->supervisor = supervisor;
    for (size_t i = 0; i < supervisor->launched->network.publish_count; i++) {
        if (!publish_add(publish, supervisor->launched->network.publish[i], fault)) {
            publish_free(publish);
            return NULL;
        }
    }
    return publish;
}

static bool is_published(const struct publish *publish, uint16_t port)
{
    const struct forward *forward = publish->forwards;

    while (forward != NULL && forward->mapping.port != port)
        forward = forward->next;
    return forward != NULL;
}

static void hint_once(struct publish *publish, const struct sandbox_server *server)
{
    for (size_t i = 0; i < publish->hint_count; i++)
        if (publish->hinted[i] == server->port)
            return;
    if (publish->hint_count == HINTS_MAX || server->port >= RANDOM_PORTS_FROM ||
        is_published(publish, server->port) || sandbox_shares_loopback(publish->sandbox))
        return;
    publish->hinted[publish->hint_count++] = server->port;
    console_say(publish->supervisor->console,
                "%s listens on port %u inside the sandbox; to reach it, run outside: postern "
                "publish %s %u",
                server->program, server->port, publish->supervisor->run, server->port);
}

/* A line that had to wait for a full-screen program could come after its server has gone. */
static void on_servers_poll(evutil_socket_t fd, short what, void *context)
{
    struct publish *publish = context;
    struct servers_inside servers;

    (void)fd;
    (void)what;
    if (!console_is_free(publish->supervisor->console))
        return;
    list_servers(publish, &servers);
    for (struct forward *each = publish->forwards; each != NULL; each = each->next) {
        const char *program = program_on(&servers, each->mapping.port);
        if (program != NULL && !each->was_announced)
            console_say(publish->supervisor->console,
                        "%s listens on port %u, which is at http://localhost:%u", program,
                        each->mapping.port, each->mapping.host_port);
        each->was_announced |= program != NULL;
    }
    for (size_t i = 0; i < servers.count; i++)
        hint_once(publish, &servers.at[i]);
}

bool publish_start(struct publish *publish, struct sandbox *sandbox, struct fault *fault)
{
    publish->sandbox = sandbox;
    for (struct forward *each = publish->forwards; each != NULL; each = each->next)
        if (!start_forward(each, fault))
            return false;
    if (publish->supervisor->quiet)
        return true;
    publish->servers_poll =
        event_new(publish->supervisor->base, -1, EV_PERSIST, on_servers_poll, publish);
    return loop_timer(publish->servers_poll, clock_limit("PUBLISH", SERVERS_POLL_MS)) ||
           fault_memory(fault);
}

static void describe_port(struct port_mapping mapping, const char *program, size_t *count,
                          struct buffer *json)
{
    if (*count == SERVERS_MAX)
        return;
    buffer_printf(json, "%s{\"port\":%u", (*count)++ > 0 ? "," : "", mapping.port);
    if (mapping.host_port != 0)
        buffer_printf(json, ",\"host_port\":%u", mapping.host_port);
    if (program != NULL) {
        buffer_add_text(json, ",\"program\":");
        jsonl_add_string(json, slice_of(program));
    }
    buffer_add_byte(json, '}');
}

void publish_describe(const struct publish *publish, struct buffer *json)
{
    const bool is_shared = sandbox_shares_loopback(publish->sandbox);
    struct servers_inside servers;
    size_t count = 0;

    list_servers(publish, &servers);
    buffer_add_byte(json, '[');
    for (const struct forward *each = publish->forwards; each != NULL; each = each->next)
        describe_port(each->mapping, program_on(&servers, each->mapping.port), &count, json);
    for (size_t i = 0; i < servers.count; i++) {
        const uint16_t port = servers.at[i].port;
        if (!is_published(publish, port))
            describe_port((struct port_mapping){is_shared ? port : 0, port}, servers.at[i].program,
                          &count, json);
    }
    buffer_add_byte(json, ']');
}

void publish_free(struct publish *publish)
{
    if (publish == NULL)
        return;
    for (size_t i = 0; i < DIALS_MAX; i++)
        if (publish->dials[i].forward != NULL)
            end_dial(&publish->dials[i]);
    while (publish->forwards != NULL) {
        struct forward *forward = publish->forwards;
        publish->forwards = forward->next;
        close_listeners(forward);
        free(forward);
    }
    loop_drop(&publish->servers_poll);
    free(publish);
}
