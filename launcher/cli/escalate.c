/* postern escalate: asks, from inside, to run one command outside, and relays its streams. */
#include "launcher/approval/escalation_request.h"
#include "launcher/cli/command.h"
#include "launcher/terminal/streams.h"
#include "logs/inside.h"
#include "logs/message.h"
#include "policy/base/storage.h"

/* The supervisor bounds the wait for an answer; after that it is as long as the command runs. */
static int follow(int connection)
{
    char reply[1 + FAULT_MAX];
    struct message_fds pipes;
    ssize_t length = message_receive(connection, reply, sizeof(reply), &pipes);

    if (length > 0 && pipes.count > 0)
        length = pipes.count == STREAMS && streams_relay(pipes.at, connection)
                     ? message_receive(connection, reply, sizeof(reply), NULL)
                     : -1;
    if (length <= 0) {
        fault_say("lost the connection to the postern that runs this sandbox");
        return STATUS_OWN_FAILURE;
    }
    if (length > 1)
        fault_say("not run outside: %.*s", (int)length - 1, reply + 1);
    return (uint8_t)reply[0];
}

static int escalate_main(const struct arguments *arguments)
{
    const char *reason = arguments_value(arguments, "reason");
    AUTO_BUFFER struct buffer request = {0};
    struct fault fault;

    if (arguments->operand_count == 0)
        return command_misused(arguments->command, "no command was given");
    if (!inside_sandbox())
        return command_misused(arguments->command, "this is not a sandbox: run the command itself");
    escalation_request_format(reason != NULL ? reason : "", arguments->operands, &request);
    if (request.failed || request.length >= INSIDE_MESSAGE_MAX)
        return command_misused(arguments->command, "the command is longer than %d bytes",
                               INSIDE_MESSAGE_MAX - 1);

    AUTO_CLOSE int connection = inside_send(INSIDE_ESCALATE, buffer_slice(&request), &fault);
    if (connection >= 0)
        return follow(connection);
    fault_say("%s", fault.text);
    return STATUS_OWN_FAILURE;
}

const struct command cmd_escalate = {
    .name = "escalate",
    .operands = "[--] COMMAND...",
    .summary = "from inside a sandbox, ask to run one command outside",
    .details =
        "Only the user can approve: at a prompt, with \"postern review\", or by a pregrant in\n"
        "their own config. The command runs at the workspace's root, with the user's own\n"
        "environment and no terminal. Its streams and exit status are passed on; the status is\n"
        "126 if it is refused or nobody answers.\n\n"
        "Example:\n"
        "  postern escalate --reason 'publish the branch' -- git push origin fix-login\n",
    .flags =
        (const struct flag[]){
            {"reason", "TEXT", "shown to the user with the command"},
            {0},
        },
    .wraps_command = true,
    .main = escalate_main,
};
