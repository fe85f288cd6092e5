/* Decides where a connect of the command's may go. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stddef.h>
#include <string.h>
#include <sys/un.h>

#include "launcher/linux/broker/front.h"
#include "launcher/linux/broker/servers.h"
#include "launcher/linux/process/procfs.h"
#include "policy/base/storage.h"

static int route_unix(struct broker *broker, struct connect_order *order)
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
    order->file = call_open(&order->call, AT_FDCWD, path, true);
    if (order->file < 0 || fstat(order->file, &file) < 0)
        return errno;
    /* Not EACCES: on ECONNREFUSED, programs such as tmux remove their stale socket and go on. */
    if (!S_ISSOCK(file.st_mode) || !servers_own_file(broker->servers, &file))
        return ECONNREFUSED;
    /* Connect to the very file that was checked, since the path may lead elsewhere by now. */
    procfs_descriptor(0, order->file, address->sun_path);
    order->length = sizeof(*address);
    return 0;
}

static void set_address(struct connect_order *order, const struct address *address, uint16_t port)
{
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port)};

    if (order->family == AF_INET) {
        order->length = address_to_socket(address, port, &order->address);
        return;
    }
    memcpy(&six.sin6_addr, address->bytes, sizeof(address->bytes));
    memcpy(&order->address, &six, sizeof(six));
    order->length = sizeof(six);
}

/* Servers print 0.0.0.0 and :: as their address, and the kernel takes both to mean loopback. */
static bool read_address(const struct connect_order *order, struct address *address, uint16_t *port)
{
    if (order->address.ss_family != order->family ||
        !address_from_socket((const struct sockaddr *)&order->address, address, port))
        return false;
    if (inet_same_address(address, &inet_any4))
        *address = inet_loopback4;
    else if (inet_same_address(address, &inet_any6))
        *address = inet_loopback6;
    return true;
}

static int route_to_proxy(struct broker *broker, struct connect_order *order,
                          struct inet_end dialled)
{
    const int off = 0;

    /* The proxy is IPv4 only. This fails for a bound socket, which then may not reach it. */
    if (order->family == AF_INET6)
        (void)setsockopt(order->socket, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
    set_address(order, &inet_loopback4, broker->proxy_port);
    return front_expect(broker->front, order->socket, dialled) ? 0 : errno;
}

static int route_loopback(struct broker *broker, struct connect_order *order,
                          const struct inet_end *to)
{
    const struct inet_end front = {inet_loopback4, broker->proxy_port};

    if (broker->front != NULL && inet_same_end(to, &front))
        return route_to_proxy(broker, order, (struct inet_end){0});
    /* Docker redirects 127.0.0.11:53 to its resolver, even while a server inside listens there. */
    if (to->port != INET_DNS_PORT && servers_own_port(broker->servers, &to->address, to->port)) {
        set_address(order, &to->address, to->port);
        return 0;
    }
    /* A service of the host's is reached through the proxy too, which logs it. So is the stub. */
    if (broker->front == NULL ||
        !(to->port == INET_DNS_PORT || broker->host_ports[to->port / 8] >> to->port % 8 & 1))
        return ECONNREFUSED;
    return route_to_proxy(broker, order, *to);
}

/* The host's name often resolves to such an address. Only one of its own can be bound. */
static bool is_own_address(const struct address *address)
{
    struct sockaddr_storage local;
    const socklen_t length = address_to_socket(address, 0, &local);
    AUTO_CLOSE int fd = socket(local.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    return fd >= 0 && bind(fd, (const struct sockaddr *)&local, length) == 0;
}

static int route_inet(struct broker *broker, struct connect_order *order)
{
    struct inet_end to;

    if (!read_address(order, &to.address, &to.port))
        return EAFNOSUPPORT;
    if (to.port == 0)
        return ECONNREFUSED;
    if (address_is_loopback(&to.address))
        return route_loopback(broker, order, &to);

    const struct address *loopback =
        address_is_ipv4(&to.address) ? &inet_loopback4 : &inet_loopback6;
    if (is_own_address(&to.address) && servers_own_port(broker->servers, loopback, to.port))
        return route_loopback(broker, order, &(struct inet_end){*loopback, to.port});
    if (broker->front == NULL)
        return ENETUNREACH;
    /* As with namespaces, a direct connection opens, and the proxy then judges and logs it. */
    return route_to_proxy(broker, order, to);
}

int broker_route(struct broker *broker, struct connect_order *order)
{
    if (order->family == AF_UNIX)
        return route_unix(broker, order);
    if (order->family != AF_INET && order->family != AF_INET6)
        return EOPNOTSUPP;
    return guards_broker_network(&broker->guards) ? route_inet(broker, order) : 0;
}
