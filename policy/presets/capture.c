#include "policy/presets/capture.h"
#include "policy/base/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/storage.h"
#include "policy/files/outside.h"

enum {
    PATIENCE_S = 20,
    OUTPUT_MAX = 1 << 20,
    POLL_MS = 20,
};

static void build_environment(const struct policy *policy, struct list *variables)
{
    AUTO_LIST struct list safe = {0};
    /* Under `npm run` or npx, these hold the settings of the workspace's own .npmrc. */
    const bool under_npm = getenv("npm_execpath") != NULL;

    outside_environment(policy, true, &safe);
    for (size_t i = 0; i < safe.count; i++)
        if (!under_npm || !slice_starts(slice_of(safe.at[i]), "npm_"))
            list_add(variables, slice_of(safe.at[i]));
    list_set_variable(variables, "PWD", "/");
    variables->failed |= safe.failed;
}

/* Returns 0 or an error number. */
static int start(char *const *words, char *const *variables, int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);

    if (error != 0)
        return error;
    if (posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) != 0 ||
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) != 0 ||
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) != 0)
        error = ENOMEM;
    else
        error = spawn_in("/", child, words[0], &actions, NULL, words, variables);
    (void)posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Reads until the child has ended and the pipe is empty. False past the time or the size. */
static bool collect(pid_t child, int input, struct buffer *out, int *status)
{
    const int64_t deadline = clock_now_ms() + clock_limit("INIT", PATIENCE_S * INT64_C(1000));
    char chunk[4096];
    bool ended = false;

    while (clock_now_ms() < deadline && out->length <= OUTPUT_MAX) {
        struct pollfd ready = {.fd = input, .events = POLLIN};
        const ssize_t got = poll(&ready, 1, POLL_MS) > 0 ? read(input, chunk, sizeof(chunk)) : -1;

        if (got > 0) {
            buffer_add(out, (struct slice){chunk, (size_t)got});
            continue;
        }
        if (ended)
            return true;
        if (got == 0)
            input = -1;
        /* If the caller ignores SIGCHLD, a child that has ended is an error here. */
        ended = waitpid(child, status, WNOHANG) != 0;
    }
    if (!ended && kill(child, SIGKILL) == 0)
        (void)waitpid(child, status, 0);
    return false;
}

bool capture_output(const struct policy *policy, char *const *words, struct buffer *out,
                    struct fault *fault)
{
    AUTO_LIST struct list variables = {0};
    int ends[2];
    pid_t child = 0;
    int status = 0;

    build_environment(policy, &variables);
    if (variables.failed || !fd_pipe(ends, 0))
        return fault_errno(fault, "cannot run %s", words[0]);

    AUTO_CLOSE int input = ends[0];
    errno = start(words, variables.at, ends[1], &child);
    storage_close(&ends[1]);
    if (errno != 0)
        return fault_errno(fault, "cannot run %s", words[0]);
    if (!collect(child, input, out, &status))
        return fault_set(fault, "%s gave no answer within %d s and %d KiB", words[0], PATIENCE_S,
                         OUTPUT_MAX >> 10);
    return (status == 0 && !out->failed) || fault_set(fault, "%s failed when asked", words[0]);
}
