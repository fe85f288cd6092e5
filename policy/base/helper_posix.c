#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <unistd.h>

#include "policy/base/helper.h"
#include "policy/base/helper_posix.h"
#include "policy/base/list.h"
#include "policy/base/self.h"
#include "policy/base/storage.h"

#ifdef POSTERN_SANITIZED
static const int last_silenced = STDOUT_FILENO; /* a sanitizer's report must get out */
#else
static const int last_silenced = STDERR_FILENO;
#endif

/*
 * A postern that needed LD_LIBRARY_PATH to start needs it again. A test build also passes on the
 * variables that steer it.
 */
static const char *const inherited[] = {
    "LD_LIBRARY_PATH=",
#ifdef POSTERN_TEST_HOOKS
    "POSTERN_TEST_",    "ASAN_OPTIONS=", "UBSAN_OPTIONS=", "TSAN_OPTIONS=",
#endif
};

static void build_environment(struct list *variables)
{
    for (char **each = environ; each != NULL && *each != NULL; each++)
        for (size_t i = 0; i < COUNT_OF(inherited); i++)
            if (slice_starts(slice_of(*each), inherited[i]))
                list_add(variables, slice_of(*each));
}

/* These three return an error number, as posix_spawn does. */
static int describe_files(posix_spawn_file_actions_t *files, int socket)
{
    int error = posix_spawn_file_actions_adddup2(files, socket, HELPER_SOCKET);

    for (int fd = STDIN_FILENO; fd <= last_silenced && error == 0; fd++)
        error = posix_spawn_file_actions_addopen(files, fd, "/dev/null", O_RDWR, 0);
    return error;
}

static int describe_process(posix_spawnattr_t *process)
{
    sigset_t all;

    if (sigfillset(&all) != 0 || posix_spawnattr_setsigmask(process, &all) != 0)
        return EINVAL;
    return posix_spawnattr_setflags(process, (short)(POSIX_SPAWN_SETSIGMASK | helper_spawn_flags));
}

static int spawn(const char *program, char *const *words, char *const *variables, int socket,
                 pid_t *pid)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t process;
    int error = posix_spawn_file_actions_init(&files);

    if (error != 0)
        return error;
    error = posix_spawnattr_init(&process);
    if (error == 0) {
        error = describe_files(&files, socket);
        if (error == 0)
            error = describe_process(&process);
        if (error == 0)
            error = posix_spawn(pid, program, &files, &process, words, variables);
        (void)posix_spawnattr_destroy(&process);
    }
    (void)posix_spawn_file_actions_destroy(&files);
    return error;
}

pid_t helper_start(const char *name, int socket, struct fault *fault)
{
    AUTO_LIST struct list words = {0};
    AUTO_LIST struct list variables = {0};
    char *const none[] = {NULL};
    char scratch[PATH_MAX];
    const char *program = helper_program(scratch);
    pid_t pid = -1;

    if (program == NULL) {
        fault_format(fault, errno, "cannot find postern's own program, to start %s", name);
        return -1;
    }
    list_add(&words, slice_of(name));
    build_environment(&variables);

    const int error =
        words.failed || variables.failed
            ? ENOMEM
            : spawn(program, words.at, variables.count > 0 ? variables.at : none, socket, &pid);
    if (error == 0)
        return pid;
    if (access("/dev/null", F_OK) != 0)
        fault_format(fault, 0, "cannot start %s without /dev/null: mount /dev", name);
    else
        fault_format(fault, error, "cannot start %s from %s", name, program);
    return -1;
}

void helper_exec(const char *name, int socket, struct fault *fault)
{
    AUTO_LIST struct list variables = {0};
    char *const none[] = {NULL};
    /* The copy has a higher number, so that the dup2 below always clears close-on-exec. */
    AUTO_CLOSE int copy = fcntl(socket, F_DUPFD_CLOEXEC, HELPER_SOCKET + 1);
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    char scratch[PATH_MAX];
    const char *program = helper_program(scratch);
    bool is_ready = copy >= 0 && null >= 0 && program != NULL;

    build_environment(&variables);
    for (int fd = STDIN_FILENO; fd <= last_silenced && is_ready; fd++)
        is_ready = dup2(null, fd) >= 0;
    if (is_ready && !variables.failed && dup2(copy, HELPER_SOCKET) >= 0)
        (void)execle(program, name, NULL, variables.count > 0 ? variables.at : none);
    fault_format(fault, errno, "cannot start %s from %s", name,
                 program != NULL ? program : "postern's own program");
}

int helper_socket(void)
{
    return HELPER_SOCKET;
}

bool helper_enter(const char *name, struct fault *fault)
{
    static const int kept = HELPER_SOCKET;

    if (!helper_detach(name) || chdir("/") != 0)
        return fault_errno(fault, "cannot detach %s", name);
    /* The supervisor made the socket. If the parent is another process, it has ended already. */
    const pid_t maker = self_peer(HELPER_SOCKET);
    if (maker == 0 || maker != getppid())
        return fault_set(fault, "%s is started only by postern itself", name);
    storage_close_others(&kept, 1);
    return true;
}
