#include "logs/fold.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "logs/format/hash.h"
#include "policy/base/list.h"

/* A cache of fixed size: however names are chosen, a record is compared with WAYS others. */
enum {
    SETS = 256,
    WAYS = 4
};

/* Events that have been counted and not yet emitted. */
struct tally {
    uint64_t count, bytes_sent, bytes_received, duration_ms;
    int64_t first_ms, last_ms;
};

struct repeat {
    struct buffer packed;
    struct tally tally;
    int64_t seen_ms;
    int64_t hold_ms; /* doubles as repeats go on: a few show soon, and a flood costs little */
};

/* Allowed connections have budgets of their own, so that a busy client's refusals still show. */
struct budget {
    char client[RECORD_NAME_SIZE];
    int64_t hour_ms;
    uint32_t spent[EVENT_KINDS]; /* see `spent_on` */
    struct tally excess[EVENT_KINDS][REASON_KINDS];
};

struct fold {
    void (*emit)(void *context, const struct record *record);
    void *context;
    struct buffer key;
    struct repeat *sets[SETS]; /* each is made on first use, and most runs use few */
    struct budget *budgets;    /* one for each client, and clients are named in the policy */
    size_t budget_count, budget_capacity;
};

struct fold *fold_new(void (*emit)(void *context, const struct record *record), void *context)
{
    struct fold *fold = calloc(1, sizeof(*fold));

    if (fold != NULL) {
        fold->emit = emit;
        fold->context = context;
    }
    return fold;
}

/* A clock that was set back counts as time passed, so that nothing is held for ever. */
static bool has_passed(int64_t since_ms, int64_t span_ms, int64_t now_ms)
{
    return now_ms - since_ms >= span_ms || since_ms - now_ms >= FOLD_WINDOW_MS;
}

static void tally_add(struct tally *tally, const struct record *record)
{
    if (tally->count == 0)
        tally->first_ms = record->time_ms;
    tally->last_ms = record->time_ms;
    record_sum(&tally->count, record_count(record));
    record_sum(&tally->bytes_sent, record->bytes_sent);
    record_sum(&tally->bytes_received, record->bytes_received);
    record_sum(&tally->duration_ms, record->duration_ms);
}

static void tally_move(struct tally *tally, struct record *record)
{
    record->time_ms = tally->last_ms;
    record->count = tally->count;
    record->bytes_sent = tally->bytes_sent;
    record->bytes_received = tally->bytes_received;
    record->duration_ms = tally->duration_ms;
    *tally = (struct tally){0};
}

static struct budget *find_budget(struct fold *fold, const struct record *record)
{
    for (size_t i = 0; i < fold->budget_count; i++)
        if (strcmp(fold->budgets[i].client, record->client) == 0)
            return &fold->budgets[i];

    struct budget *grown =
        list_grow(fold->budgets, fold->budget_count, &fold->budget_capacity, sizeof(*grown));
    if (grown == NULL)
        return NULL;
    fold->budgets = grown;

    struct budget *budget = &grown[fold->budget_count++];
    *budget = (struct budget){.hour_ms = record->time_ms};
    memcpy(budget->client, record->client, sizeof(budget->client));
    return budget;
}

static uint32_t *spent_on(struct budget *budget, const struct record *record)
{
    if (llabs(record->time_ms - budget->hour_ms) >= FOLD_BUDGET_MS) {
        budget->hour_ms = record->time_ms;
        memset(budget->spent, 0, sizeof(budget->spent));
    }
    return &budget->spent[record_was_allowed(record) ? record->event : EVENT_REFUSED];
}

/* Emits a record if its client's budget allows, and otherwise only counts it. */
static bool spend(struct fold *fold, const struct record *record)
{
    struct budget *budget = find_budget(fold, record);

    if (budget != NULL) {
        uint32_t *spent = spent_on(budget, record);
        if (*spent >= FOLD_BUDGET) {
            tally_add(&budget->excess[record->event][record->reason], record);
            return false;
        }
        ++*spent;
    }
    fold->emit(fold->context, record);
    return true;
}

static void emit_repeats(struct fold *fold, struct repeat *repeat)
{
    struct record record;

    if (repeat->tally.count == 0)
        return;
    record_unpack(&record, buffer_slice(&repeat->packed));
    tally_move(&repeat->tally, &record);
    repeat->hold_ms = repeat->hold_ms < FOLD_WINDOW_MS / 2 ? repeat->hold_ms * 2 : FOLD_WINDOW_MS;
    (void)spend(fold, &record);
}

/* The entry that holds the current key, or else the one of its set to give up. */
static struct repeat *find_repeat(struct fold *fold, bool *found)
{
    const struct slice key = buffer_slice(&fold->key);
    struct repeat **set = &fold->sets[hash_bytes(key, 0) % SETS];

    if (*set == NULL)
        *set = calloc(WAYS, sizeof(**set));
    if (*set == NULL || fold->key.failed)
        return NULL;

    struct repeat *oldest = *set;
    for (struct repeat *each = *set; each < *set + WAYS; each++) {
        *found = each->packed.length == key.length &&
                 memcmp(buffer_text(&each->packed), key.at, key.length) == 0;
        if (*found)
            return each;
        if (each->seen_ms < oldest->seen_ms)
            oldest = each;
    }
    return oldest;
}

/*
 * A repeat of `opened` cannot become a count, as it counts for nothing. It is written while half of
 * the budget is left. The other half is kept for hosts that have no such record yet.
 */
static bool repeat_opened(struct fold *fold, const struct record *record)
{
    struct budget *budget = find_budget(fold, record);

    return budget != NULL && *spent_on(budget, record) < FOLD_BUDGET / 2 && spend(fold, record);
}

bool fold_add(struct fold *fold, const struct record *record)
{
    bool found = false;

    if (fold->key.failed)
        buffer_free(&fold->key);
    buffer_truncate(&fold->key, 0);
    record_pack(record, &fold->key);

    struct repeat *repeat = find_repeat(fold, &found);
    if (repeat == NULL)
        return spend(fold, record);
    if (found && !has_passed(repeat->seen_ms, FOLD_WINDOW_MS, record->time_ms)) {
        if (record->event == EVENT_OPENED)
            return repeat_opened(fold, record);
        repeat->seen_ms = record->time_ms;
        tally_add(&repeat->tally, record);
        return false;
    }

    emit_repeats(fold, repeat);
    const struct buffer spare = repeat->packed;
    *repeat = (struct repeat){
        .packed = fold->key, .seen_ms = record->time_ms, .hold_ms = FOLD_TICK_MS / 2};
    fold->key = spare;
    return spend(fold, record);
}

static void emit_excess(struct fold *fold, struct budget *budget, size_t event, size_t reason)
{
    struct record record;

    record_begin(&record, (enum record_event)event, VIA_NONE, NULL);
    record.reason = (enum reason)reason;
    memcpy(record.client, budget->client, sizeof(record.client));
    (void)snprintf(record.detail, sizeof(record.detail),
                   "over the budget of %d records an hour, so only counted", FOLD_BUDGET);
    tally_move(&budget->excess[event][reason], &record);
    fold->emit(fold->context, &record);
}

/* With no `now_ms`, every count is due. True if some count is still held. */
static bool emit_due(struct fold *fold, const int64_t *now_ms)
{
    bool held = false;

    for (size_t i = 0; i < (size_t)SETS * WAYS; i++) {
        if (fold->sets[i / WAYS] == NULL)
            continue;
        struct repeat *repeat = &fold->sets[i / WAYS][i % WAYS];
        if (now_ms == NULL || has_passed(repeat->tally.first_ms, repeat->hold_ms, *now_ms))
            emit_repeats(fold, repeat);
        held |= repeat->tally.count > 0;
    }
    for (size_t client = 0; client < fold->budget_count; client++) {
        for (size_t i = 0; i < (size_t)EVENT_KINDS * REASON_KINDS; i++) {
            struct budget *budget = &fold->budgets[client];
            const struct tally *tally = &budget->excess[i / REASON_KINDS][i % REASON_KINDS];
            if (tally->count > 0 &&
                (now_ms == NULL || has_passed(tally->first_ms, FOLD_WINDOW_MS, *now_ms)))
                emit_excess(fold, budget, i / REASON_KINDS, i % REASON_KINDS);
            held |= tally->count > 0;
        }
    }
    return held;
}

bool fold_tick(struct fold *fold, int64_t now_ms)
{
    return emit_due(fold, &now_ms);
}

void fold_flush(struct fold *fold)
{
    (void)emit_due(fold, NULL);
}

void fold_free(struct fold *fold)
{
    if (fold == NULL)
        return;
    for (size_t set = 0; set < SETS; set++) {
        for (size_t way = 0; way < WAYS && fold->sets[set] != NULL; way++)
            buffer_free(&fold->sets[set][way].packed);
        free(fold->sets[set]);
    }
    buffer_free(&fold->key);
    free(fold->budgets);
    free(fold);
}
