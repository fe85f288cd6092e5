/*
 * Stores host rules, and finds those that cover a host. A search hashes each suffix of a name, or
 * each prefix length in use for an address, so its cost does not grow with the rules.
 */
#pragma once

#include "policy/net/rules.h"

enum role {
    ROLE_ALLOW,
    ROLE_DENY,
    ROLE_MUTE,
    ROLE_BYPASS,
    ROLE_INSPECT,
    ROLE_SECRET, /* stored twice: under the name of its secret, and with no scope */
    ROLE_REQUEST_ALLOW,
    ROLE_REQUEST_DENY,
    ROLE_LOCK, /* where the system file says that no host may be added */
    ROLE_ONLY, /* no line in a file would add a host: an option has to */
    ROLE_KINDS,
};

/* Whose rule it is. One author's request rules cannot widen another's. */
enum author {
    AUTHOR_SYSTEM,
    AUTHOR_USER,
    AUTHOR_WORKSPACE,
    AUTHOR_KINDS,
};

/* What is to be stored beside a pattern. The strings are copied. */
struct rule_draft {
    enum role role;
    enum author author;
    bool opens_private;
    const char *scope; /* the name of a client or a secret, or NULL */
    struct slice text;
    const char *file;
    uint32_t line;
};

/* Holds no pointer, so that it can be sent as it is. Strings are offsets into the pool. */
struct rule {
    uint32_t key; /* a name, or a struct address_range */
    uint32_t scope, text, file, line;
    uint32_t next; /* 1 + the index of the next rule in its bucket, or 0 */
    struct port_range ports;
    uint8_t key_length;
    uint8_t kind, role, author, opens_private;
    uint8_t unused[3];
};

struct rules {
    struct rule *at; /* in the order written */
    size_t count, capacity;
    struct buffer pool; /* begins with an empty string */
    enum outcome unlisted;

    /* Made by table_seal. */
    uint32_t *buckets;
    size_t bucket_mask;
    bool has_role[ROLE_KINDS];
    uint8_t prefixes[ADDRESS_BITS + 1]; /* the lengths in use */
    size_t prefix_count;
};

struct search {
    enum role role;
    const char *scope; /* NULL for the rules that have none */
    void (*visit)(void *context, const struct rule *rule);
    void *context;
};

struct rules *table_new(void);

/* Both are false when out of memory. Only a sealed table may be searched. */
bool table_add(struct rules *rules, const struct pattern *pattern, const struct rule_draft *draft);
bool table_seal(struct rules *rules);

/* Visits the rules that cover the host on any port, in no particular order. */
void table_search(const struct rules *rules, const struct search *search,
                  const struct target *target);

/* localhost, 127.0.0.1 and ::1 count as one host. */
bool table_is_localhost(const struct target *target);

/* Port 0 stands for "some port" to an allow rule, and for "every port" to a deny rule. */
bool table_covers_port(const struct rule *rule, uint16_t port);

const char *table_text(const struct rules *rules, uint32_t offset);
struct address_range table_range(const struct rules *rules, const struct rule *rule);

/* A verdict that names `rule`, which may be NULL. */
struct verdict table_verdict(const struct rules *rules, const struct rule *rule,
                             enum outcome outcome, enum reason reason);

/* Keeps in `*first` whichever of it and `rule` was written first. */
void table_keep_first(const struct rule **first, const struct rule *rule);
