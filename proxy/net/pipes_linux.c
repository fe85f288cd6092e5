#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "policy/base/loop.h"
#include "proxy/net/pipes.h"

enum {
    SMALLEST_USEFUL = 64 * 1024
};

struct pipes {
    struct event *timer;
    struct pipe *spare;
    _Atomic size_t *total; /* of every worker */
    size_t count;          /* spare and lent */
    bool was_used;         /* since the last tick */
    bool scarce;           /* the kernel refused one since the last tick */
    bool disabled;
};

static void destroy(struct pipes *pipes, struct pipe *pipe)
{
    (void)close(pipe->out);
    (void)close(pipe->in);
    free(pipe);
    pipes->count--;
    --*pipes->total;
}

static void close_spares(struct pipes *pipes)
{
    while (pipes->spare != NULL) {
        struct pipe *pipe = pipes->spare;
        pipes->spare = pipe->next;
        destroy(pipes, pipe);
    }
}

static void keep_ticking(struct pipes *pipes)
{
    if (!evtimer_pending(pipes->timer, NULL))
        (void)loop_timer(pipes->timer, PIPES_IDLE_MS);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct pipes *pipes = context;

    (void)fd;
    (void)what;
    if (!pipes->was_used)
        close_spares(pipes);
    pipes->was_used = pipes->scarce = false;
    if (pipes->count > 0)
        keep_ticking(pipes);
}

struct pipes *pipes_new(struct event_base *base, _Atomic size_t *total)
{
    struct pipes *pipes = calloc(1, sizeof(*pipes));

    if (pipes == NULL)
        return NULL;
    pipes->total = total;
    pipes->timer = evtimer_new(base, on_tick, pipes);
    if (pipes->timer == NULL) {
        free(pipes);
        return NULL;
    }
#ifdef POSTERN_TEST_HOOKS
    pipes->disabled = getenv("POSTERN_TEST_NO_SPLICE") != NULL;
#endif
    return pipes;
}

static struct pipe *create(struct pipes *pipes)
{
    struct pipe *pipe = calloc(1, sizeof(*pipe));
    int ends[2];

    if (++*pipes->total > PIPES_MAX || pipe == NULL || pipe2(ends, O_NONBLOCK | O_CLOEXEC) != 0) {
        --*pipes->total;
        free(pipe);
        return NULL;
    }
    pipe->out = ends[0];
    pipe->in = ends[1];
    pipes->count++;
    if (fcntl(pipe->in, F_SETPIPE_SZ, PIPE_SIZE) < 0 &&
        fcntl(pipe->in, F_GETPIPE_SZ) < SMALLEST_USEFUL) {
        destroy(pipes, pipe);
        return NULL;
    }
    return pipe;
}

struct pipe *pipes_borrow(struct pipes *pipes)
{
    struct pipe *pipe = pipes->spare;

    if (pipes->disabled)
        return NULL;
    pipes->was_used = true;
    if (pipe != NULL) {
        pipes->spare = pipe->next;
        return pipe;
    }
    if (pipes->scarce || *pipes->total >= PIPES_MAX)
        return NULL;
    pipe = create(pipes);
    pipes->scarce = pipe == NULL;
    keep_ticking(pipes);
    return pipe;
}

ssize_t pipes_move(int from, int to, size_t most)
{
    return splice(from, NULL, to, NULL, most, SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
}

void pipes_return(struct pipes *pipes, struct pipe *pipe)
{
    if (pipe == NULL)
        return;
    if (pipe->held > 0) {
        destroy(pipes, pipe);
        return;
    }
    pipe->next = pipes->spare;
    pipes->spare = pipe;
}

void pipes_disable(struct pipes *pipes)
{
    pipes->disabled = true;
}

void pipes_free(struct pipes *pipes)
{
    if (pipes == NULL)
        return;
    close_spares(pipes);
    event_free(pipes->timer);
    free(pipes);
}
