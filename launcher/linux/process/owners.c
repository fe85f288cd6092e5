#include "launcher/linux/process/owners.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>

#include "launcher/linux/netlink.h"
#include "launcher/linux/process/procfs.h"
#include "policy/base/clock.h"

enum {
    LISTENERS_MAX = 1024,
    /* A command can hold any number of descriptors, and must not keep the supervisor busy. */
    SEARCH_MS = 50,
    SEARCH_MS_PER_SECOND = 200,
    NEWEST_TRIED = 4,
    LOOPBACK_INDEX = 1,
};

struct owned_socket {
    uint32_t inode;
    bool is_settled; /* its program was looked for, and is empty if it is not the sandbox's */
    struct sandbox_server server;
};

struct socket_set {
    size_t count;
    struct owned_socket at[LISTENERS_MAX];
};

struct owners {
    int diagnostics;
    pid_t ancestor;
    pid_t last_found;
    int64_t second, spent_ms; /* on searches, in that second */
    struct socket_set listeners, previous;
};

struct search {
    struct owned_socket *sockets;
    size_t count, unsettled;
    pid_t process, last_found;
    int64_t deadline;
};

struct owners *owners_new(int diagnostics, pid_t ancestor)
{
    struct owners *owners = diagnostics >= 0 ? calloc(1, sizeof(*owners)) : NULL;

    if (owners == NULL && diagnostics >= 0)
        close(diagnostics);
    if (owners == NULL)
        return NULL;
    owners->diagnostics = diagnostics;
    owners->ancestor = ancestor;
    return owners;
}

void owners_free(struct owners *owners)
{
    if (owners != NULL)
        close(owners->diagnostics);
    free(owners);
}

static bool goes_on(const struct search *search)
{
    return search->unsettled > 0 && clock_now_ms() < search->deadline;
}

static void visit_descriptor(void *context, int fd)
{
    struct search *search = context;
    const uint64_t inode = goes_on(search) ? procfs_socket_inode(search->process, fd) : 0;

    for (size_t i = 0; i < search->count && inode != 0; i++) {
        struct owned_socket *socket = &search->sockets[i];
        if (socket->inode != inode || socket->is_settled)
            continue;
        procfs_program(search->process, socket->server.program, sizeof(socket->server.program));
        /* In the fallback the broker holds a copy of a socket until it is connected. */
        socket->is_settled = strcmp(socket->server.program, sandbox_process_name) != 0;
        search->unsettled -= socket->is_settled;
        search->last_found = search->process;
    }
}

static bool visit_process(void *context, pid_t process)
{
    struct search *search = context;

    search->process = process;
    (void)procfs_each_descriptor(process, visit_descriptor, search);
    return goes_on(search);
}

/* The process that had the last connection, and those that have just started, spare a long walk. */
static void visit_likely_processes(const struct owners *owners, struct search *search)
{
    if (owners->last_found != 0 && !visit_process(search, owners->last_found))
        return;

    const pid_t newest = procfs_newest_process();
    for (pid_t each = newest; each > 0 && each > newest - NEWEST_TRIED && goes_on(search); each--)
        (void)visit_process(search, each);
}

/*
 * Names the program of each socket that is not yet settled, where there is one inside. A socket
 * that `is_known_inside` may be looked for in any process.
 */
static void find_programs(struct owners *owners, struct owned_socket *sockets, size_t count,
                          bool is_known_inside)
{
    const int64_t began = clock_now_ms();
    struct search search = {sockets, count, .deadline = began + SEARCH_MS};

    if (began / 1000 != owners->second)
        owners->spent_ms = 0;
    owners->second = began / 1000;
    if (owners->spent_ms >= SEARCH_MS_PER_SECOND)
        return;
    for (size_t i = 0; i < count; i++)
        search.unsettled += !sockets[i].is_settled;
    if (is_known_inside)
        visit_likely_processes(owners, &search);
    if (goes_on(&search))
        procfs_each_descendant(owners->ancestor, visit_process, &search);

    /* A search that ran out of time has not shown that the rest are outside, so it is repeated. */
    const bool is_complete = clock_now_ms() < search.deadline;
    for (size_t i = 0; i < count; i++) {
        if (!sockets[i].is_settled)
            sockets[i].server.program[0] = '\0';
        sockets[i].is_settled |= is_complete;
    }
    if (is_known_inside)
        owners->last_found = search.last_found;
    owners->spent_ms += clock_now_ms() - began;
}

static void add_listener(void *context, const void *body, size_t size)
{
    struct owners *owners = context;
    struct inet_diag_msg entry;

    if (size < sizeof(entry) || owners->listeners.count == LISTENERS_MAX)
        return;
    memcpy(&entry, body, sizeof(entry));

    struct owned_socket *socket = &owners->listeners.at[owners->listeners.count++];
    *socket = (struct owned_socket){entry.idiag_inode, .server.port = ntohs(entry.id.idiag_sport)};
    for (size_t i = 0; i < owners->previous.count; i++)
        if (owners->previous.at[i].inode == entry.idiag_inode)
            *socket = owners->previous.at[i];
}

static void list_listeners(struct owners *owners, uint8_t family)
{
    const struct inet_diag_req_v2 request = {
        .sdiag_family = family, .sdiag_protocol = IPPROTO_TCP, .idiag_states = 1U << TCP_LISTEN};
    struct netlink_batch batch = {0};

    netlink_begin(&batch, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, &request, sizeof(request));
    /* This fails for IPv6 where the kernel has none. */
    (void)netlink_exchange(owners->diagnostics, &batch, add_listener, owners);
}

size_t owners_servers(struct owners *owners, struct sandbox_server *servers, size_t most)
{
    struct socket_set *listeners = &owners->listeners;
    size_t count = 0;

    memcpy(owners->previous.at, listeners->at, listeners->count * sizeof(listeners->at[0]));
    owners->previous.count = listeners->count;
    listeners->count = 0;
    list_listeners(owners, AF_INET);
    list_listeners(owners, AF_INET6);
    find_programs(owners, listeners->at, listeners->count, false);

    for (size_t i = 0; i < listeners->count && count < most; i++) {
        const struct sandbox_server *server = &listeners->at[i].server;
        size_t same = 0;
        while (same < count && servers[same].port != server->port)
            same++;
        if (same == count && server->program[0] != '\0')
            servers[count++] = *server;
    }
    return count;
}

static void take_inode(void *context, const void *body, size_t size)
{
    struct inet_diag_msg entry;

    if (size < sizeof(entry))
        return;
    memcpy(&entry, body, sizeof(entry));
    if (entry.idiag_state != TCP_LISTEN)
        *(uint32_t *)context = entry.idiag_inode;
}

/* A connection is found by both of its ends, and a datagram's sender by its port alone. */
static uint32_t find_inode(const struct owners *owners, const struct socket_ends *ends)
{
    const bool is_ipv4 = address_is_ipv4(&ends->from), is_tcp = ends->protocol == IPPROTO_TCP;
    const size_t size = is_ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    struct inet_diag_req_v2 request = {
        .sdiag_family = is_ipv4 ? AF_INET : AF_INET6,
        .sdiag_protocol = is_tcp ? IPPROTO_TCP : IPPROTO_UDP,
        .idiag_states = UINT32_MAX,
        .id = {.idiag_sport = htons(ends->from_port),
               .idiag_dport = is_tcp ? htons(ends->to_port) : 0,
               .idiag_if = LOOPBACK_INDEX,
               .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    uint32_t inode = 0;

    memcpy(request.id.idiag_src, ends->from.bytes + sizeof(ends->from.bytes) - size, size);
    memcpy(request.id.idiag_dst, ends->to.bytes + sizeof(ends->to.bytes) - size, size);
    /* An IPv6 socket can send to an IPv4 address too, as Java's do. */
    for (size_t tries = is_tcp || !is_ipv4 ? 1 : 2; tries > 0 && inode == 0; tries--) {
        struct netlink_batch batch = {0};
        netlink_begin(&batch, SOCK_DIAG_BY_FAMILY, is_tcp ? NLM_F_ACK : NLM_F_DUMP, &request,
                      sizeof(request));
        (void)netlink_exchange(owners->diagnostics, &batch, take_inode, &inode);
        request.sdiag_family = AF_INET6;
    }
    return inode;
}

void owners_program(struct owners *owners, const struct socket_ends *ends,
                    char name[RECORD_NAME_SIZE])
{
    struct owned_socket socket = {.inode = find_inode(owners, ends)};

    if (socket.inode != 0)
        find_programs(owners, &socket, 1, true);
    memcpy(name, socket.server.program, RECORD_NAME_SIZE);
}
