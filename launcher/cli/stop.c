/* postern stop: ends a running sandbox, and waits until it is gone. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "launcher/cli/running.h"
#include "logs/message.h"
#include "policy/base/clock.h"
#include "policy/base/storage.h"

enum {
    END_MS = 30000
};

static bool stop(const struct running *running, const char *run, struct fault *fault)
{
    AUTO_RUNS_REPLY struct runs_reply reply = {.fd = -1};
    AUTO_CLOSE int connection = runs_send(running->folder, run, RUNS_STOP, slice_of(""), fault);
    struct pollfd end = {.fd = connection, .events = POLLIN};

    if (connection < 0)
        return false;

    /* A suspended supervisor has to run in order to end its sandbox. */
    const pid_t supervisor = message_peer(connection);
    if (supervisor > 0)
        (void)kill(supervisor, SIGCONT);
    if (!runs_receive(connection, run, &reply, fault))
        return false;
    if (poll(&end, 1, (int)clock_limit("STOP", END_MS)) != 1)
        return fault_set(fault, "run %s has not ended within %d s: look at its terminal", run,
                         END_MS / 1000);
    printf("Stopped run %s.\n", run);
    return true;
}

static int stop_main(const struct arguments *arguments)
{
    AUTO_RUNNING struct running running = {.folder = -1};
    const json_t *run = NULL;
    struct fault fault;

    if (arguments->operand_count > 1)
        return command_misused(arguments->command, "name one run at a time");
    if (running_find(&running, arguments, &fault))
        run = running_choose(&running, arguments->operands[0], &fault);
    if (run != NULL && stop(&running, running_text(run, "run"), &fault))
        return STATUS_OK;
    fault_say("%s", fault.text);
    return STATUS_FAILED;
}

const struct command cmd_stop = {
    .name = "stop",
    .operands = "[RUN]",
    .summary = "end a running sandbox",
    .details =
        "Every process inside gets SIGTERM. Those that are left get SIGHUP after 3 seconds,\n"
        "which ends a shell, and are killed after 5. RUN is an id from \"postern ps\", or its\n"
        "beginning; it can be left out if this workspace has only one.\n",
    .flags = (const struct flag[]){RUNNING_WORKSPACE_FLAG, {0}},
    .main = stop_main,
};
