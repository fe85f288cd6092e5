/* A helper's socket is described on its standard input. A job ends it with the supervisor. */
#include "policy/base/helper.h"

#include "policy/base/fd.h"
#include "policy/base/list.h"
#include "policy/base/self.h"
#include "policy/base/status.h"
#include "policy/base/storage.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/process.h"
#include "policy/base/windows/wide.h"

/* Winsock cannot start without the first. A test build also passes on those that steer it. */
static const char *const inherited[] = {
    "SYSTEMROOT=",
#ifdef POSTERN_TEST_HOOKS
    "POSTERN_TEST_",
#endif
};

static pid_t start(const char *name, const char *program, int input)
{
    AUTO_LIST struct list words = {0};
    AUTO_LIST struct list variables = {0};
    char *const none[] = {NULL};

    list_add(&words, slice_of(name));
    for (char **each = environ; *each != NULL; each++)
        for (size_t i = 0; i < COUNT_OF(inherited); i++)
            if (slice_starts(slice_of(*each), inherited[i]))
                list_add(&variables, slice_of(*each));
    errno = ENOMEM;
    if (words.failed || variables.failed)
        return -1;
    return process_start(&(struct process_request){
        .program = program,
        .words = words.at,
        .variables = variables.count > 0 ? variables.at : none,
        .folder = "/",
        .streams = {input, -1, -1},
        .flags = DETACHED_PROCESS,
        .job_limits = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_ACTIVE_PROCESS |
                      JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    });
}

/* An inherited socket does not work with every provider, so Winsock is asked for a copy. */
static bool hand_over(int socket, pid_t pid, int pipe)
{
    WSAPROTOCOL_INFOW description;

    if (WSADuplicateSocketW((SOCKET)socket, (DWORD)pid, &description) != 0)
        return wide_fail() == 0;
    if (descriptor_state(socket)->other_end != 0)
        descriptor_state(descriptor_state(socket)->other_end)->peer = pid;
    return storage_write_fd(pipe, (struct slice){(const char *)&description, sizeof(description)});
}

pid_t helper_start(const char *name, int socket, struct fault *fault)
{
    char program[PATH_MAX];
    int ends[2] = {-1, -1};
    const bool is_ready = self_program(program) && fd_pipe(ends, 0);
    AUTO_CLOSE int reader = ends[0], writer = ends[1];
    const pid_t pid = is_ready ? start(name, program, reader) : -1;

    if (pid > 0 && hand_over(socket, pid, writer))
        return pid;
    fault_format(fault, errno, "cannot start %s", name);
    if (pid > 0 && kill(pid, SIGKILL) == 0)
        (void)waitpid(pid, NULL, 0);
    return -1;
}

int helper_socket(void)
{
    static int fd = -1;
    WSAPROTOCOL_INFOW description;

    if (fd >= 0)
        return fd;
    if (read(STDIN_FILENO, &description, sizeof(description)) == sizeof(description))
        fd = descriptor_adopt_copy(&description);
    if (fd >= 0)
        return fd;
    fault_say("this helper is started only by postern itself");
    _exit(STATUS_USAGE);
}

/* helper_start has done it all. The socket is taken later: the helper in a sandbox has none. */
bool helper_enter(const char *name, struct fault *fault)
{
    (void)name;
    (void)fault;
    return true;
}
