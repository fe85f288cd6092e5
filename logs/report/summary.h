/* Records grouped by host, in memory that does not grow with their number. */
#pragma once

#include "logs/report/files.h"

enum {
    SUMMARY_HOSTS_MAX = 20000,
    SUMMARY_BYTES_MAX = 24 * 1024 * 1024,
    SUMMARY_CAUSES_MAX = 16, /* for each host; the one seen longest ago makes room */
    SUMMARY_ESCALATIONS_MAX = 20,
    SUMMARY_SLOTS = 48, /* of the timeline */
};

#define AUTO_SUMMARY __attribute__((cleanup(summary_release)))

/* What the rules in force say of something that happened under earlier ones. */
enum recheck {
    RECHECK_UNCHANGED,
    RECHECK_ALLOWED,
    RECHECK_DENIED,
    RECHECK_MUTED, /* now, or when it was logged */
};

/* The records of one host that share an event, a reason, a port, a client and a program. */
struct summary_cause {
    enum record_event event;
    enum reason reason;
    uint16_t port;
    uint64_t client;   /* a hash of its name, the command's and the program's */
    bool was_declined; /* a person said no to one of them */
    uint64_t count;
    int64_t last_ms;
    struct buffer latest; /* see summary_record */
    enum recheck recheck; /* set by summary_judge */
    bool needs_rule;      /* set by summary_judge: an allow rule is all that it lacks */
    const char *preset;   /* set by summary_judge: the rule should be this: see hint_preset */
};

struct summary_host {
    struct summary_host *next;
    uint64_t counts[EVENT_KINDS];
    uint64_t count;
    int64_t first_ms, last_ms;
    uint32_t slots[SUMMARY_SLOTS]; /* the newest first */
    struct summary_cause *causes;  /* after summary_sort, the one that matters most is first */
    size_t cause_count;
    bool was_blocked; /* a cause that was given up was a block: see summary_cause_is_block */
    char name[];      /* empty for the records that have no host */
};

struct summary_escalation {
    int64_t time_ms;
    struct buffer packed;
};

/* Read it freely, and change it only through the functions below. */
struct summary {
    struct summary_host **hosts;
    size_t host_count, host_capacity;
    uint64_t counts[EVENT_KINDS];
    uint64_t unshown; /* events whose host was given up: the recent and the frequent are kept */
    int64_t now_ms;   /* where the timeline ends */
    int64_t slot_ms;
    uint64_t slots[SUMMARY_SLOTS][EVENT_KINDS];
    struct summary_escalation escalations[SUMMARY_ESCALATIONS_MAX]; /* the latest, oldest first */
    size_t escalation_count;
    struct summary_files files; /* these are in no count, and not on the timeline */
    bool failed;                /* memory ran out */

    struct summary_host **chains;
    size_t chain_count, bytes;
    uint64_t seed;
};

struct summary *summary_new(void);

/* True if the record is the first refusal of its host. */
bool summary_add(struct summary *summary, const struct record *record);

/* Puts the host seen last at the front, and orders each one's causes. */
void summary_sort(struct summary *summary);

/* Checks every cause against the rules now in force, and sorts the summary. */
void summary_judge(struct summary *summary, const struct rules *rules);

/* The same again, for the causes of one command, which has rules of its own. */
void summary_judge_command(struct summary *summary, const struct rules *rules, const char *command);

/* The latest record of a cause, with the cause's count. */
void summary_record(const struct summary_cause *cause, struct record *record);

/* Whether the cause is a refusal by a deny rule, the address check or a person. */
bool summary_cause_is_block(const struct summary_cause *cause);

void summary_free(struct summary *summary);
void summary_release(struct summary **summary);
