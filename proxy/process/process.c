/* The proxy process: confines itself, puts its parts together, and runs their loop. */
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "policy/base/helper.h"
#include "policy/base/self.h"
#include "proxy/process/confine.h"
#include "proxy/process/dispatch.h"
#include "proxy/threads/thread.h"
#include "proxy/threads/workers.h"

enum {
    FLUSH_MS = 3000
};

static void on_telemetry_notice(void *context, const char *text)
{
    const struct process *process = context;

    report_notice(process->worker.report, text);
}

static struct verdict judge_name(void *context, const struct target *name)
{
    const struct worker *worker = context;

    return rules_judge(worker->rules, NULL, name);
}

static void on_stub_record(void *context, struct record *record)
{
    const struct worker *worker = context;

    report_add(worker->report, record);
}

static bool assemble(struct process *process)
{
    struct worker *worker = &process->worker;
    struct event_base *base = worker->base;

    worker->tls = tls_context_new();
    worker->clients = clients_new();
    worker->dialer = dialer_new(base, worker->tls);
    worker->questions = questions_new(base, process->outbox, worker->counters);
    worker->programs = worker->standalone ? NULL : programs_new(process->outbox);
    worker->report =
        report_new(base, process->outbox, worker->counters,
                   process->startup.policy.telemetry.otlp.is_set ? dispatch_export : NULL, process);
    worker->stub =
        stub_new(base, worker->report,
                 (struct stub_events){worker, judge_name, on_stub_record, worker->programs});
    return worker->tls != NULL && worker->clients != NULL && worker->stub != NULL &&
           worker->dialer != NULL && workers_new(worker) && worker->questions != NULL &&
           worker->report != NULL;
}

/* After the first settings, since the rules say whether the collector is behind the upstream. */
static bool start_telemetry(struct process *process)
{
    const struct startup *startup = &process->startup;
    struct worker *worker = &process->worker;
    struct policy policy = startup->policy;

    policy.network.rules = process->rules;
    process->telemetry = telemetry_new(worker->base, &(struct telemetry_setup){
                                                         .policy = &policy,
                                                         .run = startup->run,
                                                         .command = startup->command,
                                                         .dialer = worker->dialer,
                                                         .counters = worker->counters,
                                                         .on_notice = on_telemetry_notice,
                                                         .context = process,
                                                     });
    return process->telemetry != NULL;
}

/* Collects the pieces of the start-up. The wait ends with the supervisor, if not before. */
static bool receive_startup(struct process *process)
{
    struct pollfd socket = {.fd = helper_socket(), .events = POLLIN};
    struct control message = {.kind = CONTROL_PART};

    while (message.kind == CONTROL_PART && poll(&socket, 1, -1) > 0) {
        const ssize_t length =
            message_receive(socket.fd, process->packet, sizeof(process->packet), NULL);

        if (length <= 0 ||
            !control_decode(&message, (struct slice){process->packet, (size_t)length}, 0,
                            FROM_SUPERVISOR))
            return false;
        buffer_add(&process->parts, message.body);
    }
    return message.kind == CONTROL_START && !process->parts.failed;
}

static bool start_up(struct process *process, struct fault *fault)
{
    const struct startup *startup = &process->startup;
    struct worker *worker = &process->worker;
    struct slice settings;

    if (!receive_startup(process) ||
        !startup_read(&process->startup, buffer_slice(&process->parts), &settings))
        return fault_set(fault, "the proxy's settings did not arrive whole");
    process->descriptors = self_raise_descriptor_limit();
    /* Buffers come and go with every large read, and each would otherwise cost page faults. */
    self_keep_heap();
    *worker = (struct worker){
        .base = thread_new_loop(),
        .standalone = startup->standalone,
        .places = &startup->policy.places,
        .secrets = startup->secrets,
        .counters = &process->counters,
        .spare_fd = -1,
    };
    if (worker->base == NULL)
        return fault_errno(fault, "cannot start the proxy's event loop");

    const char *shortfall = confine_shortfall();
    if (!confine_restrict(fault))
        return false;
    process->outbox = outbox_new(worker->base, helper_socket());
    if (process->outbox == NULL || !assemble(process) || !dispatch_watch(process, helper_socket()))
        return fault_errno(fault, "cannot start the proxy");
    /* A run starts too often for this line; `postern doctor` says it there. */
    if (worker->standalone && shortfall != NULL)
        report_notice(worker->report, shortfall);
    return dispatch_apply(process, settings, fault) &&
           (start_telemetry(process) || fault_memory(fault));
}

/* Nothing is freed at the end: the command's launcher is waiting, and exiting is quicker. */
int proxy_process(void)
{
    struct process *process = calloc(1, sizeof(*process));
    AUTO_BUFFER struct buffer packet = {0};
    struct fault fault = {"cannot start the proxy: out of memory"};

    if (process == NULL || !start_up(process, &fault)) {
        control_encode(&(struct control){CONTROL_FAILED, 0, slice_of(fault.text)}, &packet);
        (void)message_send(helper_socket(), buffer_slice(&packet), NULL, 0);
        _exit(EXIT_FAILURE);
    }
    buffer_wipe(&process->parts);
    (void)outbox_send(process->outbox, CONTROL_DONE, 0, slice_of(""));

    const bool ran = event_base_dispatch(process->worker.base) == 0;
    outbox_flush(process->outbox, FLUSH_MS);
    _exit(ran && process->is_stopping ? EXIT_SUCCESS : EXIT_FAILURE);
}
