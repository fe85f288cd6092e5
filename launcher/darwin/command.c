#include "launcher/darwin/command.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/backend/starter.h"
#include "launcher/darwin/channel.h"
#include "policy/base/clock.h"
#include "policy/base/helper.h"
#include "policy/base/pack.h"
#include "policy/base/storage.h"

enum {
    PART_SIZE = 4096,
    PLAN_MAX = 64 << 20,
    REAP_PAUSE_US = 500,
    DYING_MS = 1000,
};

/* The descriptors of NOTE_PLAN. The first three are the standard streams. */
enum {
    FD_STARTER = 3,
    FD_TERMINAL,
    FD_COUNT,
};

const char sandbox_process_name[] = "postern-command";

pid_t command_fork(void)
{
    sigset_t all, before;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    const pid_t child = fork();
    const int error = errno;
    if (child != 0)
        sigprocmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return child;
}

static bool has_ended_within(pid_t child, int64_t ms)
{
    const int64_t deadline = clock_now_ms() + ms;

    while (waitpid(child, NULL, WNOHANG) == 0) {
        if (clock_now_ms() >= deadline)
            return false;
        (void)usleep(REAP_PAUSE_US);
    }
    return true;
}

/* A volume that does not answer can keep a process from dying. It is then left. */
void command_reap(pid_t child, int64_t patience_ms)
{
    if (child > 0 && !has_ended_within(child, patience_ms) && kill(child, SIGKILL) == 0)
        (void)has_ended_within(child, DYING_MS);
}

int command_open_terminal(int *master)
{
    *master = posix_openpt(O_RDWR | O_NOCTTY);
    if (*master < 0 || fcntl(*master, F_SETFD, FD_CLOEXEC) < 0 || grantpt(*master) < 0 ||
        unlockpt(*master) < 0)
        return -1;

    const char *name = ptsname(*master);
    AUTO_CLOSE int slave = name != NULL ? open(name, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    /* macOS takes this flag only once the other side is open. */
    return slave >= 0 && fcntl(*master, F_SETFL, O_NONBLOCK) == 0 ? storage_take(&slave) : -1;
}

/* The parent's side. */

static void pack_order(const struct command_order *order, struct buffer *packed)
{
    const struct exec_plan *plan = order->plan;

    pack_add(packed, buffer_slice(&order->profile->text));
    pack_add_list(packed, &order->profile->parameters);
    pack_add_value(packed, order->targets, sizeof(*order->targets));
    pack_add_text(packed, order->folder);
    pack_add_list(packed, &plan->words);
    pack_add_list(packed, &plan->variables);
    pack_add_list(packed, &plan->blocked);
    pack_add_value(packed, plan->rlimits, sizeof(plan->rlimits));
}

static bool send_order(int socket, const struct command_order *order)
{
    const int fds[FD_COUNT] = {order->streams[0], order->streams[1], order->streams[2],
                               order->starter, order->plan->terminal};
    const size_t fd_count = order->starter < 0          ? FD_STARTER
                            : order->plan->terminal < 0 ? FD_TERMINAL
                                                        : FD_COUNT;
    AUTO_WIPE struct buffer packed = {0};

    pack_order(order, &packed);

    const struct note note = {.kind = NOTE_PLAN, .plan_length = packed.length};
    if (packed.failed || !channel_send(socket, &note, fds, fd_count))
        return false;
    for (struct slice rest = buffer_slice(&packed); rest.length > 0;
         rest = slice_skip(rest, PART_SIZE)) {
        const struct slice part = {rest.at, rest.length < PART_SIZE ? rest.length : PART_SIZE};

        if (!message_send(socket, part, NULL, 0))
            return false;
    }
    return true;
}

bool command_spawn(struct command_process *process, const struct command_order *order,
                   struct probe_results *results, struct fault *fault)
{
    int ends[2];

    *process = (struct command_process){.socket = -1};
    if (!message_pair(ends, 0))
        return fault_errno(fault, "cannot make a channel to the command's process");
    process->socket = ends[0];

    const pid_t child = command_fork();
    if (child == 0) {
        helper_exec(sandbox_process_name, ends[1], fault);
        channel_fail(ends[1], STATUS_OWN_FAILURE, fault);
    }
    storage_close(&ends[1]);
    if (child < 0)
        return fault_errno(fault, "cannot start a process for the command");
    process->pid = child;
    /* If the process has ended, it has left its reason for the next call to find. */
    if (!send_order(process->socket, order) && errno != EPIPE && errno != ECONNRESET)
        return fault_errno(fault, "cannot send the command's process its plan");
    if (!channel_await_ready(process->socket, "the command's process", results, fault))
        return false;

    const bool is_told_apart =
        members_has(order->members, child) && !members_has(order->members, getpid());
    results->at[PROBE_MEMBERS] =
        (struct probe_result){is_told_apart ? PROBE_WORKED : PROBE_FAILED, 0};
    return true;
}

bool command_start(const struct command_process *process, struct fault *fault)
{
    return channel_send(process->socket, &(struct note){.kind = NOTE_START}, NULL, 0) ||
           fault_errno(fault, "cannot tell the command's process to start");
}

bool command_failed(const struct command_process *process, struct fault *why)
{
    struct pollfd waiting = {.fd = process->socket, .events = POLLIN};
    struct note note;

    if (poll(&waiting, 1, 0) <= 0 || !channel_receive(process->socket, &note, NULL) ||
        note.kind != NOTE_FAILED)
        return false;
    *why = note.end.why;
    return true;
}

void command_discard(struct command_process *process)
{
    command_reap(process->pid, 0);
    process->pid = 0;
    storage_close(&process->socket);
}

/* The process's own side. It never returns, so it frees nothing. */

struct received {
    struct buffer packed;
    struct profile profile;
    struct probe_targets targets;
    struct exec_plan plan;
    const char *folder;
    int starter;
};

static bool receive_parts(size_t length, struct buffer *packed)
{
    char part[PART_SIZE];

    while (packed->length < length && !packed->failed) {
        const ssize_t size = message_receive(HELPER_SOCKET, part, sizeof(part), NULL);

        if (size <= 0)
            return false;
        buffer_add(packed, (struct slice){part, (size_t)size});
    }
    return !packed->failed;
}

static bool unpack_order(struct received *order)
{
    struct slice rest = buffer_slice(&order->packed);
    struct exec_plan *plan = &order->plan;

    return pack_take_copy(&rest, &order->profile.text) &&
           pack_take_list(&rest, &order->profile.parameters) &&
           pack_take_value(&rest, &order->targets, sizeof(order->targets)) &&
           pack_take_text(&rest, &order->folder) && pack_take_list(&rest, &plan->words) &&
           pack_take_list(&rest, &plan->variables) && pack_take_list(&rest, &plan->blocked) &&
           pack_take_value(&rest, plan->rlimits, sizeof(plan->rlimits));
}

static bool receive_order(struct received *order, struct fault *fault)
{
    struct message_fds fds;
    struct note note;

    if (!channel_receive(HELPER_SOCKET, &note, &fds) || note.kind != NOTE_PLAN ||
        fds.count < FD_STARTER || note.plan_length > PLAN_MAX ||
        !receive_parts(note.plan_length, &order->packed) || !unpack_order(order))
        return fault_set(fault, "the command's plan did not arrive whole");
    order->starter = fds.count > FD_STARTER ? storage_take(&fds.at[FD_STARTER]) : -1;
    order->plan.terminal = fds.count > FD_TERMINAL ? storage_take(&fds.at[FD_TERMINAL]) : -1;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(fds.at[fd], fd) < 0)
            return fault_errno(fault, "cannot attach the command's streams");
    message_fds_close(&fds);
    return fcntl(HELPER_SOCKET, F_SETFD, FD_CLOEXEC) == 0 ||
           fault_errno(fault, "cannot keep postern's socket from the command");
}

static bool confine(const struct received *order, struct fault *fault)
{
    struct fault cause;

    if (chdir(order->folder) != 0)
        return fault_errno(fault, "cannot start in %s", order->folder);
    return kernel_confine(buffer_text(&order->profile.text), order->profile.parameters.at,
                          &cause) ||
           fault_set(fault,
                     "macOS did not take the sandbox's profile (%s). It takes none inside another "
                     "sandbox: run postern outside any, or see `postern doctor`",
                     cause.text);
}

/*
 * It is forked twice, so that the command has no child that it does not know of. If this fails the
 * command still runs, and `postern enter` says that it cannot get in.
 */
static void leave_starter(const struct received *order)
{
    const pid_t between = order->starter >= 0 ? fork() : -1;

    if (between == 0 && setsid() >= 0 && fork() == 0)
        starter_serve(&order->plan, order->starter, command_open_terminal);
    if (between == 0)
        _exit(STATUS_OK);
    if (between > 0)
        (void)waitpid(between, NULL, 0);
}

int sandbox_process(void)
{
    struct received order = {0};
    struct note note = {.kind = NOTE_READY};
    struct fault fault;

    exec_reset_signals();
    if (!receive_order(&order, &fault) || !exec_lead_group(&order.plan, &fault) ||
        !confine(&order, &fault))
        channel_fail(HELPER_SOCKET, STATUS_OWN_FAILURE, &fault);
    probe_run(&order.targets, &note.results);
    if (!channel_send(HELPER_SOCKET, &note, NULL, 0) ||
        !channel_receive(HELPER_SOCKET, &note, NULL) || note.kind != NOTE_START)
        _exit(STATUS_OWN_FAILURE);
    if (exec_is_blocked(&order.plan, &fault))
        channel_fail(HELPER_SOCKET, STATUS_BLOCKED, &fault);
    leave_starter(&order);
    channel_fail(HELPER_SOCKET, exec_command(&order.plan, &fault), &fault);
}
