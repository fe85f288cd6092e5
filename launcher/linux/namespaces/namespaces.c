/* Isolation by user, mount, PID, IPC, UTS and network namespaces. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher/linux/backend.h"
#include "launcher/linux/broker/broker.h"
#include "launcher/linux/guards/landlock.h"
#include "launcher/linux/namespaces/network.h"
#include "launcher/linux/namespaces/ports.h"
#include "launcher/linux/process/children.h"
#include "policy/base/storage.h"

/* And one for the network, in every tier but `open`. */
#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS)

struct identity {
    uid_t user;
    gid_t group;
};

struct namespaces {
    struct identity caller;
    struct ports *ports; /* NULL with no proxy */
    struct fault why_no_broker;
};

static const struct {
    enum role role;
    enum proxy_socket kind;
} proxy_sockets[] = {
    {ROLE_FRONT, PROXY_SOCKET_FRONT},
    {ROLE_TRANSPARENT4, PROXY_SOCKET_TRANSPARENT},
    {ROLE_TRANSPARENT6, PROXY_SOCKET_TRANSPARENT},
    {ROLE_DNS_UDP, PROXY_SOCKET_DNS_UDP},
    {ROLE_DNS_TCP, PROXY_SOCKET_DNS_TCP},
};

static bool write_own(const char *path, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

    return fd >= 0 && storage_write_fd(fd, slice_of(text));
}

static bool map_id(const char *path, unsigned id)
{
    AUTO_BUFFER struct buffer line = {0};

    buffer_printf(&line, "%u %u 1\n", id, id);
    return !line.failed && write_own(path, line.at);
}

/* Init must be dumpable for now: otherwise these files in /proc would belong to root. */
static bool map_caller(const struct identity *caller, struct fault *fault)
{
    if (prctl(PR_SET_DUMPABLE, 1) < 0 || !write_own("/proc/self/setgroups", "deny") ||
        !map_id("/proc/self/gid_map", caller->group) || !map_id("/proc/self/uid_map", caller->user))
        return fault_errno(fault, "cannot map the user into a user namespace");
    return true;
}

/* Tries each kind of call that building the root needs, on folders that every host has. */
static bool try_mounts(struct fault *fault)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};

    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return fault_errno(fault, "cannot mount in a user namespace");
    AUTO_CLOSE int tree =
        (int)syscall(SYS_open_tree, AT_FDCWD, "/", OPEN_TREE_CLONE | AT_RECURSIVE);
    AUTO_CLOSE int fresh = tree < 0 ? -1 : (int)syscall(SYS_fsopen, "tmpfs", 0);
    if (fresh < 0 ||
        syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &read_only,
                sizeof(read_only)) < 0 ||
        mount("tmpfs", "/dev", "tmpfs", 0, NULL) < 0 ||
        syscall(SYS_move_mount, tree, "", AT_FDCWD, "/dev", MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fault_errno(fault, "cannot mount in a user namespace");
    if (chdir("/dev") < 0 || syscall(SYS_pivot_root, ".", ".") < 0)
        return fault_errno(fault, "cannot change the root in a user namespace");
    return true;
}

static bool try_set_up(const void *caller, struct fault *fault)
{
    return map_caller(caller, fault) && network_create(fault) && try_mounts(fault);
}

static bool probe(struct fault *fault)
{
    const struct identity caller = {geteuid(), getegid()};

    return children_try(NAMESPACES, try_set_up, &caller, fault);
}

static enum unix_guard choose_unix_guard(int abi, struct fault *why_no_broker)
{
    if (abi >= LANDLOCK_ABI_UNIX)
        return UNIX_BY_LANDLOCK;
    return broker_is_possible(true, why_no_broker) ? UNIX_BY_BROKER : UNIX_REFUSED;
}

static enum copies_guard choose_copies_guard(const struct launch *launch)
{
    const struct entry *copy = NULL;
    struct fault why;

    VIEW_EACH (entry, launch->request.view) {
        if (files_stands_in(entry) && (copy == NULL || entry->type == S_IFREG))
            copy = entry;
    }
    if (copy != NULL && broker_is_possible(true, &why))
        return copy->type == S_IFREG ? COPIES_OF_FILES : COPIES_OF_FOLDERS;
    if (copy != NULL && copy->type == S_IFREG)
        launch_notice(launch, "a switch, pull or stash that changes %s fails halfway, since %s",
                      copy->path, why.text);
    return COPIES_NONE;
}

static bool prepare(struct launch *launch, struct fault *fault)
{
    const enum tier tier = launch->request.policy->network.tier;
    struct namespaces *state = calloc(1, sizeof(*state));
    const int abi = landlock_abi();

    if (state == NULL)
        return fault_memory(fault);
    state->caller = (struct identity){geteuid(), getegid()};
    launch->state = state;
    launch->guards = (struct guards){.landlock_abi = abi,
                                     .open_network = tier == TIER_OPEN,
                                     .copies = choose_copies_guard(launch),
                                     .unix_guard = choose_unix_guard(abi, &state->why_no_broker)};
    if (launch->request.policy->sandbox.mode == MODE_STRICT && !landlock_applies(&launch->guards))
        return fault_set(fault, "mode = strict needs Landlock (Linux 5.19, with landlock in the "
                                "lsm= boot option) to guard named pipes: enable it, or use "
                                "mode = workspace");
    return launch_prepare_files(launch, tier == TIER_OPEN ? NULL : NETWORK_NAMESERVER, fault);
}

static pid_t spawn(struct launch *launch, struct fault *fault)
{
    const pid_t child = children_clone(NAMESPACES);

    (void)launch;
    if (child < 0)
        fault_format(fault, errno, "cannot create namespaces");
    return child;
}

static bool build(struct launch *launch, struct fault *fault)
{
    const struct namespaces *state = launch->state;
    const enum tier tier = launch->request.policy->network.tier;

    if (!map_caller(&state->caller, fault))
        return false;
    if (guards_need_broker(&launch->guards)) {
        launch->handover.fds[ROLE_USER_NAMESPACE] =
            open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC);
        if (launch->handover.fds[ROLE_USER_NAMESPACE] < 0)
            return fault_errno(fault, "cannot open the sandbox's user namespace");
    }
    return (tier == TIER_OPEN || network_create(fault)) &&
           (tier != TIER_PROXY_ONLY ||
            network_route_to_proxy(&launch->handover, &launch->proxy_port, fault)) &&
           files_build_root(launch->files, fault);
}

static bool attach(struct launch *launch, struct fault *fault)
{
    const struct sandbox_events *events = &launch->request.events;
    struct namespaces *state = launch->state;
    int *const fds = launch->handover.fds;

    if (launch->guards.unix_guard == UNIX_REFUSED)
        launch_notice(launch,
                      "Unix sockets are switched off in this sandbox, since this host "
                      "cannot tell those inside from those outside: %s. See `postern doctor`",
                      state->why_no_broker.text);
    if (launch->proxy_port == 0)
        return true;
    launch->steers_ipv4 = fds[ROLE_TRANSPARENT4] >= 0;
    launch->steers_ipv6 = fds[ROLE_TRANSPARENT6] >= 0;
    for (size_t i = 0; i < COUNT_OF(proxy_sockets); i++)
        if (fds[proxy_sockets[i].role] >= 0)
            events->on_socket(events->context, proxy_sockets[i].kind,
                              storage_take(&fds[proxy_sockets[i].role]));
    state->ports = ports_new(launch);
    if (state->ports == NULL)
        return fault_memory(fault);
    ports_follow(state->ports, launch->request.policy->network.rules);
    return true;
}

/* Asks init for a socket, which belongs to the network in which it was made. */
static int socket_from_init(struct launch *launch, int family, int type, int protocol)
{
    struct note note = {.kind = NOTE_SOCKET, .socket = {family, type, protocol, 0}};
    struct message_fds fds;

    if (!channel_send(launch->channel.orders, &note, NULL, 0) ||
        !channel_receive(launch->channel.orders, &note, &fds))
        return -1;
    errno = note.socket.error;
    return fds.count == 1 ? fds.at[0] : -1;
}

static void reload(struct launch *launch, const struct rules *rules)
{
    const struct namespaces *state = launch->state;

    if (state->ports != NULL)
        ports_follow(state->ports, rules);
}

static void release(struct launch *launch)
{
    struct namespaces *state = launch->state;

    if (state != NULL)
        ports_free(state->ports);
    free(state);
}

const struct backend backend_namespaces = {
    .end_signal = SIGKILL,
    .probe = probe,
    .prepare = prepare,
    .spawn = spawn,
    .build = build,
    .attach = attach,
    .socket = socket_from_init,
    .reload = reload,
    .release = release,
};
