#include "launcher/linux/guards/scope.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "launcher/linux/process/children.h"
#include "policy/base/clock.h"
#include "policy/base/storage.h"
#include "policy/files/outside.h"

#define FIX_NO_SYSTEMD "set the limit on the container or machine that postern runs in"
#define FIX_NO_SESSION                                                                      \
    "log in as this user by ssh or on a console, not by su or sudo; on Debian and Ubuntu, " \
    "install dbus-user-session"
#define FIX_REFUSED "mend what keeps this from working: systemd-run --user --scope true"
#define FIX_NO_CONTROLLERS                                                                    \
    "boot with systemd.unified_cgroup_hierarchy=1, and keep memory and pids in Delegate= of " \
    "user@.service"

enum {
    PATIENCE_S = 10,
    PAUSE_US = 1000,
    UNIT_NAME_SIZE = 64,
    COMPLAINT_MAX = 256,
};

/* A systemd outside this PID namespace would take the id of a process here for another's. */
static bool find_bus(const char *runtime, struct scope_lack *lack)
{
    struct sockaddr_un bus = {.sun_family = AF_UNIX};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct ucred peer;
    socklen_t size = sizeof(peer);

    if (runtime == NULL ||
        (size_t)snprintf(bus.sun_path, sizeof(bus.sun_path), "%s/bus", runtime) >=
            sizeof(bus.sun_path) ||
        connect(fd, (const struct sockaddr *)&bus, sizeof(bus)) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid()) {
        lack->fix = access("/run/systemd/system", F_OK) == 0 ? FIX_NO_SESSION : FIX_NO_SYSTEMD;
        return fault_set(&lack->cause, "no cgroup is delegated, and no systemd of yours answers");
    }
    lack->fix = FIX_NO_SYSTEMD;
    return peer.pid != 0 ||
           fault_set(&lack->cause,
                     "no cgroup is delegated, and your systemd is outside this container");
}

static void add_words(struct list *words, const char *text)
{
    struct slice word;

    for (struct slice rest = slice_of(text); rest.length > 0;) {
        (void)slice_cut(&rest, ' ', &word);
        list_add(words, word);
    }
}

/* Without Delegate, systemd 253 and later end the whole scope when the kernel kills one process. */
static bool write_request(struct list *words, const char *unit, pid_t process,
                          const struct cgroup_caps *caps)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text,
                  "busctl --user --quiet --timeout=%d call org.freedesktop.systemd1 "
                  "/org/freedesktop/systemd1 org.freedesktop.systemd1.Manager StartTransientUnit "
                  "ssa(sv)a(sa(sv)) %s fail 6 PIDs au 1 %d Delegate b true CollectMode s "
                  "inactive-or-failed MemoryMax t %" PRIu64 " MemorySwapMax t %" PRIu64
                  " TasksMax t %" PRIu64 " 0",
                  PATIENCE_S, unit, (int)process, caps->memory, caps->swap, caps->processes);
    add_words(words, buffer_text(&text));
    return !text.failed && !words->failed;
}

/* Returns an error number, as posix_spawn does. */
static int spawn(pid_t *child, const char *program, char *const *words, char *const *variables,
                 int output)
{
    posix_spawn_file_actions_t files;
    int error = posix_spawn_file_actions_init(&files);

    if (error != 0)
        return error;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && error == 0; fd++)
        error = posix_spawn_file_actions_adddup2(&files, output, fd);
    if (error == 0)
        error = posix_spawn(child, program, &files, NULL, words, variables);
    (void)posix_spawn_file_actions_destroy(&files);
    return error;
}

/* With no other variable, busctl uses the bus that was checked. */
static bool send_request(const struct policy *policy, const char *runtime, const struct list *words,
                         struct fault *fault)
{
    AUTO_BUFFER struct buffer program = {0};
    AUTO_LIST struct list variables = {0};
    AUTO_CLOSE int output = memfd_create("busctl", MFD_CLOEXEC);
    char complaint[COMPLAINT_MAX] = "";
    pid_t child = 0;
    int status = -1;

    list_set_variable(&variables, "XDG_RUNTIME_DIR", runtime);
    if (output < 0 || variables.failed || words->at == NULL)
        return fault_errno(fault, "cannot prepare to run busctl");
    if (!outside_find(policy, "busctl", &program, fault))
        return false;
    errno = spawn(&child, program.at, words->at, variables.at, output);
    if (errno != 0)
        return fault_errno(fault, "cannot run %s", program.at);
    if (!children_await(child, &status)) {
        (void)kill(child, SIGKILL);
        (void)children_await(child, NULL);
    }
    if (status == 0)
        return true;
    if (pread(output, complaint, sizeof(complaint) - 1, 0) <= 0)
        return fault_set(fault, "your systemd gave no scope");
    return fault_set(fault, "your systemd gave no scope: %.*s", (int)strcspn(complaint, "\n"),
                     complaint);
}

/* The request only queues a job. That job writes the caps, and then moves the process. */
static char *await_move(const char *unit, pid_t process, struct fault *fault)
{
    const int64_t deadline = clock_now_ms() + clock_limit("SCOPE", PATIENCE_S * 1000L);

    do {
        char *folder = cgroup_of(process);

        if (folder != NULL && slice_ends(slice_of(folder), unit))
            return folder;
        free(folder);
        (void)usleep(PAUSE_US);
    } while (clock_now_ms() < deadline);
    fault_format(fault, 0, "your systemd did not start a scope within %d s", PATIENCE_S);
    return NULL;
}

char *scope_enter(const struct policy *policy, pid_t process, const struct cgroup_caps *caps,
                  struct scope_lack *lack)
{
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    AUTO_LIST struct list words = {0};
    char unit[UNIT_NAME_SIZE];

    if (!find_bus(runtime, lack))
        return NULL;
    lack->fix = FIX_REFUSED;
    (void)snprintf(unit, sizeof(unit), "postern-%d.scope", (int)process);
    if (!(write_request(&words, unit, process, caps) || fault_memory(&lack->cause)) ||
        !send_request(policy, runtime, &words, &lack->cause))
        return NULL;

    char *folder = await_move(unit, process, &lack->cause);
    /* systemd accepts a cap for which it has no controller, and says nothing. */
    if (folder == NULL || cgroup_has_caps(folder, caps))
        return folder;
    free(folder);
    lack->fix = FIX_NO_CONTROLLERS;
    fault_format(&lack->cause, 0, "your systemd has no memory and pids controllers of cgroup v2");
    return NULL;
}
