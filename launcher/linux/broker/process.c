/* The broker process: takes the supervisor's orders, confines itself, and answers calls. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher/linux/broker/confine.h"
#include "launcher/linux/broker/copies.h"
#include "launcher/linux/broker/front.h"
#include "launcher/linux/broker/handlers.h"
#include "launcher/linux/broker/servers.h"
#include "launcher/linux/process/procfs.h"
#include "launcher/sandbox.h"
#include "logs/message.h"
#include "policy/base/helper.h"
#include "policy/base/loop.h"
#include "policy/base/pack.h"
#include "policy/base/path.h"
#include "policy/base/status.h"
#include "policy/base/storage.h"

enum {
    OUTBOX_MAX = 32 << 20,
    LISTS_MAX = 64 << 20,
};

const char sandbox_process_name[] = "postern-broker";

static _Noreturn void fail(const struct fault *why)
{
    const struct report report = {.kind = REPORT_FAILED};
    AUTO_BUFFER struct buffer message = {0};

    buffer_add(&message, (struct slice){(const char *)&report, sizeof(report)});
    buffer_add_text(&message, why->text);
    /* If this fails too, the supervisor still sees the broker end. */
    (void)message_send(HELPER_SOCKET, buffer_slice(&message), NULL, 0);
    _exit(STATUS_FAILED);
}

static void on_room(evutil_socket_t socket, short what, void *context)
{
    struct broker *broker = context;
    struct slice rest = slice_skip(buffer_slice(&broker->outbox), broker->outbox_sent), message;
    int fd;

    (void)what;
    while (pack_take_value(&rest, &fd, sizeof(fd)) && pack_take(&rest, &message)) {
        if (!message_send(socket, message, &fd, fd < 0 ? 0 : 1) && errno == EAGAIN) {
            (void)event_add(broker->outbox_room, NULL);
            return;
        }
        storage_close(&fd);
        broker->outbox_sent = broker->outbox.length - rest.length;
    }
    buffer_truncate(&broker->outbox, 0);
    broker->outbox_sent = 0;
}

bool broker_report(struct broker *broker, struct report report, const char *text, int fd)
{
    AUTO_BUFFER struct buffer message = {0};
    const bool was_empty = broker->outbox.length == 0;
    /* A trace never takes the room of a connection. */
    const size_t most = report.kind == REPORT_ATTEMPT ? OUTBOX_MAX / 2 : OUTBOX_MAX;

    buffer_add(&message, (struct slice){(const char *)&report, sizeof(report)});
    buffer_add_text(&message, text);
    if (message.failed || broker->outbox.length > most) {
        storage_close(&fd);
        return false;
    }
    pack_add_value(&broker->outbox, &fd, sizeof(fd));
    pack_add(&broker->outbox, buffer_slice(&message));
    if (was_empty)
        on_room(HELPER_SOCKET, EV_WRITE, broker);
    return !broker->outbox.failed;
}

/* The list is a courtesy, so it does no harm that the path can change after it is read. */
static int check_program(struct broker *broker, const struct call *call)
{
    char path[PATH_MAX];

    if (!call_read_path(call, call->arguments[0], path) ||
        !list_has(&broker->blocked, path_name(path)))
        return CALL_CONTINUE;
    /* A search of PATH tries names that do not exist. */
    AUTO_CLOSE int program = call_open(call, AT_FDCWD, path, true);
    if (program < 0)
        return CALL_CONTINUE;
    (void)broker_report(broker, (struct report){.kind = REPORT_BLOCKED}, path_name(path), -1);
    return EACCES;
}

/* Only a clone that asks for a user namespace comes here. */
static int refuse_namespace(struct broker *broker, const struct call *call)
{
    char name[NAME_MAX + 1];

    procfs_program(call->thread, name, sizeof(name));
    (void)broker_report(broker, (struct report){.kind = REPORT_NAMESPACE}, name, -1);
    return EPERM;
}

static const struct {
    int number;
    int (*handle)(struct broker *broker, const struct call *call);
} handlers[] = {
    {SYS_socket, broker_socket},          {SYS_bind, broker_bind},
    {SYS_listen, broker_listen},          {SYS_connect, broker_connect},
    {SYS_setsockopt, broker_set_linger},  {SYS_execve, check_program},
    {SYS_ioctl, broker_open_terminal},    {SYS_kill, broker_signal},
    {SYS_tkill, broker_signal},           {SYS_tgkill, broker_signal},
    {SYS_rt_sigqueueinfo, broker_signal}, {SYS_rt_tgsigqueueinfo, broker_signal},
    {SYS_fcntl, broker_signal},           {SYS_clone, refuse_namespace},
};

/* Whether the filter holds a traced call back for the sake of a guard too. */
static bool is_guarded(const struct guards *guards, int number)
{
    if (number == SYS_connect || number == SYS_bind)
        return guards_broker_connect(guards) && (number == SYS_connect || guards->shares_host);
    return guards->shares_host && (number == SYS_execve || broker_handles_metadata(number));
}

static int handle(struct broker *broker, const struct call *call)
{
    const bool is_traced = broker->traced != NULL && broker_trace(broker, call);
    int result;

    if (broker_replace_copy(broker, call, &result))
        return result;
    if (is_traced && !is_guarded(&broker->guards, call->number))
        return CALL_CONTINUE;
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (handlers[i].number == call->number)
            return handlers[i].handle(broker, call);
    return broker_handles_metadata(call->number) ? broker_change_metadata(broker, call) : ENOSYS;
}

static void on_call(evutil_socket_t listener, short what, void *context)
{
    struct broker *broker = context;
    struct call call;

    (void)what;
    if (call_receive(listener, &call))
        call_answer(&call, handle(broker, &call));
    else if (errno == EPIPE)
        loop_drop(&broker->calls);
}

static bool serve(struct broker *broker, int listener, struct fault *fault)
{
    call_prefer_one_core(listener);
    broker->calls = loop_watch(broker->base, listener, EV_READ, on_call, broker);
    return broker->calls != NULL || fault_memory(fault);
}

static bool read_lists(struct broker *broker, int file, struct list *granted)
{
    AUTO_BUFFER struct buffer packed = {0};

    if (!storage_read_fd(file, LISTS_MAX, &packed))
        return false;
    struct slice rest = buffer_slice(&packed);
    return pack_take_list(&rest, granted) && pack_take_list(&rest, &broker->writable) &&
           pack_take_list(&rest, &broker->blocked) && pack_take_list(&rest, &broker->file_copies);
}

/* Takes those of the descriptors that it keeps. */
static bool start(struct broker *broker, const struct order *order, struct message_fds *fds,
                  struct fault *fault)
{
    AUTO_LIST struct list granted = {0};
    const bool shares_host = order->guards.shares_host;

    broker->guards = order->guards;
    broker->proxy_port = order->proxy_port;
    if (!read_lists(broker, fds->at[START_LISTS], &granted))
        return fault_errno(fault, "the broker cannot read its settings");
    broker->servers = servers_new(storage_take(&fds->at[START_DIAGNOSTICS]), &granted);
    if (shares_host && fds->count > START_LAST &&
        (broker->front = front_new(broker, storage_take(&fds->at[START_LAST]))) == NULL)
        return fault_memory(fault);
    if (broker->servers == NULL || (shares_host && (broker->copies = copies_new()) == NULL))
        return fault_memory(fault);
    if (order->guards.traces &&
        (broker->traced = calloc(BROKER_TRACED_SLOTS, sizeof(*broker->traced))) == NULL)
        return fault_memory(fault);
    return confine_broker(&broker->guards, fds->at[START_LAST], fault) &&
           (servers_add(broker->servers, fds->at[START_INSIDE]) || fault_memory(fault));
}

static void on_order(evutil_socket_t socket, short what, void *context)
{
    struct broker *broker = context;
    struct message_fds fds;
    struct order order;
    struct fault fault;

    (void)what;
    const ssize_t length = message_receive(socket, &order, sizeof(order), &fds);
    if (length < 0 && errno == EAGAIN)
        return;
    if (length != (ssize_t)sizeof(order))
        _exit(STATUS_OK);
    if (order.kind == ORDER_FINISH && broker->has_lost_attempts)
        (void)broker_report(broker, (struct report){.kind = REPORT_GAP}, "", -1);
    if (order.kind == ORDER_FINISH)
        (void)broker_report(broker, (struct report){.kind = REPORT_LAST}, "", -1);
    if (order.kind == ORDER_PORTS)
        memcpy(broker->host_ports, order.ports, sizeof(order.ports));
    if (order.kind == ORDER_START && fds.count >= START_LAST &&
        !start(broker, &order, &fds, &fault))
        fail(&fault);
    if (order.kind == ORDER_LISTENER && fds.count == 1 && broker->servers != NULL &&
        !serve(broker, storage_take(&fds.at[0]), &fault))
        fail(&fault);
    message_fds_close(&fds);
}

/* Unlike epoll, poll lets the kernel wake the broker on the core that the caller has just left. */
static struct event_base *make_loop(void)
{
    struct event_config *config = event_config_new();

    if (config == NULL)
        return NULL;
    struct event_base *base =
        event_config_avoid_method(config, "epoll") == 0 ? event_base_new_with_config(config) : NULL;
    event_config_free(config);
    return base;
}

int sandbox_process(void)
{
    struct broker broker = {.base = make_loop()};
    struct rlimit files;
    struct fault fault;

    /* It holds a descriptor for each of the command's unused sockets and servers. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (broker.base != NULL)
        broker.outbox_room = event_new(broker.base, HELPER_SOCKET, EV_WRITE, on_room, &broker);
    if (broker.outbox_room != NULL &&
        loop_watch(broker.base, HELPER_SOCKET, EV_READ, on_order, &broker) != NULL)
        (void)event_base_dispatch(broker.base);
    fault_format(&fault, errno, "the broker's event loop failed");
    fail(&fault);
}
