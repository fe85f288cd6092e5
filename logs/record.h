/* One line of the log. It has no field that could hold a URL's path, a header or a password. */
#pragma once

#include <limits.h>

#include "policy/net/rules.h"

enum record_event {
    EVENT_REFUSED,
    EVENT_ALLOWED,
    EVENT_OPENED, /* and not ended yet: it counts as no request, since EVENT_ALLOWED follows */
    EVENT_LEARNED,
    EVENT_FAILED,
    EVENT_FILE,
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
    EVENT_KINDS = EVENT_ESCALATION + 1,
    VIA_KINDS = VIA_DNS + 1,
    REASON_KINDS = REASON_MALFORMED + 1,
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
    char denial[HOST_MAX + 16];    /* the deny rule that matched, as written */
    char address[48];              /* the one that failed the address check */
    bool locked;                   /* the user cannot lift this refusal in their own file */
    char client[RECORD_NAME_SIZE];
    char program[RECORD_NAME_SIZE]; /* the one inside that connected, by the name that it gives */
    uint64_t count;                 /* of the events that it stands for; 0 means 1 */
    uint64_t bytes_sent, bytes_received, duration_ms;

    /* Filled in by the supervisor. */
    bool muted; /* a refusal that is logged, but not announced or suggested */
    char run[RUN_ID_SIZE];
    char command[RECORD_NAME_SIZE]; /* the program's name, with no arguments */
    char workspace[PATH_MAX];

    /* For a file that was traced. */
    char path[PATH_MAX];
    char access[8];                     /* read, write or connect */
    char caution[2 * RECORD_NAME_SIZE]; /* why the hint is not suggested as it stands */

    /* For an escalation. */
    char outcome[24]; /* requested, approved, pregranted, refused, timeout and so on */
    char escalated[2 * RECORD_TEXT_SIZE];
};

/* Clears a record and sets its time. `target` may be NULL. */
void record_begin(struct record *record, enum record_event event, enum via via,
                  const struct target *target);

/* Begins a refusal, with its reason, rule and hint. `address` is the one that failed, or NULL. */
void record_refusal(struct record *record, enum via via, const struct target *target,
                    const struct verdict *verdict, const struct address *address);

/* Begins the refusal of a tunnel whose ClientHello gave `name`, with the verdict on that name. */
void record_server_name(struct record *record, enum via via, const struct target *tunnel,
                        const struct target *name, const struct verdict *verdict);

/* Notes the rule behind a verdict. */
void record_set_rule(struct record *record, const struct verdict *verdict);

/* Notes an escalated command, with its URLs cut to their hosts. */
void record_set_escalated(struct record *record, char *const *words);

/* Appends one line of JSON, with its newline. */
void record_format(const struct record *record, struct buffer *out);

/* Reads one line, with or without its newline. */
bool record_parse(struct record *record, struct slice line);

/* The detail of a refusal that a person gave as their answer. */
#define RECORD_DECLINED "the user said no"

bool record_was_declined(const struct record *record);

/* Whether it tells of an allowed connection or request, ended or not. */
bool record_was_allowed(const struct record *record);

/* How many events the record stands for. */
uint64_t record_count(const struct record *record);

/* Adds to a count, which stays at its largest value rather than wrap. */
void record_sum(uint64_t *total, uint64_t more);

/* False if the record has no host, or one that is not in canonical form. */
bool record_target(const struct record *record, struct target *target);

/* The words that the log uses. That of VIA_NONE is empty. */
const char *record_event_name(enum record_event event);
const char *record_via_name(enum via via);
const char *record_reason_name(enum reason reason);

/*
 * What happened, without when, how often or how much, in few bytes and for this process only.
 * Repeats of an event pack to equal bytes.
 */
void record_pack(const struct record *record, struct buffer *out);
void record_unpack(struct record *record, struct slice packed);
