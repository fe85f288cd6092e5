/*
 * The supervisor's end of the channel to the proxy. It checks and delivers what the proxy sends,
 * and ends a proxy that breaks the rules or does not respond.
 */
#pragma once

#include <sys/types.h>

#include "proxy/control/control.h"
#include "proxy/proxy.h"

/* The caller sets the first four fields and zeroes the rest. */
struct link {
    struct proxy_events events;
    pid_t pid; /* 0 once reaped */
    int socket;
    size_t unanswered; /* requests, its start among them */

    struct event *readable;
    bool is_ready;
    bool is_draining; /* so that its end is no problem */
    bool answer_is_good;
    struct buffer answer;
    struct fault problem; /* why it ended; empty if it was meant to */
};

/* Has the loop deliver the proxy's messages. False when out of memory. */
bool link_watch(struct link *link, struct event_base *base);

/* Closes the descriptors, whatever the result. */
bool link_send(struct link *link, struct control message, const int *fds, size_t fd_count,
               struct fault *fault);

/* For messages whose loss only means that the proxy has ended, which `on_exit` reports. */
void link_tell(struct link *link, enum control_kind kind, uint32_t number, struct slice body);

/* Delivers messages until every request is answered. */
bool link_await(struct link *link, struct fault *fault);

/* Sends a request and waits for its answer, which is left in `answer`. */
bool link_request(struct link *link, enum control_kind kind, struct fault *fault);

/* Delivers the last messages of a proxy that has been told to stop, and reaps it. */
void link_close(struct link *link);
