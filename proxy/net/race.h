/* Connects to the first of several addresses that answers, starting them in turn (RFC 8305). */
#pragma once

#include "proxy/net/resolver.h"

enum {
    RACE_STAGGER_MS = 250,
    RACE_LANES = 4, /* attempts at once; a further one takes the place of the oldest */
};

/* The caller sets the first five fields and zeroes the rest. */
struct race {
    struct event_base *base;
    struct answer answer;
    uint16_t port;
    void (*on_finish)(void *context);
    void *context;

    /* The result: a socket for the caller to take, or -1 and the most telling errno. */
    int fd, error;
    struct address winner;

    size_t started;
    struct event *timer;
    struct lane {
        struct race *race;
        struct event *event;
        size_t index;
    } lanes[RACE_LANES];
};

/* True if it has finished already. Otherwise `on_finish` follows. */
bool race_start(struct race *race);

/* Gives up the attempts that are under way. Harmless for a race that is zero or over. */
void race_stop(struct race *race);
