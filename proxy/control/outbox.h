/* The proxy's messages to the supervisor, queued so that a slow supervisor stalls no client. */
#pragma once

#include <event2/event.h>

#include "proxy/control/control.h"

enum {
    OUTBOX_MAX = 8 * 1024 * 1024 /* bytes; past it only answers to requests are queued */
};

struct outbox;

/* The socket is non-blocking, and stays the caller's. */
struct outbox *outbox_new(struct event_base *base, int socket);

/* From any thread. False if the message was dropped. */
bool outbox_send(struct outbox *outbox, enum control_kind kind, uint32_t number, struct slice body);

/* Waits, for at most that long, until all is sent. */
void outbox_flush(struct outbox *outbox, int timeout_ms);

void outbox_free(struct outbox *outbox);
