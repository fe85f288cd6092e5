#include "launcher/terminal/streams.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/terminal/pump.h"
#include "policy/base/loop.h"
#include "policy/base/storage.h"

struct stream {
    int pipe;
    struct pump *pump;
};

struct streams {
    struct stream at[STREAMS];
};

/* Closing the pipe passes on the end of the input, or the loss of the output's reader. */
static void on_end(void *context, bool sink_failed)
{
    struct stream *stream = context;

    (void)sink_failed;
    pump_stop(stream->pump);
    storage_close(&stream->pipe);
}

static bool start(struct event_base *base, struct stream *stream, int fd)
{
    const struct pump_hooks hooks = {.context = stream, .on_end = on_end};

    if (evutil_make_socket_nonblocking(stream->pipe) != 0)
        return false;
    stream->pump = fd == STDIN_FILENO ? pump_new(base, fd, stream->pipe, hooks)
                                      : pump_new(base, stream->pipe, fd, hooks);
    if (stream->pump != NULL)
        pump_start(stream->pump);
    return stream->pump != NULL;
}

struct streams *streams_start(struct event_base *base, const int pipes[STREAMS])
{
    struct streams *streams = calloc(1, sizeof(*streams));
    bool is_ready = streams != NULL && signal(SIGPIPE, SIG_IGN) != SIG_ERR;

    for (int fd = STDIN_FILENO; fd < STREAMS; fd++) {
        AUTO_CLOSE int pipe = pipes[fd];
        if (streams != NULL)
            streams->at[fd].pipe = storage_take(&pipe);
        is_ready = is_ready && (pipes[fd] < 0 || start(base, &streams->at[fd], fd));
    }
    if (is_ready)
        return streams;
    streams_finish(streams);
    return NULL;
}

void streams_finish(struct streams *streams)
{
    for (int fd = STDIN_FILENO; fd < STREAMS && streams != NULL; fd++) {
        struct stream *stream = &streams->at[fd];
        struct pollfd room = {.fd = fd, .events = POLLOUT};

        while (fd != STDIN_FILENO && stream->pump != NULL && stream->pipe >= 0 &&
               !pump_flush(stream->pump) && poll(&room, 1, -1) == 1)
            continue;
        pump_free(stream->pump);
        storage_close(&stream->pipe);
    }
    free(streams);
}

static void on_message(evutil_socket_t fd, short what, void *base)
{
    (void)fd;
    (void)what;
    (void)event_base_loopbreak(base);
}

bool streams_relay(const int pipes[STREAMS], int connection)
{
    struct event_base *base = loop_new_for_files();

    if (base == NULL) {
        for (size_t i = 0; i < STREAMS; i++)
            (void)close(pipes[i]);
        return false;
    }

    struct streams *streams = streams_start(base, pipes);
    struct event *message = loop_watch(base, connection, EV_READ, on_message, base);
    const bool is_relayed = streams != NULL && message != NULL && event_base_dispatch(base) == 0;
    streams_finish(streams);
    loop_drop(&message);
    event_base_free(base);
    return is_relayed;
}
