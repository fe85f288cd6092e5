#include "launcher/isolation/broker/routes.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stddef.h>
#include <string.h>
#include <sys/un.h>

#include "launcher/isolation/broker/gate.h"
#include "launcher/isolation/broker/servers.h"
#include "launcher/isolation/inet.h"
#include "launcher/isolation/localhost.h"
#include "launcher/isolation/process/procfs.h"

static int route_unix(struct broker *broker, const struct call *call, struct connect_order *order)
{
    struct sockaddr_un *address = (struct sockaddr_un *)&order->address;
    const size_t start = offsetof(struct sockaddr_un, sun_path);
    char path[sizeof(address->sun_path) + 1] = {0};
    struct stat file;

    if (address->sun_family != AF_UNIX || order->length <= start ||
        order->length > sizeof(*address))
        return EINVAL;
    const struct slice name = {address->sun_path, order->length - start};
    if (name.at[0] == '\0')
        return servers_own_abstract(broker->servers, name, order->type) ? 0 : ECONNREFUSED;

    memcpy(path, name.at, name.length);
    order->file = call_open(call, AT_FDCWD, path, true);
    if (order->file < 0 || fstat(order->file, &file) < 0)
        return errno;
    /* Programs take this error to mean that a socket of their own is stale. */
    if (!S_ISSOCK(file.st_mode) || !servers_own_file(broker->servers, &file))
        return ECONNREFUSED;
    /* The file that was checked, whatever the path means by now. */
    procfs_descriptor(0, order->file, address->sun_path);
    order->length = sizeof(*address);
    return 0;
}

static void set_address(struct connect_order *order, int family, const struct address *address,
                        uint16_t port)
{
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port)};

    if (family == AF_INET) {
        order->length = address_to_socket(address, port, &order->address);
        return;
    }
    memcpy(&six.sin6_addr, address->bytes, sizeof(address->bytes));
    memcpy(&order->address, &six, sizeof(six));
    order->length = sizeof(six);
}

/* Servers print 0.0.0.0 and :: as their address, and the kernel takes both to mean loopback. */
static bool read_address(const struct connect_order *order, int family, struct address *address,
                         uint16_t *port)
{
    if (order->address.ss_family != family ||
        !address_from_socket((const struct sockaddr *)&order->address, address, port))
        return false;
    if (inet_same_address(address, &inet_any4))
        *address = inet_loopback4;
    else if (inet_same_address(address, &inet_any6))
        *address = inet_loopback6;
    return true;
}

static int route_to_proxy(struct broker *broker, int family, struct connect_order *order,
                          const struct target *target)
{
    const int off = 0;

    /* The gate has only IPv4. This fails for a bound socket, which then may not reach it. */
    if (family == AF_INET6)
        (void)setsockopt(order->socket, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
    set_address(order, family, &inet_loopback4, broker->launch->proxy_port);
    return gate_expect(broker->gate, order->socket, target) ? 0 : errno;
}

static int route_loopback(struct broker *broker, int family, struct connect_order *order,
                          const struct inet_end *to)
{
    const struct inet_end front = {inet_loopback4, broker->launch->proxy_port};
    struct target target;

    if (broker->gate != NULL && inet_same_end(to, &front))
        return route_to_proxy(broker, family, order, NULL);
    /* Docker redirects 127.0.0.11:53 to its resolver, even while a server inside listens there. */
    if (to->port != INET_DNS_PORT && servers_own_port(broker->servers, &to->address, to->port)) {
        set_address(order, family, &to->address, to->port);
        return 0;
    }
    /* A service of the host's is reached through the proxy too, which logs it. */
    if (broker->gate == NULL || !localhost_target(broker->rules, &to->address, to->port, &target))
        return ECONNREFUSED;
    return route_to_proxy(broker, family, order, &target);
}

static int route_inet(struct broker *broker, int family, struct connect_order *order)
{
    struct inet_end to;
    struct target target;

    if (!read_address(order, family, &to.address, &to.port))
        return EAFNOSUPPORT;
    if (to.port == 0)
        return ECONNREFUSED;
    if (address_is_loopback(&to.address))
        return route_loopback(broker, family, order, &to);
    if (broker->gate == NULL)
        return ENETUNREACH;
    /* As with namespaces, a direct connection opens, and the proxy then judges and logs it. */
    target_from_address(&target, &to.address, to.port);
    return route_to_proxy(broker, family, order, &target);
}

int routes_choose(struct broker *broker, const struct call *call, int family,
                  struct connect_order *order)
{
    if (family == AF_UNIX)
        return route_unix(broker, call, order);
    if (family != AF_INET && family != AF_INET6)
        return EOPNOTSUPP;
    return guards_broker_network(&broker->launch->guards) ? route_inet(broker, family, order) : 0;
}
