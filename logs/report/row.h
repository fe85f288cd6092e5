/* One host of a judged summary in words, which the table and the HTML report both show. */
#pragma once

#include "logs/report/summary.h"
#include "policy/base/list.h"

#define AUTO_ROW __attribute__((cleanup(row_free)))

enum column {
    COLUMN_HOST,
    COLUMN_PORTS,
    COLUMN_COUNT,
    COLUMN_TREND, /* left empty, for each form to draw in its own way */
    COLUMN_LAST,
    COLUMN_COMMAND,
    COLUMN_REASON,
    COLUMN_KINDS,
};

enum tone {
    TONE_REFUSED,
    TONE_DENIED,  /* on purpose: there is nothing to do */
    TONE_WARNING, /* learned or failed */
    TONE_ALLOWED,
};

/* All of its text has been through buffer_add_visible. */
struct row {
    struct buffer cells[COLUMN_KINDS];
    struct list fixes; /* or what has become of the host since */
    enum tone tone;
    bool looks_encoded, was_declined;
};

/* False when out of memory. */
bool row_fill(struct row *row, const struct summary *summary, const struct summary_host *host);
void row_free(struct row *row);

/* Appends "now", "40s ago", "3h ago" and so on. */
void row_add_age(int64_t age_ms, struct buffer *out);

/* Appends a time in the user's zone, in the form that strftime gives for "%F %T". */
void row_add_time(int64_t time_ms, struct buffer *out);

/* Sums a host's timeline into `count` columns, the oldest first. Returns the largest. */
uint64_t row_trend(const struct summary_host *host, uint64_t *columns, size_t count);

/* Appends the client, or the command, as in "curl under claude". It may need to be made visible. */
void row_add_who(const struct record *record, struct buffer *out);
