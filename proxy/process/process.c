#include "proxy/process/process.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "proxy/process/confine.h"
#include "proxy/process/orders.h"

enum {
    LAST_WORDS_MS = 3000,
    HEAP_KEPT = 1024 * 1024,
};

static void on_record_out(void *context, const struct record *record)
{
    const struct process *process = context;

    telemetry_add(process->telemetry, record);
}

static void on_telemetry_notice(void *context, const char *text)
{
    const struct process *process = context;

    report_notice(process->server.report, text);
}

static struct verdict judge_name(void *context, const struct target *name)
{
    const struct server *server = context;

    return rules_judge(server->rules, NULL, name);
}

static void on_stub_record(void *context, struct record *record)
{
    const struct server *server = context;

    report_add(server->report, record);
}

/* Returns the limit that is now in force. */
static uint64_t raise_descriptor_limit(void)
{
    struct rlimit limit = {0};

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        return limit.rlim_max;
    return limit.rlim_cur;
}

/* Buffers come and go with every large read, and each would otherwise move the end of the heap. */
static void keep_some_heap(void)
{
#ifdef M_TRIM_THRESHOLD
    (void)mallopt(M_TRIM_THRESHOLD, HEAP_KEPT);
#endif
}

static struct event_base *new_loop(void)
{
    struct event_config *config = event_config_new();
    struct event_base *base = NULL;

    if (config == NULL)
        return NULL;
    if (event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV) == 0)
        base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

static bool assemble(struct process *process, const struct proxy_setup *setup)
{
    struct server *server = &process->server;
    struct event_base *base = server->base;

    server->tls = tls_context_new();
    server->clients = clients_new();
    server->dialer = dialer_new(base, server->tls);
    server->pipes = pipes_new(base);
    server->questions = questions_new(base, process->outbox, &server->counters);
    server->report = report_new(base, process->outbox, &server->counters, on_record_out, process);
    server->stub =
        stub_new(base, server->report, (struct stub_events){server, judge_name, on_stub_record});
    if (server->tls == NULL || server->clients == NULL || server->stub == NULL ||
        server->dialer == NULL || server->pipes == NULL || server->questions == NULL ||
        server->report == NULL)
        return false;
    process->telemetry = telemetry_new(base, &(struct telemetry_setup){
                                                 .policy = setup->policy,
                                                 .run = setup->run,
                                                 .command = setup->command,
                                                 .dialer = server->dialer,
                                                 .counters = &server->counters,
                                                 .on_notice = on_telemetry_notice,
                                                 .context = process,
                                             });
    return process->telemetry != NULL;
}

static bool start_up(struct process *process, struct process_start *start, struct fault *fault)
{
    struct server *server = &process->server;

    if (!confine_detach(start->socket, start->supervisor, fault))
        return false;
    process->descriptors = raise_descriptor_limit();
    keep_some_heap();
    *server = (struct server){
        .base = new_loop(),
        .standalone = start->setup->standalone,
        .rules = start->setup->policy->network.rules,
        .places = &start->setup->policy->places,
        .secrets = start->secrets,
        .spare_fd = -1,
    };
    if (server->base == NULL)
        return fault_errno(fault, "cannot start the proxy's event loop");
    process->outbox = outbox_new(server->base, start->socket);
    if (process->outbox == NULL || !assemble(process, start->setup) ||
        !orders_watch(process, start->socket))
        return fault_errno(fault, "cannot start the proxy");
    /* A run starts too often for this line; `postern doctor` says it there. */
    if (server->standalone && !confine_can_hide_files())
        report_notice(server->report,
                      "this host has no Landlock, so the proxy process can read what its user can; "
                      "give it a user of its own");
    return confine_restrict(fault) && orders_apply(process, buffer_slice(&start->settings), fault);
}

/* Nothing is taken apart at the end: the command's launcher is waiting, and exiting is quicker. */
_Noreturn void process_main(struct process_start *start)
{
    struct process *process = calloc(1, sizeof(*process));
    AUTO_BUFFER struct buffer packet = {0};
    struct fault fault = {"cannot start the proxy: out of memory"};

    if (process == NULL || !start_up(process, start, &fault)) {
        control_encode(&(struct control){CONTROL_FAILED, 0, slice_of(fault.text)}, &packet);
        (void)message_send(start->socket, buffer_slice(&packet), NULL, 0);
        _exit(EXIT_FAILURE);
    }
    buffer_wipe(&start->settings);
    (void)outbox_send(process->outbox, CONTROL_DONE, 0, slice_of(""));

    const bool ran = event_base_dispatch(process->server.base) == 0;
    outbox_flush(process->outbox, LAST_WORDS_MS);
    _exit(ran && process->is_stopping ? EXIT_SUCCESS : EXIT_FAILURE);
}
