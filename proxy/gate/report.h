/*
 * Counts and folds the proxy's records, and sends them and its notices to the supervisor. All
 * workers share one, so that repeats fold into one count.
 */
#pragma once

#include <sys/queue.h>

#include "proxy/control/outbox.h"
#include "proxy/counters.h"

enum {
    REPORT_WAIT_MS = 5000,    /* after this a client is answered, logged or not */
    REPORT_NOTICE_MS = 60000, /* the least time between two notices of the same trouble */
};

struct report;

/* Takes a line of the log. */
typedef void report_export(void *context, struct slice line);

/* `export`, unless it is NULL, gets each record that comes out of the folding, from that loop. */
struct report *report_new(struct event_base *base, struct outbox *outbox, struct counters *counters,
                          report_export *export, void *context);

void report_add(struct report *report, const struct record *record);

/* Tells the user of trouble that may well repeat. */
void report_notice(struct report *report, const char *text);

/* The caller's, and starts as zero but for the callback. */
struct report_wait {
    void (*on_logged)(void *context);
    void *context;
    struct event *logged; /* NULL unless it waits */
    struct report *report;
    TAILQ_ENTRY(report_wait) link;
    uint32_t serial;
    bool is_queued;
};

/* False if every refusal and failure so far is in the log. Else `base` calls `on_logged`. */
bool report_await(struct report *report, struct event_base *base, struct report_wait *wait);
void report_cancel(struct report_wait *wait);

/* For the first worker: the supervisor has written the records up to this one. */
void report_logged(struct report *report, uint32_t serial);

/* For the first worker: sends every count that is still held. */
void report_flush(struct report *report);
