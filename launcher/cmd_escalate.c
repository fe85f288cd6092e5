/* postern escalate: asks, from inside, to run one command outside, and relays its streams. */
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "launcher/approval/plea.h"
#include "launcher/terminal/pump.h"
#include "logs/inside.h"
#include "logs/message.h"
#include "policy/config/storage.h"
#include "policy/time/loop.h"

enum {
    STREAMS = 3
};

struct relay {
    struct event_base *base;
    struct message_fds pipes;
    struct stream {
        int *pipe;
        struct pump *pump;
    } streams[STREAMS];
};

/* Closing the pipe passes on the end of the input, or the loss of the output's reader. */
static void on_end(void *context, bool sink_failed)
{
    const struct stream *stream = context;

    (void)sink_failed;
    pump_stop(stream->pump);
    storage_close(stream->pipe);
}

static void on_last_reply(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    (void)event_base_loopbreak(context);
}

/* Unlike epoll, poll takes a regular file or /dev/null as a standard stream. */
static struct event_base *new_loop(void)
{
    struct event_config *config = event_config_new();
    struct event_base *base = NULL;

    if (config == NULL)
        return NULL;
    if (event_config_require_features(config, EV_FEATURE_FDS) == 0)
        base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

static bool start_streams(struct relay *relay)
{
    for (int fd = STDIN_FILENO; fd < STREAMS; fd++) {
        struct stream *stream = &relay->streams[fd];
        const struct pump_hooks hooks = {.context = stream, .on_end = on_end};

        stream->pipe = &relay->pipes.at[fd];
        if (evutil_make_socket_nonblocking(*stream->pipe) != 0)
            return false;
        stream->pump = fd == STDIN_FILENO ? pump_new(relay->base, fd, *stream->pipe, hooks)
                                          : pump_new(relay->base, *stream->pipe, fd, hooks);
        if (stream->pump == NULL)
            return false;
        pump_start(stream->pump);
    }
    return true;
}

/* What the command wrote just before it ended is still in the pipe. */
static void flush_stream(const struct stream *stream, int fd)
{
    struct pollfd room = {.fd = fd, .events = POLLOUT};

    while (*stream->pipe >= 0 && !pump_flush(stream->pump) && poll(&room, 1, -1) == 1)
        continue;
}

static bool relay_streams(int connection, struct message_fds pipes)
{
    struct relay relay = {.base = new_loop(), .pipes = pipes};
    struct event *last_reply =
        relay.base != NULL ? loop_watch(relay.base, connection, EV_READ, on_last_reply, relay.base)
                           : NULL;
    const bool is_relayed = last_reply != NULL && pipes.count == STREAMS &&
                            signal(SIGPIPE, SIG_IGN) != SIG_ERR && start_streams(&relay) &&
                            event_base_dispatch(relay.base) == 0;

    for (int fd = STDIN_FILENO; fd < STREAMS; fd++) {
        if (is_relayed && fd != STDIN_FILENO)
            flush_stream(&relay.streams[fd], fd);
        pump_free(relay.streams[fd].pump);
    }
    loop_drop(&last_reply);
    if (relay.base != NULL)
        event_base_free(relay.base);
    message_fds_close(&relay.pipes);
    return is_relayed;
}

/* The supervisor bounds the wait for an answer; after that it is as long as the command runs. */
static int follow(int connection)
{
    char reply[1 + FAULT_MAX];
    struct message_fds pipes;
    ssize_t length = message_receive(connection, reply, sizeof(reply), &pipes);

    if (length > 0 && pipes.count > 0)
        length = relay_streams(connection, pipes)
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
    plea_format(reason != NULL ? reason : "", arguments->operands, &request);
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
