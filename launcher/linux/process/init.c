#include "launcher/linux/process/init.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/backend/starter.h"
#include "launcher/linux/files/watcher.h"
#include "launcher/linux/guards/landlock.h"
#include "launcher/linux/guards/privileges.h"
#include "launcher/linux/process/children.h"
#include "launcher/linux/process/command.h"
#include "policy/base/storage.h"

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83 /* Linux 6.16 */
#endif

enum {
    REAPED_AT_ONCE = 64
};

struct init {
    struct launch *launch;
    struct command_start start;
    struct watcher watcher;
    size_t notices_sent;
    int signals;
    int to_starter;
    pid_t command; /* 0 until it is started, and once it has ended */
    struct ending ending;
    bool awaits_all; /* the run ends with the last process, not with the command */
};

/* Returns the slave side, or -1. The caller closes `*master` in either case. */
static int open_terminal_pair(int *master)
{
    const int unlocked = 0;

    *master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (*master < 0 || ioctl(*master, TIOCSPTLCK, &unlocked) < 0)
        return -1;
    return ioctl(*master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
}

static bool open_terminal(struct init *init, struct fault *fault)
{
    init->start.plan.terminal = open_terminal_pair(&init->launch->handover.fds[ROLE_TERMINAL]);
    if (init->start.plan.terminal < 0)
        return fault_errno(fault, "cannot open a terminal for the sandbox (/dev/ptmx)");
    return exec_take_terminal(init->start.plan.terminal, init->launch->request.terminal, fault);
}

/* Init's end never blocks, since the command can stop the starter. */
static bool open_starter_socket(struct init *init, struct fault *fault)
{
    int pair[2];

    if (!message_pair(pair, 0) || fcntl(pair[0], F_SETFL, O_NONBLOCK) < 0)
        return fault_errno(fault, "cannot make the socket for postern enter");
    init->to_starter = pair[0];
    init->start.starter_socket = pair[1];
    return true;
}

/*
 * Stops the command from sending descriptors to the supervisor: closing a socket that has SO_LINGER
 * set can block for ever. On kernels without this option the broker clears SO_LINGER.
 */
static bool refuse_descriptors(int fd, const struct guards *guards)
{
    const int off = 0;

    return guards->unix_guard != UNIX_BY_LANDLOCK ||
           setsockopt(fd, SOL_SOCKET, SO_PASSRIGHTS, &off, sizeof(off)) == 0;
}

static bool listen_inside(struct launch *launch, struct fault *fault)
{
    const char *path = files_socket_path(launch->files);
    const int fd = message_listen(AT_FDCWD, path);

    launch->handover.fds[ROLE_INSIDE] = fd;
    if (fd < 0 && errno == ENAMETOOLONG)
        return fault_set(fault, "%s is too long for a socket: set a shorter TMPDIR", path);
    if (fd < 0 || !refuse_descriptors(fd, &launch->guards))
        return fault_errno(fault, "cannot listen at %s", path);
    return true;
}

/*
 * Only the fallback's init obeys the signal to end. In a PID namespace the command could send it,
 * and the supervisor uses SIGKILL there, which takes the whole namespace down.
 */
static bool watch_signals(struct init *init, struct fault *fault)
{
    sigset_t watched;

    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    if (init->launch->guards.shares_host)
        sigaddset(&watched, CHILDREN_END_SIGNAL);
    init->signals = signalfd(-1, &watched, SFD_CLOEXEC);
    if (init->signals < 0)
        return fault_errno(fault, "cannot watch the sandbox's processes");
    return true;
}

/*
 * Overwrites init's command line, which the command can read in /proc and which may hold a
 * password. The kernel put the arguments, then the environment, just before AT_EXECFN's string.
 */
static void forget_arguments(void)
{
    static const char name[] = "postern-init";
    char *const first = program_invocation_name;
    const uintptr_t end = getauxval(AT_EXECFN);

    if (end <= (uintptr_t)first + sizeof(name))
        return;
    explicit_bzero(first, end - (uintptr_t)first);
    memcpy(first, name, sizeof(name));
}

/* Init keeps its capabilities, to renew mounts. They also keep the command from tracing it. */
static bool set_up(struct init *init, struct fault *fault)
{
    struct launch *launch = init->launch;
    const int kept[] = {launch->channel.orders, launch->channel.reports,
                        launch->handover.fds[ROLE_BROKER]};

    storage_close_others(kept, COUNT_OF(kept));
    if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, launch->backend->end_signal) < 0)
        return fault_errno(fault, "cannot give the sandbox a session");
    if (!launch->backend->build(launch, fault))
        return false;
    /* Init's memory is a copy of the supervisor's, with the caller's variables in it. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return fault_errno(fault, "cannot protect init's memory");
    exec_reset_signals();
    return watcher_start(&init->watcher, launch->files, fault) && listen_inside(launch, fault) &&
           files_enter_folder(launch->files, fault) &&
           (launch->request.terminal == NULL || open_terminal(init, fault)) &&
           landlock_build(&launch->guards, launch->files, &init->start.ruleset, fault) &&
           command_prepare(&init->start, launch, fault) && open_starter_socket(init, fault) &&
           watch_signals(init, fault) && privileges_seal(fault);
}

static bool report_ready(struct launch *launch)
{
    struct message_fds fds;
    const unsigned roles = handover_pack(&launch->handover, &fds);
    const struct note note = {
        .kind = NOTE_READY,
        .ready = {roles, getpid(), launch->proxy_port, files_has_own_proc(launch->files)}};
    const bool sent = channel_send(launch->channel.reports, &note, fds.at, fds.count);

    message_fds_close(&fds);
    return sent;
}

/*
 * vfork, since copying init's memory only to drop it at the exec costs a twentieth of a launch. The
 * child shares that memory: it allocates nothing, and changes only `starter`.
 */
static pid_t spawn_command(struct init *init)
{
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */
    const pid_t child = vfork();

    if (child == 0)
        command_exec(&init->start, init->launch);
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */
    return child;
}

static void start_command(struct init *init, const struct note *order, int filter)
{
    struct fault fault;

    init->start.filter = filter;
    memcpy(init->start.plan.rlimits, order->rlimits, sizeof(order->rlimits));
    forget_arguments();
    init->command = spawn_command(init);
    if (init->command < 0) {
        fault_format(&fault, errno, "cannot start a process for the command");
        channel_fail(&init->launch->channel, STATUS_OWN_FAILURE, &fault);
    }
    storage_close(&init->start.starter_socket);
    /* Whoever is at the other end of a pipe must see the command close it. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
}

static bool answer_socket(const struct init *init, struct note *order)
{
    AUTO_CLOSE int fd =
        socket(order->socket.family, order->socket.type | SOCK_CLOEXEC | SOCK_NONBLOCK,
               order->socket.protocol);

    order->socket.error = fd < 0 ? errno : 0;
    return channel_send(init->launch->channel.orders, order, &fd, fd < 0 ? 0 : 1);
}

/* The terminal is opened here, since the starter's filter would send that call to the broker. */
static void enter(const struct init *init, int connection)
{
    AUTO_CLOSE int master = -1;
    AUTO_CLOSE int slave = open_terminal_pair(&master);

    /* On failure the connection is closed unanswered, which `postern enter` explains. */
    (void)starter_request(init->to_starter, connection, master, slave);
}

/* The starter is init's child and cannot be traced, so this wait is short. */
static void end_starter(struct init *init)
{
    if (init->start.starter > 0 && kill(init->start.starter, SIGKILL) == 0)
        (void)waitpid(init->start.starter, NULL, __WALL);
    init->start.starter = 0;
}

static void signal_all(struct init *init, int number)
{
    init->awaits_all = true;
    end_starter(init);
    children_signal_all(init->launch->guards.shares_host, number);
}

/* False once the supervisor is gone. */
static bool take_order(struct init *init)
{
    struct message_fds fds;
    struct note order;

    if (!channel_receive(init->launch->channel.orders, &order, &fds))
        return false;
    if (order.kind == NOTE_START && fds.count == 1 && init->command == 0)
        start_command(init, &order, fds.at[0]);
    else if (order.kind == NOTE_SIGNAL && init->command > 0)
        exec_signal(init->command, order.signal.number, order.signal.whole_group);
    else if (order.kind == NOTE_SIGNAL_ALL)
        signal_all(init, order.signal.number);
    else if (order.kind == NOTE_ENTER && fds.count == 1)
        enter(init, fds.at[0]);
    message_fds_close(&fds);
    return order.kind != NOTE_SOCKET || answer_socket(init, &order);
}

static void note_command_end(struct init *init, int status, const struct rusage *usage)
{
    init->command = 0;
    init->ending = (struct ending){
        .status = exec_status(status),
        .cpu_ms = rlimits_cpu_ms(usage),
        .resident_bytes = (uint64_t)usage->ru_maxrss * 1024,
    };
}

static _Noreturn void report_end(struct init *init)
{
    struct note note = {.kind = NOTE_ENDED, .ending = init->ending};
    struct pollfd hang_up = {.fd = init->launch->channel.orders, .events = POLLIN};

    end_starter(init);
    note.ending.processes_left = children_end_all(init->launch->guards.shares_host);
    storage_close(&init->start.plan.terminal);
    if (!channel_send(init->launch->channel.reports, &note, NULL, 0))
        _exit(STATUS_FAILED);
    /* systemd removes an empty scope at once, and the supervisor has yet to read its counters. */
    if (init->launch->limits.wants_cgroup)
        (void)poll(&hang_up, 1, CHANNEL_PATIENCE_S * 1000);
    _exit(STATUS_OK);
}

/*
 * Drops the report if the channel is full. A command can stop itself without end, and init must not
 * block while the supervisor waits for it to answer a request.
 */
static bool report_stop(const struct init *init)
{
    const struct note stopped = {.kind = NOTE_STOPPED};
    struct pollfd room = {.fd = init->launch->channel.reports, .events = POLLOUT};

    return poll(&room, 1, 0) <= 0 || channel_send(room.fd, &stopped, NULL, 0);
}

/* False when init is told to end. */
static bool reap(struct init *init)
{
    struct signalfd_siginfo arrived;
    struct rusage usage;
    int status;

    if (read(init->signals, &arrived, sizeof(arrived)) < 0 || arrived.ssi_signo != SIGCHLD)
        return false;
    for (size_t i = 0; i < REAPED_AT_ONCE; i++) {
        const pid_t child = wait4(-1, &status, WNOHANG | WUNTRACED | __WALL, &usage);

        if (child < 0 && init->awaits_all)
            report_end(init);
        if (child <= 0)
            return true;
        if (WIFSTOPPED(status)) {
            if (child == init->command && !report_stop(init))
                return false;
        } else if (child == init->start.starter) {
            init->start.starter = 0;
        } else if (child == init->command) {
            note_command_end(init, status, &usage);
            if (!init->awaits_all)
                report_end(init);
        }
    }
    /* More children have ended. Signal itself, so as to reap them after any request that waits. */
    return kill(getpid(), SIGCHLD) == 0;
}

/* The notices are few, so they fit in the channel while the supervisor is stopped. */
static void renew_guards(struct init *init)
{
    const struct list *notices = &init->watcher.notices;
    struct note note = {.kind = NOTE_NOTICE};
    struct fault fault;
    const bool renewed = watcher_renew(&init->watcher, &fault);

    if (!renewed)
        children_end_all(init->launch->guards.shares_host);
    while (init->notices_sent < notices->count) {
        fault_format(&note.notice, 0, "%s", notices->at[init->notices_sent++]);
        (void)channel_send(init->launch->channel.reports, &note, NULL, 0);
    }
    if (!renewed)
        channel_fail(&init->launch->channel, STATUS_OWN_FAILURE, &fault);
}

static void serve(struct init *init)
{
    struct pollfd watched[] = {
        {.fd = init->launch->channel.orders, .events = POLLIN},
        {.fd = init->signals, .events = POLLIN},
        {.fd = -1, .events = POLLIN},
    };

    for (;;) {
        watched[2].fd = init->watcher.inotify;
        if (poll(watched, COUNT_OF(watched), init->watcher.pause_ms) < 0) {
            if (errno == EINTR)
                continue;
            return;
        }
        if (watched[2].revents != 0 || init->watcher.pause_ms >= 0)
            renew_guards(init);
        if ((watched[0].revents != 0 && !take_order(init)) ||
            (watched[1].revents != 0 && !reap(init)))
            return;
    }
}

void init_main(struct launch *launch)
{
    struct init init = {.launch = launch, .start = {.plan.terminal = -1, .ruleset = -1}};
    struct fault fault;

    if (!set_up(&init, &fault))
        channel_fail(&launch->channel, STATUS_OWN_FAILURE, &fault);
    if (report_ready(launch))
        serve(&init);
    children_end_all(launch->guards.shares_host);
    _exit(STATUS_OWN_FAILURE);
}
