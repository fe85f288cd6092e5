/*
 * Connects the command's sockets, each on a thread of its own. The command decides whether its
 * socket blocks, and must not be able to hold up the supervisor with one.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

enum {
    CONNECTOR_BUSY_MAX = 256
};

struct connect_order {
    uint64_t call_id;
    int socket, type;
    int file; /* what `address` names through /proc, or -1 */
    struct sockaddr_storage address;
    socklen_t length;
    bool keep_copy; /* comes back in the result */
};

struct connect_result {
    uint64_t call_id, cookie;
    bool keep_copy;
    int error; /* or 0 */
};

/* Called in the event loop. */
typedef void connector_callback(void *context, const struct connect_result *result);

struct connector;

struct connector *connector_new(struct event_base *base, connector_callback *callback,
                                void *context);

/* On success takes both descriptors, and sets them to -1. False with errno set. */
bool connector_start(struct connector *connector, struct connect_order *order);

/* Threads that still wait share nothing with it, and end by themselves. */
void connector_free(struct connector *connector);
