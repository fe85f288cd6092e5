/* Sockets with the meanings that they have on Unix. */
#include <iphlpapi.h>

#include "policy/base/storage.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/wide.h"

enum {
    TRANSFER_MAX = 1 << 30,
    STRANGERS_MAX = 64,
    ADAPTERS_BYTES = 16384,
    ADAPTERS_TRIES = 4,
};

static int fail(int error)
{
    errno = error;
    return -1;
}

static int checked(int result)
{
    return result == SOCKET_ERROR ? wide_fail() : result;
}

int socket(int family, int type, int protocol)
{
    const DWORD both_families = 0;
    const int fd = descriptor_adopt_socket(WSASocketW(
        family, type, protocol, NULL, 0, WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT));

    if (fd >= 0 && family == AF_INET6)
        (void)setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &both_families, sizeof(both_families));
    return fd;
}

int accept(int listener, struct sockaddr *address, socklen_t *length)
{
    const int fd = descriptor_adopt_socket((accept)((SOCKET)listener, address, (int *)length));

    return fd < 0 && errno == ECONNRESET ? fail(ECONNABORTED) : fd;
}

int bind(int fd, const struct sockaddr *address, socklen_t length)
{
    return checked((bind)((SOCKET)fd, address, (int)length));
}

int listen(int fd, int backlog)
{
    return checked((listen)((SOCKET)fd, backlog));
}

/* Asking Winsock again may start a second attempt, and lose the result of the first. */
int connect(int fd, const struct sockaddr *address, socklen_t length)
{
    if (descriptor_state(fd)->is_connecting)
        return fail(EALREADY);
    if (checked((connect)((SOCKET)fd, address, (int)length)) == 0)
        return 0;
    if (errno != EAGAIN)
        return -1;
    descriptor_state(fd)->is_connecting = true;
    return fail(EINPROGRESS);
}

int shutdown(int fd, int how)
{
    return checked((shutdown)((SOCKET)fd, how));
}

int getsockname(int fd, struct sockaddr *address, socklen_t *length)
{
    return checked((getsockname)((SOCKET)fd, address, (int *)length));
}

int getpeername(int fd, struct sockaddr *address, socklen_t *length)
{
    return checked((getpeername)((SOCKET)fd, address, (int *)length));
}

int getsockopt(int fd, int level, int name, void *value, socklen_t *length)
{
    if (checked((getsockopt)((SOCKET)fd, level, name, value, (int *)length)) != 0)
        return -1;
    if (level == SOL_SOCKET && name == SO_ERROR)
        *(int *)value = wide_errno(*(DWORD *)value);
    return 0;
}

int setsockopt(int fd, int level, int name, const void *value, socklen_t length)
{
    DWORD ms;

    /*
     * Here SO_REUSEADDR would take a port that another program is listening on. A port is free
     * again at once without it.
     */
    if (level == SOL_SOCKET && name == SO_REUSEADDR)
        return 0;
    if (level == SOL_SOCKET && (name == SO_RCVTIMEO || name == SO_SNDTIMEO)) {
        const struct timeval *time = value;
        ms = (DWORD)(time->tv_sec * 1000 + time->tv_usec / 1000);
        value = &ms;
        length = sizeof(ms);
    }
    return checked((setsockopt)((SOCKET)fd, level, name, value, (int)length));
}

static int at_most(size_t size)
{
    return size < TRANSFER_MAX ? (int)size : TRANSFER_MAX;
}

static bool would_wait(int fd, int flags, short events)
{
    struct pollfd ready = {.fd = fd, .events = events};

    return (flags & MSG_DONTWAIT) != 0 && !descriptor_state(fd)->is_nonblocking &&
           poll(&ready, 1, 0) == 0;
}

ssize_t sendto(int fd, const void *bytes, size_t size, int flags, const struct sockaddr *address,
               socklen_t length)
{
    if (would_wait(fd, flags, POLLOUT))
        return fail(EAGAIN);
    return checked((sendto)((SOCKET)fd, bytes, at_most(size), 0, address, (int)length));
}

ssize_t send(int fd, const void *bytes, size_t size, int flags)
{
    if (would_wait(fd, flags, POLLOUT))
        return fail(EAGAIN);
    return checked((send)((SOCKET)fd, bytes, at_most(size), 0));
}

ssize_t recvfrom(int fd, void *out, size_t size, int flags, struct sockaddr *address,
                 socklen_t *length)
{
    if (would_wait(fd, flags, POLLIN))
        return fail(EAGAIN);
    return checked(
        (recvfrom)((SOCKET)fd, out, at_most(size), flags & MSG_PEEK, address, (int *)length));
}

ssize_t recv(int fd, void *out, size_t size, int flags)
{
    if (would_wait(fd, flags, POLLIN))
        return fail(EAGAIN);
    return checked((recv)((SOCKET)fd, out, at_most(size), flags & MSG_PEEK));
}

/* Any program can connect to the listener while it lasts, so the far end's address is checked. */
static int accept_own(int listener, int own)
{
    struct sockaddr_in wanted, found;
    socklen_t length = sizeof(wanted);

    if (getsockname(own, (struct sockaddr *)&wanted, &length) != 0)
        return -1;
    for (size_t strangers = 0; strangers < STRANGERS_MAX; strangers++) {
        AUTO_CLOSE int fd = accept(listener, (struct sockaddr *)&found, &length);
        if (fd < 0 && errno != ECONNABORTED)
            return -1;
        if (fd >= 0 && found.sin_port == wanted.sin_port &&
            found.sin_addr.s_addr == wanted.sin_addr.s_addr)
            return storage_take(&fd);
    }
    return fail(EBUSY);
}

int socketpair(int family, int type, int protocol, int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof(address);
    AUTO_CLOSE int listener = socket(AF_INET, type, protocol);
    AUTO_CLOSE int one = socket(AF_INET, type, protocol);
    const int on = 1;

    (void)family;
    if (listener < 0 || one < 0 ||
        setsockopt(listener, SOL_SOCKET, SO_EXCLUSIVEADDRUSE, &on, sizeof(on)) != 0 ||
        bind(listener, (struct sockaddr *)&address, length) != 0 ||
        listen(listener, STRANGERS_MAX) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &length) != 0 ||
        connect(one, (struct sockaddr *)&address, length) != 0)
        return -1;

    AUTO_CLOSE int other = accept_own(listener, one);
    if (other < 0 || setsockopt(one, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0 ||
        setsockopt(other, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0)
        return -1;
    descriptor_state(one)->other_end = other;
    descriptor_state(other)->other_end = one;
    ends[0] = storage_take(&one);
    ends[1] = storage_take(&other);
    return 0;
}

static IP_ADAPTER_ADDRESSES *list_adapters(void)
{
    const ULONG skipped = GAA_FLAG_SKIP_ANYCAST | GAA_FLAG_SKIP_MULTICAST |
                          GAA_FLAG_SKIP_DNS_SERVER | GAA_FLAG_SKIP_FRIENDLY_NAME;
    ULONG size = ADAPTERS_BYTES;
    ULONG error = ERROR_BUFFER_OVERFLOW;

    for (size_t i = 0; i < ADAPTERS_TRIES && error == ERROR_BUFFER_OVERFLOW; i++) {
        IP_ADAPTER_ADDRESSES *first = malloc(size);
        error = first != NULL ? GetAdaptersAddresses(AF_UNSPEC, skipped, NULL, first, &size)
                              : ERROR_OUTOFMEMORY;
        if (error == ERROR_SUCCESS)
            return first;
        free(first);
    }
    errno = wide_errno(error);
    return NULL;
}

static bool add_address(struct ifaddrs **first, SOCKET_ADDRESS address)
{
    struct ifaddrs *added = malloc(sizeof(*added) + (size_t)address.iSockaddrLength);

    if (added == NULL)
        return false;
    added->ifa_addr = memcpy(added + 1, address.lpSockaddr, (size_t)address.iSockaddrLength);
    added->ifa_next = *first;
    *first = added;
    return true;
}

int getifaddrs(struct ifaddrs **first)
{
    IP_ADAPTER_ADDRESSES *adapters = list_adapters();
    bool is_whole = adapters != NULL;

    *first = NULL;
    for (const IP_ADAPTER_ADDRESSES *adapter = adapters; adapter != NULL; adapter = adapter->Next)
        for (const IP_ADAPTER_UNICAST_ADDRESS *each = adapter->FirstUnicastAddress; each != NULL;
             each = each->Next)
            is_whole = is_whole && add_address(first, each->Address);
    free(adapters);
    if (!is_whole)
        freeifaddrs(*first);
    return is_whole ? 0 : -1;
}

void freeifaddrs(struct ifaddrs *first)
{
    for (struct ifaddrs *next; first != NULL; first = next) {
        next = first->ifa_next;
        free(first);
    }
}
