#include "launcher/linux/broker/broker.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/backend/localhost.h"
#include "launcher/linux/broker/confine.h"
#include "launcher/linux/broker/handlers.h"
#include "launcher/linux/broker/protocol.h"
#include "launcher/linux/guards/filter.h"
#include "launcher/linux/guards/landlock.h"
#include "launcher/linux/guards/privileges.h"
#include "launcher/linux/nested.h"
#include "launcher/linux/process/procfs.h"
#include "policy/base/clock.h"
#include "policy/base/helper.h"
#include "policy/base/loop.h"
#include "policy/base/pack.h"
#include "policy/base/storage.h"
#include "policy/files/blocked.h"

enum {
    RESOLV_CONF_MAX = 1 << 16,
    PROGRAMS_REPORTED_MAX = 100,
    REPORTS_AT_ONCE = 64,
    DRAIN_MS = 10000,
    FINISH_MS = 30000,
    POLL_MS = 50,
};

struct broker_link {
    struct launch *launch;
    const struct rules *rules;
    pid_t child; /* 0 in the fallback, whose keeper reaps the broker */
    int socket;
    struct event *reports; /* NULL once the broker is lost */
    void (*on_lost)(void *launch, const char *why);
    uint64_t programs_reported;
    bool has_finished, has_gap;
    bool nesting_explained;
};

static bool can_borrow(void)
{
    AUTO_CLOSE int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    AUTO_CLOSE int copy = (int)syscall(SYS_pidfd_getfd, self, self, 0);

    return copy >= 0;
}

const char *broker_lack(bool with_namespaces, struct fault *cause)
{
    const int scope = confine_yama_scope();
    char self[PATH_MAX];

    if (!filter_can_notify(cause))
        return "run postern outside any other sandbox; on WSL, set networkingMode=nat in "
               ".wslconfig";
    if (!procfs_read_link("/proc/self", self) || strtol(self, NULL, 10) != getpid()) {
        fault_format(cause, 0, "/proc does not show this PID namespace");
        return "mount a fresh /proc there, as unshare --mount-proc does";
    }
    if (scope > YAMA_NEEDS_CAPABILITY ||
        (scope == YAMA_NEEDS_CAPABILITY && !with_namespaces && !privileges_has(CAP_SYS_PTRACE))) {
        fault_format(cause, 0,
                     "kernel.yama.ptrace_scope is %d, so the broker may not read the command's "
                     "system calls: it must be at most %d",
                     scope, with_namespaces ? YAMA_NEEDS_CAPABILITY : YAMA_NEEDS_ANCESTOR);
        return scope > YAMA_NEEDS_CAPABILITY
                   ? "only a reboot lowers it from 3: first set it to 1 in your sysctl files"
                   : "sudo sysctl kernel.yama.ptrace_scope=1";
    }
    if (!with_namespaces || can_borrow())
        return NULL;
    fault_format(cause, errno, "cannot use pidfd_getfd");
    return "allow that call in the seccomp filter; in Docker, add --cap-add SYS_PTRACE";
}

bool broker_fork_init(struct launch *launch, int socket, struct fault *fault)
{
    /* privileges_seal would cost a root broker the capability that Yama may ask for. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fault_errno(fault, "cannot bar new privileges");
    if (!landlock_confine_broker(&launch->guards, launch->files, fault))
        return false;
    const pid_t init = fork();
    if (init < 0)
        return fault_errno(fault, "cannot start the sandbox's init process");
    if (init > 0)
        helper_exec(sandbox_process_name, socket, fault);
    return init == 0;
}

/* With no resolv.conf that it can read, the C library asks 127.0.0.1. */
static bool is_nameserver(const struct inet_end *dialled)
{
    AUTO_BUFFER struct buffer text = {0};
    struct address address;
    struct slice line;
    struct fault ignored;

    if (dialled->port != INET_DNS_PORT)
        return false;
    (void)storage_read("/etc/resolv.conf", RESOLV_CONF_MAX, &text, &ignored);
    for (struct slice rest = buffer_slice(&text); rest.length > 0;) {
        (void)slice_cut(&rest, '\n', &line);
        const char *word = slice_trim(slice_skip(line, strlen("nameserver"))).at;
        if (slice_starts(line, "nameserver") &&
            address_parse(&address, (struct slice){word, strcspn(word, " \t\r\n%#;")}) &&
            inet_same_address(&address, &dialled->address))
            return true;
    }
    return inet_same_address(&dialled->address, &inet_loopback4);
}

/* The port was allowed when the broker looked. The rules may have changed, or deny it after all. */
static void pass_connection(const struct broker_link *link, const struct inet_end *dialled, int fd)
{
    const struct sandbox_events *events = &link->launch->request.events;
    struct target target;

    target_from_address(&target, &dialled->address, dialled->port);
    if (is_nameserver(dialled) &&
        target_from_host(&target, slice_of(PROXY_STUB_HOST), INET_DNS_PORT))
        events->on_connection(events->context, fd, &target);
    else if (dialled->port != 0 && address_is_loopback(&dialled->address) &&
             !localhost_target(link->rules, &dialled->address, dialled->port, &target))
        close(fd);
    else
        events->on_connection(events->context, fd, dialled->port != 0 ? &target : NULL);
}

/* The folder of postern's socket is the sandbox's own, though in the fallback it is on the host. */
static void pass_attempt(const struct broker_link *link, const struct report *report,
                         const char *path)
{
    const struct launch *launch = link->launch;
    const struct attempt attempt = {path, report->attempt, report->found};
    char own[PATH_MAX];

    if (!launch->guards.traces || (unsigned)attempt.kind >= ATTEMPT_KINDS ||
        !slice_copy(slice_of(files_socket_path(launch->files)), own, sizeof(own)) ||
        (launch->guards.shares_host && path_up(own) && path_within(path, own)))
        return;
    launch->request.events.on_attempt(launch->request.events.context, &attempt);
}

static void lose(struct broker_link *link, const char *why)
{
    loop_drop(&link->reports);
    link->on_lost(link->launch, why);
}

/* False if there is nothing more to read for now. */
static bool take_report(struct broker_link *link)
{
    struct {
        struct report head;
        char text[PATH_MAX];
    } message;
    struct message_fds fds;
    struct fault why;

    if (link->reports == NULL)
        return false;
    const ssize_t length = message_receive(link->socket, &message, sizeof(message) - 1, &fds);
    if (length < 0 && errno == EAGAIN)
        return false;
    /* It ended with an order unread. Its last report is still to come. */
    if (length < 0 && errno == ECONNRESET)
        return true;
    if (length < (ssize_t)sizeof(message.head)) {
        message_fds_close(&fds);
        lose(link, "the sandbox's broker process was killed, and the command with it");
        return false;
    }
    message.text[(size_t)length - sizeof(message.head)] = '\0';
    if (message.head.kind == REPORT_CONNECTION && fds.count == 1)
        pass_connection(link, &message.head.dialled, fds.at[--fds.count]);
    else if (message.head.kind == REPORT_ATTEMPT)
        pass_attempt(link, &message.head, message.text);
    else if (message.head.kind == REPORT_LAST)
        link->has_finished = true;
    else if (message.head.kind == REPORT_GAP)
        link->has_gap = true;
    else if (message.head.kind == REPORT_FAILED)
        lose(link, message.text);
    else if (message.head.kind == REPORT_NAMESPACE && !link->nesting_explained)
        link->nesting_explained = nested_explain(link->launch, message.text);
    else if (message.head.kind == REPORT_BLOCKED &&
             link->programs_reported++ < PROGRAMS_REPORTED_MAX &&
             blocked_explain(link->launch->request.view, message.text, &why))
        launch_notice(link->launch, "%s", why.text);
    message_fds_close(&fds);
    return true;
}

static void on_reports(evutil_socket_t fd, short what, void *link)
{
    (void)fd;
    (void)what;
    for (size_t i = 0; i < REPORTS_AT_ONCE && take_report(link); i++)
        continue;
}

/* The deadline is for a broker that never stops sending. */
void broker_drain(struct broker_link *link)
{
    const int64_t deadline = clock_now_ms() + DRAIN_MS;

    while (link != NULL && clock_now_ms() < deadline && take_report(link))
        continue;
}

static bool send_order(struct broker_link *link, const struct order *order, const int *fds,
                       size_t fd_count, struct fault *fault)
{
    return message_send(link->socket, (struct slice){(const char *)order, sizeof(*order)}, fds,
                        fd_count) ||
           fault_errno(fault, "cannot reach the sandbox's broker process");
}

static bool collect_writable(void *paths, int fd, bool is_folder, enum files_right right)
{
    char link[PROCFS_NAME_SIZE], path[PATH_MAX];

    (void)is_folder;
    if (right != FILES_WRITE)
        return true;
    if (!procfs_read_link(procfs_descriptor(0, fd, link), path))
        return false;
    list_add(paths, slice_of(path));
    return true;
}

/* Returns a file with the lists of START_LISTS, or -1. With namespaces, mounts do their work. */
static int write_lists(const struct launch *launch, struct fault *fault)
{
    const bool shares_host = launch->guards.shares_host;
    AUTO_LIST struct list writable = {0}, copies = {0};
    struct stat status;
    AUTO_BUFFER struct buffer packed = {0};

    if (shares_host && !files_grant(launch->files, collect_writable, &writable, fault))
        return -1;
    pack_add_list(&packed, &launch->request.view->sockets);
    pack_add_list(&packed, &writable);
    pack_add_list(&packed,
                  shares_host ? &launch->request.view->manifest->blocked : &(struct list){0});
    VIEW_EACH (entry, launch->request.view) {
        if (files_stands_in(entry) &&
            lstat(entry->source != NULL ? entry->source : entry->path, &status) == 0)
            broker_name_copy(entry->path, &status, &copies);
    }
    pack_add_list(&packed, &copies);

    AUTO_CLOSE int file = memfd_create("lists", MFD_CLOEXEC);
    if (!writable.failed && !copies.failed && !packed.failed && file >= 0 &&
        storage_write_fd(file, buffer_slice(&packed)) && lseek(file, 0, SEEK_SET) == 0)
        return storage_take(&file);
    fault_format(fault, errno, "cannot write the broker's lists");
    return -1;
}

static bool send_start(struct broker_link *link, struct fault *fault)
{
    struct launch *launch = link->launch;
    int *const given = launch->handover.fds;
    const struct order order = {ORDER_START, launch->guards, launch->proxy_port, {0}};
    AUTO_CLOSE int last =
        storage_take(&given[launch->guards.shares_host ? ROLE_FRONT : ROLE_USER_NAMESPACE]);
    AUTO_CLOSE int diagnostics =
        launch->backend->socket(launch, AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG);

    if (diagnostics < 0)
        return fault_errno(fault, "cannot list sockets (sock_diag), as the broker must");
    AUTO_CLOSE int lists = write_lists(launch, fault);
    const int fds[] = {lists, diagnostics, given[ROLE_INSIDE], last};
    return lists >= 0 && send_order(link, &order, fds, COUNT_OF(fds) - (last < 0), fault);
}

static bool start_process(struct broker_link *link, struct fault *fault)
{
    int pair[2];

    if (!message_pair(pair, O_NONBLOCK))
        return fault_errno(fault, "cannot make a socket for the broker");
    link->socket = pair[0];
    link->child = helper_start(sandbox_process_name, pair[1], fault);
    close(pair[1]);
    return link->child > 0;
}

struct broker_link *broker_start(struct launch *launch,
                                 void (*on_lost)(void *launch, const char *why),
                                 struct fault *fault)
{
    struct broker_link *link = malloc(sizeof(*link));

    if (link == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    *link = (struct broker_link){.launch = launch,
                                 .socket = storage_take(&launch->handover.fds[ROLE_BROKER]),
                                 .on_lost = on_lost};
    if ((link->socket >= 0 || start_process(link, fault)) && send_start(link, fault)) {
        link->reports = loop_watch(launch->base, link->socket, EV_READ, on_reports, link);
        if (link->reports != NULL)
            return link;
        (void)fault_memory(fault);
    }
    broker_free(link);
    return NULL;
}

void broker_serve(struct broker_link *link, int listener)
{
    struct fault fault;

    if (send_order(link, &(struct order){.kind = ORDER_LISTENER}, &listener, 1, &fault))
        return;
    /* Its own account of a failure comes first. */
    broker_drain(link);
    lose(link, fault.text);
}

void broker_follow(struct broker_link *link, const struct rules *rules)
{
    UNZEROED struct port_range ranges[(UINT16_MAX + 1) / 2]; /* at most every other port */
    const size_t count = rules_ports(rules, true, ranges, COUNT_OF(ranges));
    struct order order = {.kind = ORDER_PORTS};
    struct fault fault;

    link->rules = rules;
    for (size_t i = 0; i < count; i++)
        for (unsigned port = ranges[i].first; port <= ranges[i].last; port++)
            order.ports[port / 8] |= (uint8_t)(1U << port % 8);
    if (!send_order(link, &order, NULL, 0, &fault))
        launch_notice(link->launch, "no new localhost port is reachable: %s", fault.text);
}

void broker_finish(struct broker_link *link)
{
    const int64_t deadline = clock_now_ms() + clock_limit("FINISH", FINISH_MS);
    struct fault unused;

    if (link == NULL || !link->launch->guards.traces) {
        broker_drain(link);
        return;
    }
    struct pollfd arrival = {.fd = link->socket, .events = POLLIN};
    if (send_order(link, &(struct order){.kind = ORDER_FINISH}, NULL, 0, &unused))
        while (link->reports != NULL && !link->has_finished && clock_now_ms() < deadline)
            if (!take_report(link))
                (void)poll(&arrival, 1, POLL_MS);
    if (!link->has_finished || link->has_gap)
        launch_notice(link->launch,
                      "the trace may lack some paths: not all reached the supervisor");
}

void broker_free(struct broker_link *link)
{
    if (link == NULL)
        return;
    loop_drop(&link->reports);
    storage_close(&link->socket);
    if (link->child > 0 && kill(link->child, SIGKILL) == 0)
        while (waitpid(link->child, NULL, 0) < 0 && errno == EINTR)
            continue;
    free(link);
}
