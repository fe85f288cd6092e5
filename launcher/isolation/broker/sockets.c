/* The broker's rules for socket, bind, listen, connect and SO_LINGER. */
#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/xattr.h>

#include "launcher/isolation/broker/connector.h"
#include "launcher/isolation/broker/copies.h"
#include "launcher/isolation/broker/gate.h"
#include "launcher/isolation/broker/handlers.h"
#include "launcher/isolation/broker/routes.h"
#include "launcher/isolation/broker/servers.h"
#include "launcher/isolation/guards/landlock.h"
#include "launcher/isolation/process/procfs.h"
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
    /* Without Landlock nothing keeps a bind from passing the broker: see broker_bind. */
    if (family == AF_INET6 && guards->landlock_abi < LANDLOCK_ABI_TCP)
        return EAFNOSUPPORT;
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

/* What bind and connect are given. Returns 0 or an errno. */
static int read_address(const struct call *call, struct sockaddr_storage *address,
                        socklen_t *length)
{
    const int given = call_int(call, 2);

    if (given < 0 || (size_t)given > sizeof(*address))
        return EINVAL;
    *length = (socklen_t)given;
    return call_read(call, call->arguments[1], address, *length) ? 0 : errno;
}

/*
 * A bind moves an IPv6 socket to the device that a link-local address names, and takes no
 * capability for it. So the broker binds, and Landlock refuses a TCP socket that gets past it.
 */
int broker_bind(struct broker *broker, const struct call *call)
{
    union {
        struct sockaddr_storage any;
        struct sockaddr_in6 six; /* IPv4 has its port in the same place */
    } address = {0};
    socklen_t length;

    copies_before_bind(broker->copies, call, call_int(call, 0));
    if (!guards_broker_network(&broker->launch->guards))
        return CALL_CONTINUE;
    AUTO_CLOSE int fd = copies_find(broker->copies, call, call_int(call, 0));
    const int family = fd < 0 ? AF_UNSPEC : read_option(fd, SO_DOMAIN);
    if (family != AF_INET && family != AF_INET6)
        return CALL_CONTINUE;
    const int error = read_address(call, &address.any, &length);
    if (error != 0)
        return error;
    const uint16_t port = ntohs(address.six.sin6_port);
    /* The supervisor may be root. */
    if (port != 0 && port < procfs_first_unprivileged_port())
        return EACCES;
    address.six.sin6_scope_id = 0;
    return bind(fd, (struct sockaddr *)&address, length) == 0 ? 0 : errno;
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

static int route(struct broker *broker, const struct call *call, struct connect_order *order)
{
    const int family = read_option(order->socket, SO_DOMAIN);
    const int error = family < 0 ? errno : read_address(call, &order->address, &order->length);

    return error != 0 ? error : routes_choose(broker, call, family, order);
}

/* Some programs learn how a connect went by calling it again, and expect EISCONN. Keeps errno. */
static bool is_tcp(const struct call *call)
{
    char link[PROCFS_NAME_SIZE], protocol[sizeof("TCPv6")] = "";
    const int error = errno;

    (void)getxattr(procfs_descriptor(call->thread, call_int(call, 0), link), "system.sockprotoname",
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
    order.type = read_option(order.socket, SO_TYPE);
    /* A datagram socket may connect again, so its copy stays. */
    order.keep_copy = order.type == SOCK_DGRAM;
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
