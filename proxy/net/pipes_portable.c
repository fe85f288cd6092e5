/* Where there is no splice no pipe is ever lent, and so the relay copies. */
#include <errno.h>
#include <stdlib.h>

#include "proxy/net/pipes.h"

struct pipes {
    char unused;
};

struct pipes *pipes_new(struct event_base *base, _Atomic size_t *total)
{
    (void)base;
    (void)total;
    return calloc(1, sizeof(struct pipes));
}

struct pipe *pipes_borrow(struct pipes *pipes)
{
    (void)pipes;
    return NULL;
}

ssize_t pipes_move(int from, int to, size_t most)
{
    (void)from;
    (void)to;
    (void)most;
    errno = ENOSYS;
    return -1;
}

void pipes_return(struct pipes *pipes, struct pipe *pipe)
{
    (void)pipes;
    (void)pipe;
}

void pipes_disable(struct pipes *pipes)
{
    (void)pipes;
}

void pipes_free(struct pipes *pipes)
{
    free(pipes);
}
