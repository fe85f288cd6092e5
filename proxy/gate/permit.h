/* What was allowed, kept small: it is judged again after a reload, and recorded at its end. */
#pragma once

#include "proxy/server.h"

struct permit {
    int64_t started_ms;
    struct address address; /* the target's own, or the one that was dialled */
    enum via via;
    uint16_t port;
    bool is_address, has_address;
    bool granted; /* by a person's answer, and not by a rule */
    char host[];
};

/* The caller frees it. NULL when out of memory. */
struct permit *permit_new(const struct target *target, enum via via, bool granted);

void permit_target(const struct permit *permit, struct target *target);

/* False, having recorded the refusal, if the rules now in force would not give it. */
bool permit_holds(const struct permit *permit, struct server *server, const char *client);

struct usage {
    uint64_t sent, received;
    struct slice method, detail;
};

/* Records an allowed connection or request that has ended. */
void permit_record(const struct permit *permit, struct server *server, const char *client,
                   struct usage usage);

/* Adds who asked, and with which method, to any record. Either may be missing. */
void permit_sign(struct record *record, const char *client, struct slice method);
