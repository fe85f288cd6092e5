#include "launcher/isolation/process/init.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/isolation/guards/landlock.h"
#include "launcher/isolation/process/command.h"
#include "launcher/isolation/process/family.h"
#include "policy/config/storage.h"

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83 /* Linux 6.16 */
#endif

enum {
    REAPED_AT_ONCE = 64
};

struct init {
    struct launch *launch;
    struct command_start start;
    int signals;
    pid_t command; /* 0 until it is started */
};

/* Init leads the terminal's session: the kernel ignores Ctrl-Z in a leader's own group. */
static bool open_terminal(struct init *init, struct fault *fault)
{
    const struct sandbox_terminal *wanted = init->launch->request.terminal;
    const int master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    const int unlocked = 0;

    init->launch->handover.fds[ROLE_TERMINAL] = master;
    if (master < 0 || ioctl(master, TIOCSPTLCK, &unlocked) < 0)
        return fault_errno(fault, "cannot open a terminal for the sandbox (/dev/ptmx)");
    const int slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    init->start.terminal = slave;
    if (slave < 0 || tcsetattr(slave, TCSANOW, &wanted->modes) < 0 ||
        ioctl(slave, TIOCSWINSZ, &wanted->size) < 0 || ioctl(slave, TIOCSCTTY, 0) < 0)
        return fault_errno(fault, "cannot set up the sandbox's terminal");
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (wanted->streams[fd] && dup2(slave, fd) < 0)
            return fault_errno(fault, "cannot attach the sandbox's terminal");
    return true;
}

/*
 * The supervisor would have to close a descriptor that it was sent, and a lingering socket can make
 * that last for ever. On older kernels the broker lets no socket linger, or none can be made.
 */
static bool refuse_descriptors(int fd, const struct guards *guards)
{
    const int off = 0;

    return guards->unix_guard != UNIX_BY_LANDLOCK ||
           setsockopt(fd, SOL_SOCKET, SO_PASSRIGHTS, &off, sizeof(off)) == 0;
}

static bool listen_inside(struct launch *launch, struct fault *fault)
{
    const char *path = site_socket_path(launch->site);
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (!slice_copy(slice_of(path), address.sun_path, sizeof(address.sun_path)))
        return fault_set(fault, "%s is too long for a socket: set a shorter TMPDIR", path);
    const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    launch->handover.fds[ROLE_INSIDE] = fd;
    if (fd < 0 || !refuse_descriptors(fd, &launch->guards) ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
        return fault_errno(fault, "cannot listen at %s", path);
    return true;
}

/* A PID namespace ends with its init anyway, and there the command may signal init. */
static bool watch_signals(struct init *init, struct fault *fault)
{
    sigset_t watched;

    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    if (init->launch->guards.shares_host)
        sigaddset(&watched, FAMILY_END_SIGNAL);
    init->signals = signalfd(-1, &watched, SFD_CLOEXEC);
    if (init->signals < 0)
        return fault_errno(fault, "cannot watch the sandbox's processes");
    return true;
}

/*
 * Anyone may read a process's arguments, and postern's may hold a password. On the first stack
 * they are followed by the variables and then by the name that AT_EXECFN points to.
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

static bool set_up(struct init *init, struct fault *fault)
{
    struct launch *launch = init->launch;
    const int kept[] = {launch->channel.orders, launch->channel.news,
                        site_descriptor(launch->site)};

    storage_close_others(kept, COUNT_OF(kept));
    if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, launch->backend->end_signal) < 0)
        return fault_errno(fault, "cannot give the sandbox a session");
    if (!limits_join(&launch->limits, fault) || !launch->backend->furnish(launch, fault))
        return false;
    /* Init's memory is a copy of the supervisor's, with the caller's variables in it. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return fault_errno(fault, "cannot protect init's memory");
    return listen_inside(launch, fault) && site_enter_folder(launch->site, fault) &&
           (launch->request.terminal == NULL || open_terminal(init, fault)) &&
           landlock_build(&launch->guards, launch->site, &init->start.ruleset, fault) &&
           command_prepare(&init->start, launch, fault) && watch_signals(init, fault);
}

static bool report_ready(struct launch *launch)
{
    struct message_fds fds;
    const unsigned roles = handover_pack(&launch->handover, &fds);
    const struct note note = {.kind = NOTE_READY, .ready = {roles, launch->proxy_port}};
    const bool sent = channel_send(launch->channel.news, &note, fds.at, fds.count);

    message_fds_close(&fds);
    return sent;
}

/*
 * Copying init's memory only to drop it at the exec would be a twentieth of a launch. The child
 * allocates nothing, and changes nothing that init uses. A trial never execs, so it gets a copy.
 */
static pid_t spawn_command(const struct init *init)
{
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */
    const pid_t child = init->launch->request.trial != NULL ? fork() : vfork();

    if (child == 0)
        command_exec(&init->start, init->launch);
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */
    return child;
}

static void start_command(struct init *init, int filter)
{
    struct fault fault;

    init->start.filter = filter;
    forget_arguments();
    init->command = spawn_command(init);
    if (init->command < 0) {
        fault_format(&fault, errno, "cannot start a process for the command");
        channel_fail(&init->launch->channel, STATUS_OWN_FAILURE, &fault);
    }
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

/* An interactive shell may have moved to another group, or the command to a session of its own. */
static void signal_command(pid_t command, int number, bool whole_group)
{
    if (!whole_group || getpgid(command) != command)
        kill(command, number);
    if (whole_group)
        kill(-command, number);
}

/* False once the supervisor is gone. */
static bool obey(struct init *init)
{
    struct message_fds fds;
    struct note order;

    if (!channel_receive(init->launch->channel.orders, &order, &fds))
        return false;
    if (order.kind == NOTE_START && fds.count == 1 && init->command == 0)
        start_command(init, fds.at[0]);
    else if (order.kind == NOTE_SIGNAL && init->command > 0)
        signal_command(init->command, order.signal.number, order.signal.whole_group);
    message_fds_close(&fds);
    return order.kind != NOTE_SOCKET || answer_socket(init, &order);
}

static uint64_t milliseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_usec / 1000;
}

static _Noreturn void report_end(struct init *init, int status, const struct rusage *usage)
{
    const size_t left = family_end_all(init->launch->guards.shares_host);
    const struct note note = {
        .kind = NOTE_ENDED,
        .ending.status =
            WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL_BASE + WTERMSIG(status),
        .ending.cpu_ms = milliseconds(usage->ru_utime) + milliseconds(usage->ru_stime),
        .ending.resident_bytes = (uint64_t)usage->ru_maxrss * 1024,
        .ending.processes_left = left,
    };

    storage_close(&init->start.terminal);
    _exit(channel_send(init->launch->channel.news, &note, NULL, 0) ? STATUS_OK : STATUS_FAILED);
}

/* The supervisor may be waiting for an answer and reading no news, so a flood of stops is cut. */
static bool report_stop(const struct init *init)
{
    const struct note stopped = {.kind = NOTE_STOPPED};
    struct pollfd room = {.fd = init->launch->channel.news, .events = POLLOUT};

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

        if (child <= 0)
            return true;
        if (child == init->command && !WIFSTOPPED(status))
            report_end(init, status, &usage);
        if (child == init->command && !report_stop(init))
            return false;
    }
    /* The rest come after any order that waits. */
    return kill(getpid(), SIGCHLD) == 0;
}

static void serve(struct init *init)
{
    struct pollfd watched[] = {
        {.fd = init->launch->channel.orders, .events = POLLIN},
        {.fd = init->signals, .events = POLLIN},
    };

    for (;;) {
        if (poll(watched, COUNT_OF(watched), -1) < 0) {
            if (errno == EINTR)
                continue;
            return;
        }
        if ((watched[0].revents != 0 && !obey(init)) || (watched[1].revents != 0 && !reap(init)))
            return;
    }
}

void init_main(struct launch *launch)
{
    struct init init = {.launch = launch, .start = {.terminal = -1, .ruleset = -1}};
    struct fault fault;

    if (!set_up(&init, &fault))
        channel_fail(&launch->channel, STATUS_OWN_FAILURE, &fault);
    if (report_ready(launch)) {
        /* A hundred calls, which cost a launch nothing while the supervisor attaches. */
        if (!command_bequeath(&fault))
            channel_fail(&launch->channel, STATUS_OWN_FAILURE, &fault);
        serve(&init);
    }
    family_end_all(launch->guards.shares_host);
    _exit(STATUS_OWN_FAILURE);
}
