#include "launcher/supervisor/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "policy/base/loop.h"
#include "policy/base/spawn.h"
#include "policy/files/outside.h"

enum {
    GRACE_MS = 200,
    REAP_STEP_MS = 2
};

struct child {
    pid_t pid; /* 0 once it has been reaped */
    bool leads_group;
    struct event *changed;
    void (*on_exit)(void *context, int status);
    void *context;
};

static bool reap(struct child *child, int *status)
{
    int raw = 0;
    const pid_t found = waitpid(child->pid, &raw, WNOHANG);

    if (found == 0)
        return false;
    child->pid = 0;
    if (found < 0)
        *status = STATUS_OWN_FAILURE;
    else
        *status = WIFEXITED(raw) ? WEXITSTATUS(raw) : STATUS_SIGNAL_BASE + WTERMSIG(raw);
    return true;
}

static void on_changed(evutil_socket_t signal, short what, void *context)
{
    struct child *child = context;
    int status;

    (void)signal;
    (void)what;
    if (child->pid > 0 && reap(child, &status))
        child->on_exit(child->context, status);
}

static bool build_environment(const struct child_request *request, struct list *variables)
{
    outside_environment(request->policy, false, variables);
    list_set_variable(variables, "PWD", request->folder);
    return !variables->failed;
}

/* These two return an error number, as posix_spawn does. */
static int describe_files(const struct child_request *request, posix_spawn_file_actions_t *files)
{
    int error = 0;

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && error == 0; fd++)
        error = request->streams[fd] >= 0
                    ? posix_spawn_file_actions_adddup2(files, request->streams[fd], fd)
                    : posix_spawn_file_actions_addopen(files, fd, "/dev/null", O_RDWR, 0);
    return error;
}

static int describe_process(const struct child_request *request, posix_spawnattr_t *process)
{
    const int session = request->keeps_terminal ? 0 : POSIX_SPAWN_SETSID;
    sigset_t none;
    sigset_t all;

    if (sigemptyset(&none) != 0 || sigfillset(&all) != 0 ||
        posix_spawnattr_setsigmask(process, &none) != 0 ||
        posix_spawnattr_setsigdefault(process, &all) != 0)
        return EINVAL;
    return posix_spawnattr_setflags(
        process, (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | session));
}

static int spawn(const struct child_request *request, pid_t *pid)
{
    AUTO_LIST struct list variables = {0};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t process;

    if (!build_environment(request, &variables) || posix_spawn_file_actions_init(&files) != 0)
        return ENOMEM;

    int error = posix_spawnattr_init(&process);
    if (error == 0) {
        error = describe_files(request, &files);
        if (error == 0)
            error = describe_process(request, &process);
        if (error == 0)
            error = spawn_in(request->folder, pid, request->program, &files, &process,
                             request->words, variables.at);
        (void)posix_spawnattr_destroy(&process);
    }
    (void)posix_spawn_file_actions_destroy(&files);
    return error;
}

struct child *child_start(struct event_base *base, const struct child_request *request,
                          struct fault *fault)
{
    struct child *child = calloc(1, sizeof(*child));
    pid_t pid = 0;

    if (child == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    child->changed = loop_watch(base, SIGCHLD, EV_SIGNAL, on_changed, child);

    const int error = child->changed != NULL ? spawn(request, &pid) : ENOMEM;
    if (error != 0) {
        fault_format(fault, error, "cannot run %s", request->program);
        child_free(child);
        return NULL;
    }
    child->pid = pid;
    child->leads_group = !request->keeps_terminal;
    child->on_exit = request->on_exit;
    child->context = request->context;
    return child;
}

/* `whom` is the child or its group, which may outlive it. True if none of that is left in time. */
static bool stop(struct child *child, pid_t whom, int signal)
{
    int status;

    (void)kill(whom, signal);
    for (int waited = 0; waited < GRACE_MS; waited += REAP_STEP_MS) {
        if ((child->pid == 0 || reap(child, &status)) && kill(whom, 0) != 0)
            return true;
        (void)poll(NULL, 0, REAP_STEP_MS);
    }
    return false;
}

void child_free(struct child *child)
{
    if (child == NULL)
        return;

    const pid_t whom = child->leads_group ? -child->pid : child->pid;
    if (child->pid > 0 && !stop(child, whom, SIGTERM))
        (void)stop(child, whom, SIGKILL);
    loop_drop(&child->changed);
    free(child);
}
