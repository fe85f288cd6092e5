#include "launcher/linux/broker/servers.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

#include "launcher/backend/inet.h"
#include "launcher/linux/broker/copies.h"
#include "launcher/linux/netlink.h"
#include "policy/base/storage.h"

enum {
    KERNEL_MINOR_BITS = 20
};

/* A socket's file. It is held open, so that its inode number cannot pass to another file. */
struct socket_file {
    int fd; /* -1 for none */
    dev_t device;
    ino_t inode;
};

struct server {
    uint64_t cookie;
    struct socket_file file;
    bool seen; /* in a dump since the last pruning began */
};

struct servers {
    int diagnostics;
    size_t count, granted_count;
    struct server at[SERVERS_MAX];
    struct socket_file granted[];
};

/* At most one of the three things to look for is set. */
struct search {
    struct servers *servers;
    const struct stat *file;
    uint64_t cookie; /* with `file`, if not 0: only this socket, by its inode number alone */
    struct slice name;
    int type; /* with `name` */
    const struct address *address;
    uint16_t port;
    size_t own, foreign;
};

static struct socket_file hold_file(int fd)
{
    struct stat about;

    if (fd >= 0 && fstat(fd, &about) == 0)
        return (struct socket_file){fd, about.st_dev, about.st_ino};
    storage_close(&fd);
    return (struct socket_file){.fd = -1};
}

static bool is_held(const struct socket_file *held, const struct stat *file)
{
    return held->fd >= 0 && held->device == file->st_dev && held->inode == file->st_ino;
}

struct servers *servers_new(int diagnostics, const struct list *granted)
{
    struct servers *servers =
        calloc(1, sizeof(*servers) + granted->count * sizeof(servers->granted[0]));

    if (servers == NULL)
        return NULL;
    servers->diagnostics = diagnostics;
    servers->granted_count = granted->count;
    for (size_t i = 0; i < granted->count; i++)
        servers->granted[i] = hold_file(open(granted->at[i], O_PATH | O_NOFOLLOW | O_CLOEXEC));
    return servers;
}

static struct server *find(struct servers *servers, uint64_t cookie)
{
    for (size_t i = 0; i < servers->count; i++)
        if (servers->at[i].cookie == cookie)
            return &servers->at[i];
    return NULL;
}

static uint64_t join_cookie(const uint32_t halves[2])
{
    return (uint64_t)halves[1] << 32 | halves[0];
}

static void tally(struct search *search, const uint32_t cookie[2], bool matches)
{
    struct server *server = find(search->servers, join_cookie(cookie));

    if (server != NULL)
        server->seen = true;
    if (matches && server != NULL)
        search->own++;
    else if (matches)
        search->foreign++;
}

/* The kernel reports 32 bits of an inode number, and the device of the whole file system. */
static bool is_same_file(const struct search *search, const uint32_t cookie[2],
                         const void *attribute, size_t size)
{
    const struct stat *file = search->file;
    struct unix_diag_vfs bound;

    if (attribute == NULL || size != sizeof(bound))
        return false;
    memcpy(&bound, attribute, size);
    if (search->cookie != 0)
        return search->cookie == join_cookie(cookie) &&
               bound.udiag_vfs_ino == (uint32_t)file->st_ino;
    return bound.udiag_vfs_ino == file->st_ino &&
           bound.udiag_vfs_dev == (major(file->st_dev) << KERNEL_MINOR_BITS | minor(file->st_dev));
}

static void visit_unix(void *context, const void *body, size_t size)
{
    struct search *search = context;
    struct unix_diag_msg entry;
    size_t length = 0;

    if (size < sizeof(entry))
        return;
    memcpy(&entry, body, sizeof(entry));
    const void *value = netlink_find(
        body, size, sizeof(entry), search->file != NULL ? UNIX_DIAG_VFS : UNIX_DIAG_NAME, &length);
    if (search->file != NULL)
        tally(search, entry.udiag_cookie, is_same_file(search, entry.udiag_cookie, value, length));
    else
        tally(search, entry.udiag_cookie,
              entry.udiag_type == search->type && value != NULL && length > 0 &&
                  length == search->name.length && memcmp(value, search->name.at, length) == 0);
}

static bool would_accept(const struct inet_diag_msg *entry, const void *only_ipv6,
                         const struct address *wanted)
{
    struct address bound;

    if (entry->idiag_family == AF_INET)
        bound = address_from_ipv4(entry->id.idiag_src);
    else
        memcpy(bound.bytes, entry->id.idiag_src, sizeof(bound.bytes));
    if (inet_same_address(&bound, &inet_any4))
        return address_is_ipv4(wanted);
    if (inet_same_address(&bound, &inet_any6))
        return !address_is_ipv4(wanted) || only_ipv6 == NULL || *(const uint8_t *)only_ipv6 == 0;
    return inet_same_address(&bound, wanted);
}

static void visit_inet(void *context, const void *body, size_t size)
{
    struct search *search = context;
    struct inet_diag_msg entry;
    size_t length = 0;

    if (size < sizeof(entry))
        return;
    memcpy(&entry, body, sizeof(entry));
    const void *only_ipv6 = netlink_find(body, size, sizeof(entry), INET_DIAG_SKV6ONLY, &length);
    tally(search, entry.id.idiag_cookie,
          search->address != NULL && ntohs(entry.id.idiag_sport) == search->port &&
              would_accept(&entry, length > 0 ? only_ipv6 : NULL, search->address));
}

static bool dump(struct search *search, const void *request, size_t size, netlink_visitor *visit)
{
    struct netlink_batch batch = {0};

    netlink_begin(&batch, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, request, size);
    return netlink_exchange(search->servers->diagnostics, &batch, visit, search);
}

static bool dump_unix(struct search *search)
{
    const struct unix_diag_req request = {.sdiag_family = AF_UNIX,
                                          .udiag_states = 1 << TCP_LISTEN,
                                          .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_VFS};

    return dump(search, &request, sizeof(request), visit_unix);
}

static bool dump_inet(struct search *search)
{
    struct inet_diag_req_v2 request = {.sdiag_family = AF_INET,
                                       .sdiag_protocol = IPPROTO_TCP,
                                       .idiag_states = 1 << TCP_LISTEN,
                                       .id.idiag_sport = htons(search->port)};

    if (!dump(search, &request, sizeof(request), visit_inet))
        return false;
    request.sdiag_family = AF_INET6;
    return dump(search, &request, sizeof(request), visit_inet);
}

static void prune(struct servers *servers)
{
    struct search search = {.servers = servers};

    for (size_t i = 0; i < servers->count; i++)
        servers->at[i].seen = false;
    if (!dump_unix(&search) || !dump_inet(&search))
        return;
    for (size_t i = servers->count; i-- > 0;) {
        if (servers->at[i].seen)
            continue;
        storage_close(&servers->at[i].file.fd);
        servers->at[i] = servers->at[--servers->count];
    }
}

/*
 * A dump names a socket's file by numbers that on btrfs and overlayfs differ from those of stat. In
 * the sandbox's own network, where the broker has CAP_NET_ADMIN, it can ask for the file itself.
 * Elsewhere, see broker_listen.
 */
bool servers_add(struct servers *servers, int socket)
{
    const uint64_t cookie = copies_cookie(socket);

    if (find(servers, cookie) != NULL)
        return true;
    if (servers->count == SERVERS_MAX)
        prune(servers);
    if (servers->count == SERVERS_MAX)
        return false;
    servers->at[servers->count++] =
        (struct server){.cookie = cookie, .file = hold_file(ioctl(socket, SERVERS_OPEN_FILE))};
    return true;
}

bool servers_know_file(struct servers *servers, int socket)
{
    const struct server *server = find(servers, copies_cookie(socket));

    return server != NULL && server->file.fd >= 0;
}

void servers_add_file(struct servers *servers, int socket, int file)
{
    AUTO_CLOSE int owned = file;
    struct stat about;
    struct search search = {.servers = servers, .file = &about, .cookie = copies_cookie(socket)};
    struct server *server = find(servers, search.cookie);

    if (server != NULL && server->file.fd < 0 && fstat(owned, &about) == 0 && dump_unix(&search) &&
        search.own > 0)
        server->file = hold_file(storage_take(&owned));
}

/*
 * The kernel sends a long dump in parts, and skips entries if the command closes sockets in
 * between. So seeing no foreign server is not enough: an own one must be seen. That settles it for
 * a file or an abstract name, which can have only one server.
 */
static bool found_only_own(const struct search *search)
{
    return search->own > 0 && search->foreign == 0;
}

bool servers_own_file(struct servers *servers, const struct stat *file)
{
    struct search search = {.servers = servers, .file = file};

    for (size_t i = 0; i < servers->granted_count; i++)
        if (is_held(&servers->granted[i], file))
            return true;
    for (size_t i = 0; i < servers->count; i++)
        if (is_held(&servers->at[i].file, file))
            return true;
    return dump_unix(&search) && found_only_own(&search);
}

bool servers_own_abstract(struct servers *servers, struct slice name, int type)
{
    struct search search = {.servers = servers, .name = name, .type = type};

    return dump_unix(&search) && found_only_own(&search);
}

/*
 * With SO_REUSEPORT a port can have several servers, and a dump may skip the foreign one. The
 * sandbox's sockets are all bound to the loopback device, so this asks the kernel, in a single
 * lookup, for a listener that is bound to no device. If there is one, it is foreign.
 */
static bool only_pinned_listen(const struct servers *servers, const struct address *address,
                               uint16_t port)
{
    const bool is_ipv4 = address_is_ipv4(address);
    const size_t size = is_ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    struct inet_diag_req_v2 request = {
        .sdiag_family = is_ipv4 ? AF_INET : AF_INET6,
        .sdiag_protocol = IPPROTO_TCP,
        .id = {.idiag_sport = htons(port),
               .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    struct netlink_batch batch = {0};

    memcpy(request.id.idiag_src, address->bytes + sizeof(address->bytes) - size, size);
    netlink_begin(&batch, SOCK_DIAG_BY_FAMILY, NLM_F_ACK, &request, sizeof(request));
    return !netlink_exchange(servers->diagnostics, &batch, NULL, NULL) && errno == ENOENT;
}

bool servers_own_port(struct servers *servers, const struct address *address, uint16_t port)
{
    struct search search = {.servers = servers, .address = address, .port = port};

    return dump_inet(&search) && found_only_own(&search) &&
           only_pinned_listen(servers, address, port);
}
