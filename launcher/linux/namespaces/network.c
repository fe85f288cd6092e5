#include "launcher/linux/namespaces/network.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>

#include "launcher/backend/inet.h"
#include "launcher/linux/namespaces/steering.h"
#include "launcher/linux/netlink.h"
#include "policy/base/storage.h"
#include "policy/net/endpoints.h"

enum {
    LOOPBACK_INDEX = 1,
    CREATE = NLM_F_ACK | NLM_F_CREATE,
    SOCKET_FLAGS = SOCK_CLOEXEC | SOCK_NONBLOCK,
};

/* SANDBOX_ADDRESS4 and 6. With loopback ones alone, a lookup with AI_ADDRCONFIG finds nothing. */
static const uint8_t own4[4] = {198, 18, 0, 1};
static const uint8_t own6[16] = {0xfd, 'p', 'o', 's', 't', 'n', [15] = 1};

static bool configure(const struct netlink_batch *batch)
{
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

    return fd >= 0 && netlink_exchange(fd, batch, NULL, NULL);
}

bool network_create(struct fault *fault)
{
    const struct ifinfomsg link = {
        .ifi_index = LOOPBACK_INDEX, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    struct netlink_batch batch = {0};

    if (unshare(CLONE_NEWNET) < 0)
        return fault_errno(fault, "cannot create a network namespace");
    netlink_begin(&batch, RTM_NEWLINK, NLM_F_ACK, &link, sizeof(link));
    return configure(&batch) || fault_errno(fault, "cannot bring up the sandbox's loopback");
}

static bool claim_all_addresses(uint8_t family, const uint8_t *own, size_t size)
{
    const uint32_t index = LOOPBACK_INDEX;
    const struct ifaddrmsg address = {.ifa_family = family,
                                      .ifa_prefixlen = (uint8_t)(size * 8),
                                      .ifa_flags = IFA_F_NODAD,
                                      .ifa_index = index};
    const struct rtmsg route = {.rtm_family = family,
                                .rtm_table = RT_TABLE_LOCAL,
                                .rtm_protocol = RTPROT_STATIC,
                                .rtm_scope = RT_SCOPE_HOST,
                                .rtm_type = RTN_LOCAL};
    struct netlink_batch batch = {0};

    netlink_begin(&batch, RTM_NEWADDR, CREATE, &address, sizeof(address));
    netlink_put(&batch, IFA_LOCAL, own, size);
    netlink_begin(&batch, RTM_NEWROUTE, CREATE, &route, sizeof(route));
    netlink_put(&batch, RTA_OIF, &index, sizeof(index));
    /* Without a source address IPv4 would use the destination, and tproxy would catch replies. */
    if (family == AF_INET)
        netlink_put(&batch, RTA_PREFSRC, own, size);
    return configure(&batch);
}

/* Returns a listener that gets every connection of the family that is meant for outside, or -1. */
static int listen_transparently(int family, const uint8_t *own)
{
    const bool is4 = family == AF_INET;
    AUTO_CLOSE int fd = socket(family, SOCK_STREAM | SOCKET_FLAGS, 0);
    const int on = 1;

    if (fd < 0 || setsockopt(fd, is4 ? IPPROTO_IP : IPPROTO_IPV6,
                             is4 ? IP_TRANSPARENT : IPV6_TRANSPARENT, &on, sizeof(on)) < 0)
        return -1;
    const uint16_t port = inet_listen(fd, is4 ? &inet_loopback4 : &inet_loopback6, 0);
    return port != 0 && steering_install(family, own, port) ? storage_take(&fd) : -1;
}

static bool listen_for_lookups(struct handover *handover)
{
    struct sockaddr_storage local;
    const socklen_t length = address_to_socket(&inet_loopback4, INET_DNS_PORT, &local);

    handover->fds[ROLE_DNS_TCP] = socket(AF_INET, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (inet_listen(handover->fds[ROLE_DNS_TCP], &inet_loopback4, INET_DNS_PORT) == 0)
        return false;
    handover->fds[ROLE_DNS_UDP] = socket(AF_INET, SOCK_DGRAM | SOCKET_FLAGS, 0);
    return handover->fds[ROLE_DNS_UDP] >= 0 &&
           bind(handover->fds[ROLE_DNS_UDP], (struct sockaddr *)&local, length) == 0;
}

bool network_route_to_proxy(struct handover *handover, uint16_t *proxy_port, struct fault *fault)
{
    if (!claim_all_addresses(AF_INET, own4, sizeof(own4)))
        return fault_errno(fault, "cannot give the sandbox its address");
    handover->fds[ROLE_FRONT] = socket(AF_INET, SOCK_STREAM | SOCKET_FLAGS, 0);
    *proxy_port = inet_listen(handover->fds[ROLE_FRONT], &inet_loopback4, 0);
    if (*proxy_port == 0 || !listen_for_lookups(handover))
        return fault_errno(fault, "cannot listen for the proxy inside the sandbox");

    /* Names resolve to IPv4 inside, so without IPv6 only literal IPv6 addresses are lost. */
    handover->fds[ROLE_TRANSPARENT4] = listen_transparently(AF_INET, own4);
    if (claim_all_addresses(AF_INET6, own6, sizeof(own6)))
        handover->fds[ROLE_TRANSPARENT6] = listen_transparently(AF_INET6, own6);
    return true;
}
