/* Relays this process's standard streams to and from the pipes of a command that runs elsewhere. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

enum {
    STREAMS = 3
};

struct streams;

/*
 * `base` is from loop_new_for_files. Takes the pipes, whatever the result. One that is -1 leaves
 * its stream alone.
 */
struct streams *streams_start(struct event_base *base, const int pipes[STREAMS]);

/* Writes out what the command left in the pipes when it ended. Accepts NULL. */
void streams_finish(struct streams *streams);

/* Takes all three pipes, and relays until there is a message to read on `connection`. */
bool streams_relay(const int pipes[STREAMS], int connection);
