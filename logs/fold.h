/* Keeps a flood out of the log: repeats become counts, and each client has an hourly budget. */
#pragma once

#include "logs/format/timestamp.h"
#include "logs/record.h"

enum {
    FOLD_TICK_MS = 1000,
    FOLD_WINDOW_MS = 60 * 1000, /* the longest that a count is held, or a quiet event remembered */
    FOLD_BUDGET = 10000, /* records an hour: of allowed ones, of opened ones, and of others */
    FOLD_BUDGET_MS = 60 * 60 * 1000,
};

struct fold;

struct fold *fold_new(void (*emit)(void *context, const struct record *record), void *context);

/* Emits the record at once and is true, or counts it for later and is false. */
bool fold_add(struct fold *fold, const struct record *record);

/* Emits the counts that are due. Call it, with the time, every FOLD_TICK_MS, while it is true. */
bool fold_tick(struct fold *fold, int64_t now_ms);

/* Emits every count. */
void fold_flush(struct fold *fold);

void fold_free(struct fold *fold);
