/* What was allowed, kept small: it is judged again after a reload, and recorded at its end. */
#pragma once

#include "proxy/worker.h"

enum {
    PERMIT_OPENED_MS = 1000
};

/* Who asked. Either may be NULL. */
struct requester {
    const char *client;  /* the name of a [client] section */
    const char *program; /* what the program inside the sandbox calls itself; it decides nothing */
};

struct permit {
    int64_t started_ms;
    struct address address; /* the target's own, or the one that was dialled */
    enum via via;
    uint16_t port;
    bool is_address, has_address;
    bool granted; /* by a person's answer, and not by a rule */
    bool is_recorded_open;
    char host[];
};

/* The caller frees it. NULL when out of memory. */
struct permit *permit_new(const struct target *target, enum via via, bool granted);

void permit_target(const struct permit *permit, struct target *target);

/* False, having recorded the refusal, if the rules now in force would not give it. */
bool permit_holds(const struct permit *permit, struct worker *worker, struct requester who);

/*
 * What is still open after PERMIT_OPENED_MS gets a record then, since postern may be killed before
 * it ends. True if that is yet to come. Accepts NULL.
 */
bool permit_record_open(struct permit *permit, struct worker *worker, struct requester who,
                        struct slice method);

struct usage {
    uint64_t sent, received;
    struct slice method, detail;
};

/* Records an allowed connection or request that has ended. */
void permit_record(const struct permit *permit, struct worker *worker, struct requester who,
                   struct usage usage);

/* Adds who asked, and with which method, to any record. The method may be empty. */
void permit_sign(struct record *record, struct requester who, struct slice method);
