#include "proxy/net/relay.h"

#include <errno.h>

enum {
    BULK_FROM = 16 * 1024, /* a copy this large suggests that more is coming */
    BULK_UNTIL = 2048,     /* and a splice this small, that the burst is over */
};

void relay_release(struct relay *relay, struct pipes *pipes)
{
    pipes_return(pipes, relay->pipe);
    relay->pipe = NULL;
}

/* Each step below is true if the next may follow at once. */

static bool empty_pipe(struct relay *relay, struct stream *to, struct pipes *pipes)
{
    struct pipe *pipe = relay->pipe;
    const ssize_t count = pipes_move(pipe->out, stream_socket(to), pipe->held);

    if (count < 0 && errno != EAGAIN && errno != EINTR) {
        relay->state = RELAY_DEAF;
        relay_release(relay, pipes);
        return false;
    }
    pipe->held -= count > 0 ? (size_t)count : 0;
    if (pipe->held > 0) {
        stream_wait(to, EV_WRITE);
        return false;
    }
    relay_release(relay, pipes);
    return true;
}

static bool fill_pipe(struct relay *relay, struct stream *from, struct pipes *pipes)
{
    if (!stream_take_turn(from)) {
        relay_release(relay, pipes);
        return false;
    }
    const ssize_t count = pipes_move(stream_socket(from), relay->pipe->in, PIPE_SIZE);
    const int error = count < 0 ? errno : 0;

    /* Copying also finds the end again, and gets past urgent data, at which splice stops. */
    relay->bulk = count > BULK_UNTIL;
    if (count > 0) {
        relay->pipe->held = (size_t)count;
        relay->bytes += (size_t)count;
        return true;
    }
    relay_release(relay, pipes);
    if (error == ENOSYS || error == EINVAL || error == EPERM)
        pipes_disable(pipes);
    else if (error != 0 && error != EAGAIN && error != EINTR)
        relay->state = RELAY_RESET;
    return true;
}

static bool pass_input(struct relay *relay, struct stream *from, struct stream *to)
{
    const struct slice input = stream_input(from);

    relay->bytes += input.length;
    relay->bulk = input.length >= BULK_FROM && stream_tls(from) == NULL && stream_tls(to) == NULL;
    stream_consume(from, input.length);
    if (!stream_send(to, input))
        relay->state = RELAY_DEAF;
    return true;
}

static bool step(struct relay *relay, struct stream *from, struct stream *to, struct pipes *pipes)
{
    const enum stream_status sink = stream_flushed(to);

    if (sink == STREAM_FAILED)
        relay->state = RELAY_DEAF;
    if (sink != STREAM_OK)
        return false;
    if (relay->pipe != NULL)
        return empty_pipe(relay, to, pipes);
    if (stream_input(from).length > 0)
        return pass_input(relay, from, to);
    if (relay->bulk)
        relay->pipe = pipes_borrow(pipes);
    if (relay->pipe != NULL)
        return fill_pipe(relay, from, pipes);

    const enum stream_status source = stream_fill(from);
    if (source == STREAM_ENDED)
        relay->state = RELAY_ENDED;
    if (source == STREAM_FAILED)
        relay->state = RELAY_RESET;
    return source == STREAM_OK;
}

void relay_pump(struct relay *relay, struct stream *from, struct stream *to, struct pipes *pipes)
{
    while (relay->state == RELAY_OPEN && step(relay, from, to, pipes))
        continue;
}
