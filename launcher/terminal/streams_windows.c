/* No event loop can watch a pipe on Windows, so each stream has a thread. */
#include "launcher/terminal/streams.h"

#include <poll.h>

#include "policy/base/windows/copier.h"

enum {
    /* A program that the command left running may keep a pipe open. */
    LAST_OUTPUT_MS = 1000
};

bool streams_relay(const int pipes[STREAMS], int connection)
{
    struct copier *input = copier_start(STDIN_FILENO, pipes[STDIN_FILENO]);
    struct copier *output = copier_start(pipes[STDOUT_FILENO], STDOUT_FILENO);
    struct copier *errors = copier_start(pipes[STDERR_FILENO], STDERR_FILENO);
    struct pollfd last = {.fd = connection, .events = POLLIN};
    const bool is_relayed =
        input != NULL && output != NULL && errors != NULL && poll(&last, 1, -1) == 1;

    copier_finish(input, 0);
    copier_finish(output, LAST_OUTPUT_MS);
    copier_finish(errors, LAST_OUTPUT_MS);
    return is_relayed;
}
