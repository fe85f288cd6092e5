/* One line of the log. It has no field that could hold a URL's path, a header or a password. */
#pragma once

#include <limits.h>

#include "policy/net/rules.h"

enum record_event {
    EVENT_REFUSED,
    EVENT_ALLOWED,
    EVENT_LEARNED,
    EVENT_FAILED,
    EVENT_ESCALATION
};

enum via {
    VIA_NONE,
    VIA_CONNECT,
    VIA_HTTP,
    VIA_SOCKS,
    VIA_TRANSPARENT,
    VIA_DNS
};

enum {
    RUN_ID_SIZE = 9,
    RECORD_NAME_SIZE = 65,
    RECORD_TEXT_SIZE = 512,
};

/* Plain data. Empty strings and zero numbers are left out of the line. */
struct record {
    int64_t time_ms; /* since 1970 */
    enum record_event event;
    enum via via;
    enum reason reason; /* of a refusal */
    char host[HOST_MAX + 1];
    uint16_t port;
    char method[24];
    char hint[RECORD_TEXT_SIZE];   /* the config line that would allow it, where one would */
    char rule[RECORD_TEXT_SIZE];   /* FILE:LINE */
    char detail[RECORD_TEXT_SIZE]; /* a cause, in postern's own words */
    char client[RECORD_NAME_SIZE];
    uint64_t count; /* of the events that it stands for; 0 means 1 */
    uint64_t bytes_sent, bytes_received, duration_ms;

    /* Filled in by the supervisor. */
    char run[RUN_ID_SIZE];
    char command[RECORD_NAME_SIZE]; /* the program's name, with no arguments */
    char workspace[PATH_MAX];

    /* For an escalation. */
    char outcome[24]; /* requested, approved, pregranted, refused, timeout or failed */
    char escalated[2 * RECORD_TEXT_SIZE];
};

/* Clears a record and sets its time. `target` may be NULL. */
void record_begin(struct record *record, enum record_event event, enum via via,
                  const struct target *target);

/* Begins a refusal, with its reason, rule and hint. `address` is the one that failed, or NULL. */
void record_refusal(struct record *record, enum via via, const struct target *target,
                    const struct verdict *verdict, const struct address *address);

/* Notes the rule behind a verdict. */
void record_set_rule(struct record *record, const struct verdict *verdict);

/* Notes an escalated command, with its URLs cut to their hosts. */
void record_set_escalated(struct record *record, char *const *words);

/* Appends one line of JSON, with its newline. */
void record_format(const struct record *record, struct buffer *out);

/* Reads one line, with or without its newline. */
bool record_parse(struct record *record, struct slice line);
