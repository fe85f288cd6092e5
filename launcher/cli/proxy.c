/* postern proxy: the supervisor and the proxy, with no confined command. */
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "launcher/cli/options.h"
#include "launcher/supervisor/listener.h"
#include "launcher/supervisor/readiness.h"
#include "launcher/supervisor/supervisor.h"
#include "policy/base/loop.h"
#include "policy/base/storage.h"

static const int signals[] = {SIGHUP, SIGTERM, SIGINT};

struct service {
    struct supervisor supervisor;
    struct event *watches[COUNT_OF(signals)];
    bool is_draining;
    int status;
};

static void tell(const struct service *service, enum readiness state)
{
    if (!readiness_tell(state))
        console_say(service->supervisor.console, "cannot notify the service manager: %s",
                    strerror(errno));
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    struct service *service = context;

    (void)what;
    if (number == SIGHUP) {
        if (service->is_draining)
            return;
        tell(service, READINESS_RELOADING);
        supervisor_reload_or_warn(&service->supervisor);
        tell(service, READINESS_READY);
    } else if (number == SIGTERM && !service->is_draining) {
        service->is_draining = true;
        tell(service, READINESS_STOPPING);
        proxy_drain(service->supervisor.proxy);
    } else {
        (void)event_base_loopbreak(service->supervisor.base);
    }
}

static void on_proxy_exit(void *context, const char *problem)
{
    struct service *service = context;

    if (problem != NULL) {
        console_say(service->supervisor.console, "%s", problem);
        service->status = STATUS_FAILED;
    }
    (void)event_base_loopbreak(service->supervisor.base);
}

static bool watch_signals(struct service *service, struct fault *fault)
{
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        service->watches[i] =
            loop_watch(service->supervisor.base, signals[i], EV_SIGNAL, on_signal, service);
        if (service->watches[i] == NULL)
            return fault_errno(fault, "cannot set up signals");
    }
    return true;
}

static bool serve(const struct supervisor *supervisor, enum proxy_socket kind, struct target where,
                  struct fault *fault)
{
    const bool is_front = kind == PROXY_SOCKET_FRONT;
    AUTO_CLOSE int fd = listener_open(&where, fault);
    char text[TARGET_TEXT_SIZE];

    if (fd < 0)
        return fault_set(fault, "%s; choose another address with %s", fault->text,
                         is_front ? "--listen" : "[proxy] metrics");
    if (!listener_address(fd, &where))
        return fault_errno(fault, "cannot read the listener's address");
    if (!proxy_adopt(supervisor->proxy, kind, storage_take(&fd), fault))
        return false;
    if (!supervisor->quiet)
        console_say(supervisor->console, "%s on %s", is_front ? "listening" : "metrics",
                    target_format(&where, text));
    return true;
}

static bool start(struct service *service, struct fault *fault)
{
    struct supervisor *supervisor = &service->supervisor;

    service->status = STATUS_FAILED;
    if (!supervisor_guard_streams(fault) || !supervisor_open(supervisor, fault))
        return false;

    /* What stops the proxy from starting is a secret, a certificate or a password file. */
    service->status = STATUS_USAGE;
    if (!supervisor_start_proxy(supervisor, fault) || !proxy_await(supervisor->proxy, fault))
        return false;

    const struct policy *policy = supervisor->launched;
    service->status = STATUS_FAILED;
    if (!watch_signals(service, fault) || !supervisor_follow_policy(supervisor, fault) ||
        (policy->proxy.metrics.port != 0 &&
         !serve(supervisor, PROXY_SOCKET_METRICS, policy->proxy.metrics, fault)) ||
        !serve(supervisor, PROXY_SOCKET_FRONT, policy->proxy.listen, fault))
        return false;
    service->status = STATUS_OK;
    tell(service, READINESS_READY);
    return true;
}

static int proxy_main(const struct arguments *arguments)
{
    struct fault fault;
    struct service service = {
        .supervisor = {.quiet = arguments_has(arguments, "quiet"),
                       .events = {.context = &service, .on_proxy_exit = on_proxy_exit},
                       .launched = options_load_policy(arguments, 0, &fault)},
        .status = STATUS_USAGE,
    };
    bool has_run = service.supervisor.launched != NULL && start(&service, &fault);

    if (has_run && event_base_dispatch(service.supervisor.base) != 0) {
        has_run = fault_errno(&fault, "the event loop failed");
        service.status = STATUS_FAILED;
    }
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        loop_drop(&service.watches[i]);
    supervisor_close(&service.supervisor);
    if (!has_run)
        fault_say("%s", fault.text);
    return service.status;
}

const struct command cmd_proxy = {
    .name = "proxy",
    .summary = "run the proxy alone, for programs that honour HTTP_PROXY",
    .details =
        "Nothing is confined: a program that ignores the proxy goes round it. SIGHUP reloads\n"
        "the rules and certificates, SIGTERM lets open connections finish, and Ctrl-C stops\n"
        "at once.\n\n"
        "Examples:\n"
        "  postern proxy --allow github.com &\n"
        "  eval \"$(postern env)\"\n",
    .shared_flags = FLAGS_LISTEN | FLAGS_FILES | FLAGS_RULES | FLAGS_LOG | FLAGS_QUIET,
    .main = proxy_main,
};
