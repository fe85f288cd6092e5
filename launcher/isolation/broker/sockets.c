/* The broker's rules for socket, bind, listen, connect and SO_LINGER. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/un.h>
#include <sys/xattr.h>

#include "launcher/isolation/broker/connector.h"
#include "launcher/isolation/broker/copies.h"
#include "launcher/isolation/broker/gate.h"
#include "launcher/isolation/broker/handlers.h"
#include "launcher/isolation/broker/servers.h"
#include "launcher/isolation/inet.h"
#include "launcher/isolation/localhost.h"
#include "policy/config/storage.h"

static int read_option(int socket, int option)
{
    int value;
    socklen_t size = sizeof(value);

    return getsockopt(socket, SOL_SOCKET, option, &value, &size) == 0 ? value : -1;
}

/* The supervisor may be root, so the kernel's own refusal of raw sockets is not to be relied on. */
static int judge_kind(const struct guards *guards, int family, int type, int protocol)
{
    if (family == AF_UNIX)
        return type == SOCK_STREAM || type == SOCK_SEQPACKET ? 0 : EPERM;
    if (guards->open_network)
        return type == SOCK_STREAM || type == SOCK_DGRAM ? 0 : EPERM;
    if (type != SOCK_STREAM)
        return EPERM;
    return protocol == 0 || protocol == IPPROTO_TCP ? 0 : EPROTONOSUPPORT;
}

int broker_socket(struct broker *broker, const struct call *call)
{
    static const char loopback[] = "lo";
    const struct guards *guards = &broker->launch->guards;
    const int family = call_int(call, 0), type = call_int(call, 1), protocol = call_int(call, 2);
    const int refusal =
        judge_kind(guards, family, type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK), protocol);

    if (refusal != 0)
        return refusal;
    AUTO_CLOSE int fd = socket(family, type | SOCK_CLOEXEC, protocol);
    if (fd < 0)
        return errno;
    /* Undoing this takes a capability, so even a server on every address hears loopback alone. */
    if (family != AF_UNIX && !guards->open_network &&
        setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, loopback, sizeof(loopback)) < 0)
        return errno;
    return copies_give(broker->copies, call, storage_take(&fd), type & SOCK_CLOEXEC);
}

int broker_bind(struct broker *broker, const struct call *call)
{
    copies_before_bind(broker->copies, call, call_int(call, 0));
    return CALL_CONTINUE;
}

static int get_socket(struct broker *broker, const struct call *call)
{
    if (broker->copies != NULL)
        return copies_find(broker->copies, call, call_int(call, 0));
    return call_borrow(call, call_int(call, 0));
}

int broker_listen(struct broker *broker, const struct call *call)
{
    AUTO_CLOSE int fd = get_socket(broker, call);

    /* A socket that is not counted here is merely not reached. */
    if (fd < 0)
        return CALL_CONTINUE;
    const uint64_t cookie = copies_cookie(fd);
    if (!servers_add(broker->servers, cookie))
        return ENOBUFS;
    if (listen(fd, call_int(call, 1)) < 0)
        return errno;
    if (broker->copies != NULL)
        copies_drop(broker->copies, cookie);
    return 0;
}

/*
 * The last close of a lingering socket waits for its peer, and that close can be the supervisor's.
 * So a close may reset a connection, but never waits: the kernel sends what is left by itself.
 */
int broker_set_linger(struct broker *broker, const struct call *call)
{
    struct linger linger;

    if (call_int(call, 4) < (int)sizeof(linger))
        return EINVAL;
    if (!call_read(call, call->arguments[3], &linger, sizeof(linger)))
        return errno;
    if (linger.l_linger != 0)
        linger = (struct linger){0};
    AUTO_CLOSE int fd = get_socket(broker, call);
    if (fd < 0 && errno != EISCONN)
        return errno;
    if (fd < 0)
        fd = call_borrow(call, call_int(call, 0));
    /* Where a container forbids borrowing, a connected socket keeps its orderly close. */
    return fd < 0 || setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)) == 0 ? 0
                                                                                         : errno;
}

/* Each route_ function returns 0 with the address to use in `order`, or an errno. */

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
        return servers_own_abstract(broker->servers, name) ? 0 : ECONNREFUSED;

    memcpy(path, name.at, name.length);
    order->file = call_open(call, AT_FDCWD, path, true);
    if (order->file < 0 || fstat(order->file, &file) < 0)
        return errno;
    /* Programs take this error to mean that a socket of their own is stale. */
    if (!S_ISSOCK(file.st_mode) || !servers_own_file(broker->servers, &file))
        return ECONNREFUSED;
    /* The file that was checked, whatever the path means by now. */
    call_link(0, order->file, address->sun_path);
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

static int route_inet(struct broker *broker, int family, struct connect_order *order)
{
    const uint16_t gate_port = broker->launch->proxy_port;
    struct address address;
    struct target target;
    uint16_t port;

    if (!read_address(order, family, &address, &port))
        return EAFNOSUPPORT;
    if (!address_is_loopback(&address))
        return ENETUNREACH;
    const bool is_front = port == gate_port && inet_same_address(&address, &inet_loopback4);
    /* Docker redirects 127.0.0.11:53 to its resolver, even while a server inside listens there. */
    if (!is_front && port != INET_DNS_PORT && servers_own_port(broker->servers, &address, port)) {
        set_address(order, family, &address, port);
        return 0;
    }
    /* A service of the host's is reached through the proxy too, which logs it. */
    if (broker->gate == NULL || port == 0 ||
        (!is_front && !localhost_target(broker->rules, &address, port, &target)))
        return ECONNREFUSED;
    set_address(order, family, &inet_loopback4, gate_port);
    return gate_expect(broker->gate, order->socket, is_front ? NULL : &target) ? 0 : errno;
}

static int route(struct broker *broker, const struct call *call, struct connect_order *order)
{
    const int family = read_option(order->socket, SO_DOMAIN), length = call_int(call, 2);

    if (family < 0)
        return errno;
    if (length < 0 || (size_t)length > sizeof(order->address))
        return EINVAL;
    order->length = (socklen_t)length;
    if (!call_read(call, call->arguments[1], &order->address, order->length))
        return errno;
    if (family == AF_UNIX)
        return route_unix(broker, call, order);
    if (family != AF_INET && family != AF_INET6)
        return EOPNOTSUPP;
    return guards_broker_network(&broker->launch->guards) ? route_inet(broker, family, order) : 0;
}

/* Some programs learn how a connect went by calling it again, and expect EISCONN. Keeps errno. */
static bool is_tcp(const struct call *call)
{
    char link[CALL_LINK_SIZE], protocol[sizeof("TCPv6")] = "";
    const int error = errno;

    (void)getxattr(call_link(call->thread, call_int(call, 0), link), "system.sockprotoname",
                   protocol, sizeof(protocol));
    errno = error;
    return strncmp(protocol, "TCP", strlen("TCP")) == 0;
}

int broker_connect(struct broker *broker, const struct call *call)
{
    struct connect_order order = {
        .call_id = call->id, .socket = get_socket(broker, call), .file = -1};

    /*
     * Landlock judges a Unix socket by itself here, and refuses every TCP socket that another
     * thread might put in its place. No other kind that could leave the host can be made.
     */
    if (order.socket < 0 && broker->launch->guards.unix_guard == UNIX_BY_LANDLOCK && !is_tcp(call))
        return CALL_CONTINUE;
    if (order.socket < 0)
        return errno;
    const uint64_t cookie = copies_cookie(order.socket);
    /* A datagram socket may connect again, so its copy stays. */
    order.keep_copy = read_option(order.socket, SO_TYPE) == SOCK_DGRAM;
    int result = route(broker, call, &order);
    if (result == 0)
        result = connector_start(broker->connector, &order) ? CALL_ANSWERED : errno;
    if (result != CALL_ANSWERED && broker->gate != NULL)
        gate_forget(broker->gate, cookie);
    storage_close(&order.socket);
    storage_close(&order.file);
    return result;
}

void broker_connected(void *context, const struct connect_result *result)
{
    struct broker *broker = context;
    const int error = result->error;
    const bool under_way =
        error == 0 || error == EINPROGRESS || error == EALREADY || error == EISCONN;

    /* Or the command's close would not close the connection. */
    if (under_way && !result->keep_copy && broker->copies != NULL)
        copies_drop(broker->copies, result->cookie);
    if (!under_way && broker->gate != NULL)
        gate_forget(broker->gate, result->cookie);
    call_answer(broker->listener, result->call_id, error);
}
