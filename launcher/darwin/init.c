#include "launcher/darwin/init.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/backend/starter.h"
#include "launcher/darwin/channel.h"
#include "launcher/darwin/command.h"
#include "policy/base/clock.h"
#include "policy/base/storage.h"

enum {
    LOOK_MS = 100, /* between two looks at the run's processes, while there is a reason to look */
    NS_PER_MS = 1000000,
};

struct init {
    struct launch *launch;
    const struct limit_value *limits;
    int channel, to_starter;
    struct command_process command; /* its id is 0 once it has ended */
    struct ending ending;
    struct fault why;
    int64_t next_look_ms;
    bool awaits_all; /* the run ends with the last process, not with the command */
};

/* It only has to end the wait in pselect. */
static void on_child(int number)
{
    (void)number;
}

/* The channel moves to the lowest number that is free, so that it fits an fd_set. */
static bool detach(struct init *init, struct fault *fault)
{
    const struct launch *launch = init->launch;
    const int kept[] = {init->channel, launch->plan.terminal};
    const struct sigaction wake = {.sa_handler = on_child};

    storage_close_others(kept, COUNT_OF(kept));
    exec_reset_signals();

    const int low = fcntl(init->channel, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (low < 0 || setsid() < 0 || sigaction(SIGCHLD, &wake, NULL) < 0)
        return fault_errno(fault, "cannot give the sandbox a session");
    close(init->channel);
    init->channel = low;
    return launch->request.terminal == NULL ||
           exec_take_terminal(launch->plan.terminal, launch->request.terminal, fault);
}

/* Init's end of the starter's socket never blocks, since the command can stop the starter. */
static bool spawn_command(struct init *init, struct probe_results *results, struct fault *fault)
{
    const struct launch *launch = init->launch;
    int pair[2];

    if (!message_pair(pair, 0) || fcntl(pair[0], F_SETFL, O_NONBLOCK) < 0)
        return fault_errno(fault, "cannot make the socket for postern enter");
    init->to_starter = pair[0];

    AUTO_CLOSE int starter = pair[1];
    const struct command_order order = {
        .profile = &launch->profile,
        .targets = &launch->decoys.targets,
        .members = &launch->members,
        .plan = &launch->plan,
        .folder = launch->setup.start,
        .streams = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO},
        .starter = starter,
    };
    return command_spawn(&init->command, &order, results, fault);
}

static bool set_up(struct init *init, struct fault *fault)
{
    struct note note = {.kind = NOTE_READY};

    if (!detach(init, fault) || !spawn_command(init, &note.results, fault) ||
        !probe_judge_all(&note.results, fault))
        return false;
    /* Whoever is at the other end of a pipe must see the command close it. */
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(nothing, fd) < 0)
            return fault_errno(fault, "cannot open /dev/null");
    if (!channel_send(init->channel, &note, NULL, 0) ||
        !channel_receive(init->channel, &note, NULL) || note.kind != NOTE_START)
        return fault_set(fault, "the sandbox was not told to start");
    return command_start(&init->command, fault);
}

/* With its socket closed the starter ends, and so does not keep the run alive. */
static void signal_all(struct init *init, int number)
{
    init->awaits_all = true;
    storage_close(&init->to_starter);
    members_signal(&init->launch->members, number);
}

static bool end_as_killed(struct init *init)
{
    init->ending.status = STATUS_SIGNAL_BASE + SIGKILL;
    return false;
}

/* This and the next two are false when the run is to end. */
static bool take_order(struct init *init)
{
    struct message_fds fds;
    struct note order;

    if (!channel_receive(init->channel, &order, &fds) || order.kind == NOTE_KILL)
        return end_as_killed(init);
    if (order.kind == NOTE_SIGNAL && init->command.pid > 0)
        exec_signal(init->command.pid, order.signal.number, order.signal.whole_group);
    else if (order.kind == NOTE_SIGNAL_ALL)
        signal_all(init, order.signal.number);
    else if (order.kind == NOTE_ENTER && fds.count == 1) /* `postern enter` explains a failure */
        (void)starter_request(init->to_starter, fds.at[0], -1, -1);
    message_fds_close(&fds);
    return true;
}

/* A command can stop itself without end, so the report is dropped if the channel is full. */
static void report_stop(const struct init *init)
{
    struct pollfd room = {.fd = init->channel, .events = POLLOUT};

    if (poll(&room, 1, 0) > 0)
        (void)channel_send(init->channel, &(struct note){.kind = NOTE_STOPPED}, NULL, 0);
}

static bool follow_command(struct init *init)
{
    struct rusage usage;
    int status;

    if (init->command.pid == 0 ||
        wait4(init->command.pid, &status, WNOHANG | WUNTRACED, &usage) <= 0)
        return true;
    if (WIFSTOPPED(status)) {
        report_stop(init);
        return true;
    }
    init->command.pid = 0;
    init->ending = (struct ending){.status = exec_status(status), .cpu_ms = rlimits_cpu_ms(&usage)};
    if (!command_failed(&init->command, &init->why))
        (void)rlimits_explain(init->limits, &init->ending, &init->why);
    return init->awaits_all;
}

static bool has_members(const struct init *init)
{
    struct kernel_processes inside = {0};
    const bool has_any = members_list(&init->launch->members, &inside) && inside.count > 0;

    free(inside.at);
    return has_any;
}

static bool is_over(struct init *init, enum limit limit, uint64_t used)
{
    const struct limit_value *value = &init->limits[limit];

    return value->amount != 0 && used > value->amount &&
           rlimits_blame(value, "reached", &init->why);
}

static bool watches_limits(const struct init *init)
{
    return init->limits[LIMIT_MEMORY].amount != 0 || init->limits[LIMIT_CPU].amount != 0;
}

/* RLIMIT_CPU is for each process, and on macOS its signal can be ignored. */
static bool look_at_members(struct init *init)
{
    struct kernel_usage usage;

    init->next_look_ms = clock_now_ms() + LOOK_MS;
    if (init->command.pid == 0 && !has_members(init))
        return false;
    if (!watches_limits(init))
        return true;
    if (!members_usage(&init->launch->members, &usage)) {
        init->ending.status = STATUS_OWN_FAILURE;
        return fault_errno(&init->why, "cannot hold the limits: cannot list the processes");
    }
    if (is_over(init, LIMIT_MEMORY, usage.memory_bytes) || is_over(init, LIMIT_CPU, usage.cpu_ms))
        return end_as_killed(init);
    return true;
}

static void serve(struct init *init)
{
    sigset_t all_but_child;
    fd_set readable;

    sigfillset(&all_but_child);
    sigdelset(&all_but_child, SIGCHLD);
    while (follow_command(init)) {
        const bool looks = watches_limits(init) || init->command.pid == 0;
        const struct timespec pause = {.tv_nsec = (long)LOOK_MS * NS_PER_MS};

        if (looks && clock_now_ms() >= init->next_look_ms && !look_at_members(init))
            return;
        FD_ZERO(&readable);
        FD_SET(init->channel, &readable);
        const int ready = pselect(init->channel + 1, &readable, NULL, NULL, looks ? &pause : NULL,
                                  &all_but_child);
        if (ready < 0 && errno != EINTR) {
            init->ending.status = STATUS_OWN_FAILURE;
            fault_format(&init->why, errno, "the sandbox's init process cannot wait");
            return;
        }
        if (ready > 0 && !take_order(init))
            return;
    }
}

/* The report comes before the exit, which waits until the terminal's output has been read. */
static _Noreturn void finish(struct init *init, enum note_kind kind)
{
    struct note note = {.kind = kind};

    note.end.may_be_left = !members_end(&init->launch->members, &init->ending.processes_left);
    command_discard(&init->command);
    if (init->why.text[0] == '\0' && init->ending.status != STATUS_OK &&
        rlimits_may_lack_processes(init->limits, &init->ending))
        (void)rlimits_blame(&init->limits[LIMIT_PROCESSES], "may have reached", &init->why);
    note.end.status = init->ending.status;
    note.end.why = init->why;
    (void)channel_send(init->channel, &note, NULL, 0);
    launch_discard(init->launch);
    _exit(STATUS_OK);
}

void init_main(struct launch *launch, int channel)
{
    struct init init = {
        .launch = launch,
        .limits = launch->request.policy->limits,
        .channel = channel,
        .to_starter = -1,
        .command.socket = -1,
        .ending.status = STATUS_OWN_FAILURE,
    };

    if (!set_up(&init, &init.why))
        finish(&init, NOTE_FAILED);
    serve(&init);
    finish(&init, NOTE_ENDED);
}
