#include "launcher/linux/namespaces/ports.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/backend/inet.h"
#include "launcher/backend/localhost.h"
#include "launcher/linux/acceptor.h"
#include "policy/base/storage.h"

struct forward {
    uint16_t port; /* 0 for a free slot */
    struct acceptor *ipv4, *ipv6;
};

struct port_set {
    uint16_t at[PORTS_LOCALHOST_MAX];
    size_t count;
};

struct ports {
    struct launch *launch;
    const struct rules *rules;
    struct port_set unsteered; /* their listeners are the proxy's, and stay */
    struct forward forwards[PORTS_LOCALHOST_MAX];
};

static bool set_has(const struct port_set *set, uint16_t port)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->at[i] == port)
            return true;
    return false;
}

static int by_width(const void *one, const void *other)
{
    const struct port_range *a = one, *b = other;

    return (a->last - a->first) - (b->last - b->first);
}

/* Adds the rules' ports until the set has `most`, single ones first. False if any is left out. */
static bool collect(struct port_set *set, const struct rules *rules, bool loopback, size_t most)
{
    struct port_range ranges[PORTS_LOCALHOST_MAX];
    const size_t total = rules_ports(rules, loopback, ranges, COUNT_OF(ranges));
    const size_t count = total < COUNT_OF(ranges) ? total : COUNT_OF(ranges);

    qsort(ranges, count, sizeof(ranges[0]), by_width);
    for (size_t i = 0; i < count; i++) {
        for (unsigned port = ranges[i].first; port <= ranges[i].last; port++) {
            if (port == 0 || set_has(set, (uint16_t)port))
                continue;
            if (set->count == most)
                return false;
            set->at[set->count++] = (uint16_t)port;
        }
    }
    return count == total;
}

/* The supervisor owns the user namespace, so it may bind the low ports in there. */
static int listen_at(const struct ports *ports, const struct address *address, uint16_t port)
{
    AUTO_CLOSE int fd = ports->launch->backend->socket(
        ports->launch, address_is_ipv4(address) ? AF_INET : AF_INET6, SOCK_STREAM, 0);

    return inet_listen(fd, address, port) != 0 ? storage_take(&fd) : -1;
}

static void serve_unsteered(struct ports *ports)
{
    const struct sandbox_events *events = &ports->launch->request.events;
    struct port_set *set = &ports->unsteered;
    size_t next = set->count;

    /* Ports 80 and 443 are always served: --ask and --learn let them through with no rule. */
    if (set->count == 0)
        *set = (struct port_set){{80, 443}, 2};
    if (!collect(set, ports->rules, false, PORTS_UNSTEERED_MAX))
        launch_notice(ports->launch,
                      "without nftables tproxy, programs that ignore the proxy variables reach "
                      "only %d of the allowed ports: name the ports that they need",
                      PORTS_UNSTEERED_MAX);
    for (; next < set->count; next++) {
        const int fd = listen_at(ports, &inet_any4, set->at[next]);

        if (fd >= 0)
            events->on_socket(events->context, PROXY_SOCKET_TRANSPARENT, fd);
        else
            launch_notice(ports->launch,
                          "port %u is reachable through the proxy variables only: %s",
                          set->at[next], strerror(errno));
    }
}

/* The proxy judges it, and logs a refusal if the rules have changed. */
static void on_connection(void *context, int connection)
{
    const struct ports *ports = context;
    const struct sandbox_events *events = &ports->launch->request.events;
    struct inet_end dialled;
    struct target target;

    if (!inet_near_end(connection, &dialled)) {
        close(connection);
        return;
    }
    (void)localhost_target(ports->rules, &dialled.address, dialled.port, &target);
    events->on_connection(events->context, connection, &target);
}

static struct acceptor *accept_at(struct ports *ports, const struct address *address, uint16_t port)
{
    const int fd = listen_at(ports, address, port);

    return fd < 0 ? NULL : acceptor_new(ports->launch->base, fd, on_connection, ports);
}

static struct forward *find_forward(struct ports *ports, uint16_t port)
{
    for (size_t i = 0; i < COUNT_OF(ports->forwards); i++)
        if (ports->forwards[i].port == port)
            return &ports->forwards[i];
    return NULL;
}

static void open_forward(struct ports *ports, uint16_t port)
{
    struct forward *forward = find_forward(ports, 0);

    forward->ipv4 = accept_at(ports, &inet_loopback4, port);
    if (forward->ipv4 == NULL) {
        launch_notice(ports->launch, "cannot bring localhost:%u into the sandbox: %s", port,
                      strerror(errno));
        return;
    }
    forward->port = port;
    /* If this fails, clients of "localhost" fall back to IPv4. */
    forward->ipv6 = accept_at(ports, &inet_loopback6, port);
}

static void close_forward(struct forward *forward)
{
    acceptor_free(forward->ipv4);
    acceptor_free(forward->ipv6);
    *forward = (struct forward){0};
}

struct ports *ports_new(struct launch *launch)
{
    struct ports *ports = calloc(1, sizeof(*ports));

    if (ports != NULL)
        ports->launch = launch;
    return ports;
}

void ports_follow(struct ports *ports, const struct rules *rules)
{
    struct port_set wanted = {0};

    ports->rules = rules;
    if (!ports->launch->steers_ipv4)
        serve_unsteered(ports);
    if (!collect(&wanted, rules, true, PORTS_LOCALHOST_MAX))
        launch_notice(ports->launch,
                      "only %d of the allowed localhost ports appear in the sandbox: name the "
                      "ports that it needs",
                      PORTS_LOCALHOST_MAX);
    for (size_t i = 0; i < COUNT_OF(ports->forwards); i++)
        if (!set_has(&wanted, ports->forwards[i].port))
            close_forward(&ports->forwards[i]);
    for (size_t i = 0; i < wanted.count; i++)
        if (find_forward(ports, wanted.at[i]) == NULL && !set_has(&ports->unsteered, wanted.at[i]))
            open_forward(ports, wanted.at[i]);
}

void ports_free(struct ports *ports)
{
    for (size_t i = 0; ports != NULL && i < COUNT_OF(ports->forwards); i++)
        close_forward(&ports->forwards[i]);
    free(ports);
}
