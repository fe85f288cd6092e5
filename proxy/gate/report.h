/* Counts and folds the proxy's records, and sends them and its notices to the supervisor. */
#pragma once

#include <sys/queue.h>

#include "proxy/control/outbox.h"
#include "proxy/counters.h"

enum {
    REPORT_WAIT_MS = 5000,    /* after this a client is answered, logged or not */
    REPORT_NOTICE_MS = 60000, /* the least time between two notices of the same trouble */
};

struct report;

/* `export` also gets each record that comes out of the folding. */
struct report *report_new(struct event_base *base, struct outbox *outbox, struct counters *counters,
                          void (*export)(void *context, const struct record *record),
                          void *context);

void report_add(struct report *report, const struct record *record);

/* Tells the user of trouble that may well repeat. */
void report_notice(struct report *report, const char *text);

/* The caller's, and starts as zero but for the callback. */
struct report_wait {
    void (*on_logged)(void *context);
    void *context;
    struct report *report;
    TAILQ_ENTRY(report_wait) link;
    uint32_t serial;
};

/* False if every refusal and failure so far is in the log. Otherwise `on_logged` follows. */
bool report_await(struct report *report, struct report_wait *wait);
void report_cancel(struct report_wait *wait);

/* The supervisor has written the records up to this one. */
void report_logged(struct report *report, uint32_t serial);

/* Sends every count that is still held. */
void report_flush(struct report *report);
