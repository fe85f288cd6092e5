/* The broker's rules for socket, bind, listen and SO_LINGER. */
#include "launcher/linux/broker/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stddef.h>
#include <sys/un.h>

#include "launcher/linux/broker/copies.h"
#include "launcher/linux/broker/servers.h"
#include "launcher/linux/process/procfs.h"
#include "policy/base/storage.h"

int sockets_option(int socket, int option)
{
    int value;
    socklen_t size = sizeof(value);

    return getsockopt(socket, SOL_SOCKET, option, &value, &size) == 0 ? value : -1;
}

/* The broker makes only the kinds of socket whose connects it knows how to judge. */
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
    const struct guards *guards = &broker->guards;
    const int family = call_int(call, 0), type = call_int(call, 1), protocol = call_int(call, 2);
    const int refusal =
        judge_kind(guards, family, type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK), protocol);

    if (refusal != 0)
        return refusal;
    AUTO_CLOSE int fd = socket(family, type | SOCK_CLOEXEC, protocol);
    if (fd < 0)
        return errno;
    /* A server on 0.0.0.0 then hears only loopback. The command lacks the capability to undo it. */
    if (family != AF_UNIX && !guards->open_network &&
        setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, loopback, sizeof(loopback)) < 0)
        return errno;
    return copies_give(broker->copies, call, storage_take(&fd), type & SOCK_CLOEXEC);
}

int sockets_read_address(const struct call *call, struct sockaddr_storage *address,
                         socklen_t *length)
{
    const int given = call_int(call, 2);

    if (given < 0 || (size_t)given > sizeof(*address))
        return EINVAL;
    *length = (socklen_t)given;
    return call_read(call, call->arguments[1], address, *length) ? 0 : errno;
}

/*
 * Binding an IPv6 socket to a link-local address moves it from loopback to that address's device.
 * So the broker does the bind, with the device left out. A socket that it has no copy of goes on to
 * the kernel, where Landlock refuses to bind any TCP socket.
 */
int broker_bind(struct broker *broker, const struct call *call)
{
    union {
        struct sockaddr_storage any;
        struct sockaddr_in6 six;
    } address = {0};
    socklen_t length;

    copies_before_bind(broker->copies, call, call_int(call, 0));
    if (!guards_broker_network(&broker->guards))
        return CALL_CONTINUE;
    AUTO_CLOSE int fd = copies_find(broker->copies, call, call_int(call, 0));
    const int family = fd < 0 ? AF_UNSPEC : sockets_option(fd, SO_DOMAIN);
    if (family != AF_INET && family != AF_INET6)
        return CALL_CONTINUE;
    const int error = sockets_read_address(call, &address.any, &length);
    if (error != 0)
        return error;
    address.six.sin6_scope_id = 0;
    return bind(fd, (struct sockaddr *)&address, length) == 0 ? 0 : errno;
}

int sockets_get(struct broker *broker, const struct call *call)
{
    if (broker->copies != NULL)
        return copies_find(broker->copies, call, call_int(call, 0));
    return call_borrow(call, call_int(call, 0));
}

/* Opens what the path that a Unix socket was bound to now means to the caller. May be another. */
static int open_bound_path(const struct call *call, int socket)
{
    union {
        struct sockaddr_un local;
        char room[sizeof(struct sockaddr_un) + 1]; /* so that the longest path ends in NUL too */
    } address = {0};
    socklen_t length = sizeof(address.local);

    if (getsockname(socket, (struct sockaddr *)&address.local, &length) < 0 ||
        address.local.sun_family != AF_UNIX || address.local.sun_path[0] == '\0')
        return -1;
    return call_open(call, AT_FDCWD, address.room + offsetof(struct sockaddr_un, sun_path), false);
}

/*
 * Asks whether a server of that type listens at a file, and makes no connection: the kernel looks
 * at the server first, and only then sees that this socket has a peer already. So the result is
 * EISCONN if one listens, and ECONNREFUSED if none does.
 */
static int knock(int file, int type)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int pair[2];

    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
        return errno;
    procfs_descriptor(0, file, address.sun_path);
    const int result =
        connect(pair[0], (const struct sockaddr *)&address, sizeof(address)) < 0 ? errno : 0;
    storage_close(&pair[0]);
    storage_close(&pair[1]);
    return result;
}

/*
 * On the host's network the kernel does not hand out a socket's file, and on btrfs the numbers in
 * a dump fit a file in every subvolume. The command may also have put another file at the socket's
 * path. So that file counts as the socket's only if it comes alive during this very listen.
 */
int broker_listen(struct broker *broker, const struct call *call)
{
    AUTO_CLOSE int fd = sockets_get(broker, call);

    /* This server is then not known as the sandbox's own, and connects to it are refused. */
    if (fd < 0)
        return CALL_CONTINUE;
    if (!servers_add(broker->servers, fd))
        return ENOBUFS;
    const int type = sockets_option(fd, SO_TYPE);
    AUTO_CLOSE int file = servers_know_file(broker->servers, fd) ? -1 : open_bound_path(call, fd);
    const bool was_dead = file >= 0 && knock(file, type) == ECONNREFUSED;
    if (listen(fd, call_int(call, 1)) < 0)
        return errno;
    if (was_dead && knock(file, type) == EISCONN)
        servers_add_file(broker->servers, fd, storage_take(&file));
    if (broker->copies != NULL)
        copies_drop(broker->copies, copies_cookie(fd));
    return 0;
}

/*
 * The last close of a lingering socket waits for its peer, and that close can be the supervisor's,
 * which the command can send descriptors. So a close may reset a connection, but never waits: the
 * kernel sends what is left by itself.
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
    AUTO_CLOSE int fd = sockets_get(broker, call);
    if (fd < 0 && errno != EISCONN)
        return errno;
    if (fd < 0)
        fd = call_borrow(call, call_int(call, 0));
    /* Where a container forbids borrowing, a connected socket keeps its orderly close. */
    return fd < 0 || setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)) == 0 ? 0
                                                                                         : errno;
}
