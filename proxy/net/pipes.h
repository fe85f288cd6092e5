/* Large pipes for splice, lent to a tunnel only while its data moves. Only Linux has any. */
#pragma once

#include <event2/event.h>
#include <sys/types.h>

/*
 * The kernel counts a pipe's whole size against its user, and past pipe-user-pages-soft (64 MiB)
 * gives every program of that user tiny pipes. So the pool is small, and closes what lies unused.
 */
enum {
    PIPE_SIZE = 1024 * 1024,
    PIPES_MAX = 16,
    PIPES_IDLE_MS = 1000,
};

struct pipe {
    int out, in;
    size_t held; /* bytes in it; the borrower keeps this true */
    struct pipe *next;
};

struct pipes;

/* One for each worker. They count their pipes together, in `total`. */
struct pipes *pipes_new(struct event_base *base, _Atomic size_t *total);

/* An empty pipe, or NULL: the caller then copies. */
struct pipe *pipes_borrow(struct pipes *pipes);

/* Moves bytes between a socket and a lent pipe. Returns as read(2) does, and never blocks. */
ssize_t pipes_move(int from, int to, size_t most);

/* Accepts NULL. A pipe that still holds bytes is closed, so that nobody else gets them. */
void pipes_return(struct pipes *pipes, struct pipe *pipe);

/* Lends no more: splice does not work here. */
void pipes_disable(struct pipes *pipes);

/* After every pipe has come back. */
void pipes_free(struct pipes *pipes);
