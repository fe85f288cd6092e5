/*
 * Asks the supervisor which program inside the sandbox holds the other end of a socket. That has to
 * be found while the program is still waiting for its answer, since it may end right after.
 *
 * A lookup can cost as much as a whole connection on loopback, so their rate is limited. Past it,
 * connections are served as usual and have no name.
 */
#pragma once

#include <sys/queue.h>

#include "proxy/control/outbox.h"

enum {
    PROGRAMS_BURST = 256,
    PROGRAMS_PER_SECOND = 200,
    PROGRAMS_WAIT_MS = 1000,
};

/* The caller's. Starts as zero but for the first three fields. */
struct program_wait {
    struct event_base *base;                           /* the loop that calls `on_named` */
    void (*on_named)(void *context, const char *name); /* the name is empty if none was found */
    void *context;
    struct event *answered; /* NULL unless it waits */
    struct programs *programs;
    LIST_ENTRY(program_wait) link;
    uint32_t id;
    bool is_answered;
    char name[RECORD_NAME_SIZE];
};

struct programs;

struct programs *programs_new(struct outbox *outbox);

/*
 * `sender` is NULL for a connection, and else where a datagram came from. False if nothing will be
 * called, as for `programs` that are NULL.
 */
bool programs_ask(struct programs *programs, int socket, const struct sockaddr *sender,
                  struct program_wait *wait);

void programs_cancel(struct program_wait *wait);

void programs_answer(struct programs *programs, uint32_t id, struct slice name);
