#include "launcher/workspace/git_command.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/spawn.h"
#include "policy/base/storage.h"
#include "policy/files/outside.h"

enum {
    READ_STEP = 65536,
    ERRORS_MAX = 600,
};

static bool is_passed_on(struct slice variable)
{
    return !slice_starts(variable, "GIT_") || slice_starts(variable, "GIT_CONFIG_GLOBAL=") ||
           slice_starts(variable, "GIT_CONFIG_SYSTEM=") ||
           slice_starts(variable, "GIT_CONFIG_NOSYSTEM=");
}

bool git_find(const struct policy *policy, struct git *git, struct fault *fault)
{
    static const char *const settings[][2] = {
        {"GIT_ALLOW_PROTOCOL", "none"}, /* a partial clone would fetch what it lacks */
        {"GIT_NO_LAZY_FETCH", "1"},
        {"GIT_NO_REPLACE_OBJECTS", "1"},
        {"GIT_OPTIONAL_LOCKS", "0"},
        {"GIT_FLUSH", "0"},
        {"LC_ALL", "C"},
    };
    AUTO_LIST struct list variables = {0};

    if (!outside_find(policy, "git", &git->program, fault))
        return false;
    outside_environment(policy, false, &variables);
    for (size_t i = 0; i < variables.count; i++) {
        if (is_passed_on(slice_of(variables.at[i])))
            list_add(&git->environment, slice_of(variables.at[i]));
    }
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        list_set_variable(&git->environment, settings[i][0], settings[i][1]);
    return (!variables.failed && !git->environment.failed) || fault_memory(fault);
}

void git_free(struct git *git)
{
    buffer_free(&git->program);
    list_free(&git->environment);
}

static void list_words(const struct git_command *command, struct list *words)
{
    static const char *const first[] = {
        "git", "--no-pager", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"};

    for (size_t i = 0; i < (command->asks_for_config ? 2 : COUNT_OF(first)); i++)
        list_add(words, slice_of(first[i]));
    for (const char *const *word = command->words; *word != NULL; word++)
        list_add(words, slice_of(*word));
}

static void list_variables(const struct git *git, const struct list *own, struct list *variables)
{
    for (size_t i = 0; own != NULL && i < own->count; i++)
        list_add(variables, slice_of(own->at[i]));
    variables->failed |= own != NULL && own->failed;
    for (size_t i = 0; i < git->environment.count; i++) {
        char name[NAME_MAX + 1];
        const char *variable = git->environment.at[i];
        (void)slice_copy((struct slice){variable, strcspn(variable, "=")}, name, sizeof(name));
        if (own == NULL || list_variable(own, name) == NULL)
            list_add(variables, slice_of(variable));
    }
}

/*
 * Returns an errno. In a session of its own git misses the Ctrl-C that ends postern, so it finishes
 * its step and leaves no lock file.
 */
static int spawn(const struct git *git, const struct git_command *command, const int streams[3],
                 pid_t *pid)
{
    AUTO_LIST struct list words = {0};
    AUTO_LIST struct list variables = {0};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;

    list_words(command, &words);
    list_variables(git, command->variables, &variables);
    if (words.failed || variables.failed || sigemptyset(&none) != 0 ||
        posix_spawn_file_actions_init(&actions) != 0)
        return ENOMEM;

    int error = posix_spawnattr_init(&attributes);
    if (error == 0) {
        (void)posix_spawnattr_setsigmask(&attributes, &none);
        (void)posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
        for (int i = 0; i < 3 && error == 0; i++)
            error = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
        if (error == 0)
            error =
                spawn_in(command->folder != NULL ? command->folder : "/", pid,
                         buffer_text(&git->program), &actions, &attributes, words.at, variables.at);
        (void)posix_spawnattr_destroy(&attributes);
    }
    (void)posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Reads both pipes to their ends. Returns an errno. */
static int collect(const struct git_command *command, int output, int errors, struct buffer *said)
{
    const int64_t deadline =
        clock_now_ms() + clock_limit("GIT", command->wait_ms > 0 ? command->wait_ms : GIT_WAIT_MS);
    size_t room = command->output_max > 0 ? command->output_max : GIT_OUTPUT_MAX;
    struct pollfd pipes[] = {{.fd = output, .events = POLLIN}, {.fd = errors, .events = POLLIN}};
    char bytes[READ_STEP] UNZEROED;

    while (pipes[0].fd >= 0 || pipes[1].fd >= 0) {
        const int64_t left = deadline - clock_now_ms();
        const int ready = left > 0 ? poll(pipes, COUNT_OF(pipes), (int)left) : 0;
        if (ready == 0 || (ready < 0 && errno != EINTR))
            return ready == 0 ? ETIMEDOUT : errno;
        for (size_t i = 0; ready > 0 && i < COUNT_OF(pipes); i++) {
            if (pipes[i].revents == 0)
                continue;
            const ssize_t got = read(pipes[i].fd, bytes, sizeof(bytes));
            if (got < 0 && errno != EINTR)
                return errno;
            const struct slice piece = {bytes, got > 0 ? (size_t)got : 0};
            if (got == 0) {
                pipes[i].fd = -1;
            } else if (i == 1 && said->length < ERRORS_MAX) {
                buffer_add(said, piece);
            } else if (i == 0 && command->output != NULL) {
                if (piece.length > room)
                    return EMSGSIZE;
                room -= piece.length;
                buffer_add(command->output, piece);
            }
        }
    }
    return command->output != NULL && command->output->failed ? ENOMEM : 0;
}

/* A file, not a pipe: git must not act on half of its input if postern is killed. */
static int open_input(const struct git_command *command)
{
    if (command->input_fd != 0)
        return fcntl(command->input_fd, F_DUPFD_CLOEXEC, 0);

    AUTO_CLOSE int fd = fd_scratch();
    if (fd < 0 || !storage_write_fd(fd, command->input) || lseek(fd, 0, SEEK_SET) != 0)
        return -1;
    return storage_take(&fd);
}

static bool open_pipe(int *reader, int *writer)
{
    int ends[2];

    if (!fd_pipe(ends, 0))
        return false;
    *reader = ends[0];
    *writer = ends[1];
    return true;
}

static void join_lines(struct buffer *text)
{
    buffer_truncate(text, text->length < ERRORS_MAX ? text->length : ERRORS_MAX);
    while (text->length > 0 && text->at[text->length - 1] == '\n')
        buffer_truncate(text, text->length - 1);
    for (size_t i = 0; i < text->length; i++)
        text->at[i] = (char)(text->at[i] == '\n' ? ' ' : text->at[i]);
}

int git_run(const struct git *git, const struct git_command *command, struct fault *fault)
{
    AUTO_CLOSE int input = open_input(command);
    AUTO_CLOSE int output = -1, output_end = -1, errors = -1, errors_end = -1;
    AUTO_BUFFER struct buffer said = {0};
    pid_t pid = -1;
    int status = 0;
    int error = input >= 0 && open_pipe(&output, &output_end) && open_pipe(&errors, &errors_end)
                    ? 0
                    : errno;
    const int streams[] = {input, command->output_fd != 0 ? command->output_fd : output_end,
                           errors_end};

    if (error == 0)
        error = spawn(git, command, streams, &pid);
    storage_close(&output_end);
    storage_close(&errors_end);
    if (error == 0) {
        error = collect(command, output, errors, &said);
        if (error != 0)
            (void)kill(-pid, SIGKILL);
        while (waitpid(pid, &status, 0) < 0 && error == 0)
            error = errno == EINTR ? 0 : errno;
    }
    join_lines(&said);
    if (error == ETIMEDOUT || error == EMSGSIZE)
        fault_format(fault, 0, "git %s %s, and was stopped", command->words[0],
                     error == ETIMEDOUT ? "took too long" : "printed too much");
    else if (error != 0)
        fault_format(fault, error, "cannot run git %s", command->words[0]);
    else if (status != 0)
        fault_format(fault, 0, "git %s failed%s%s", command->words[0], said.length > 0 ? ": " : "",
                     buffer_text(&said));
    return error == 0 && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}
