/* Records grouped by run, for the latest runs, in memory that does not grow with their number. */
#pragma once

#include "logs/record.h"
#include "logs/report/display.h"

enum {
    RUNS_MAX = 200,      /* the one heard from longest ago makes room */
    RUN_ITEMS_MAX = 100, /* hosts of one run, and as many files; further ones are only counted */
};

#define AUTO_RUN_LIST __attribute__((cleanup(run_list_free)))

struct run_traffic {
    uint64_t counts[EVENT_KINDS];
    uint64_t sent, received; /* bytes */
};

/* A host, or a file that the policy kept from the command. */
struct run_item {
    char *name;
    char access[16];                /* of a file */
    char program[RECORD_NAME_SIZE]; /* the first that asked for it */
    struct run_traffic traffic;
};

struct run_items {
    struct run_item *at; /* in the order first seen */
    size_t count, capacity;
    bool has_more;
};

struct run_summary {
    char id[RUN_ID_SIZE];
    char command[RECORD_NAME_SIZE]; /* empty for `postern proxy` */
    char *workspace;
    int64_t first_ms, last_ms;
    struct run_traffic traffic;
    struct run_items hosts, files;
};

/* Zero is empty. */
struct run_list {
    struct run_summary *at; /* the one heard from last is last */
    size_t count, capacity;
    bool has_more;
    bool failed; /* memory ran out */
};

void run_list_add(struct run_list *list, const struct record *record);
void run_list_free(struct run_list *list);

/* Appends "0 B", "512 B", "1.5 MiB" and so on. */
void run_add_bytes(uint64_t bytes, struct buffer *out);

/* Append a table with a row for each run, or one line of JSON for each. */
void run_list_add_table(const struct run_list *list, const struct display *display,
                        struct buffer *out);
void run_list_add_json(const struct run_list *list, struct buffer *out);
