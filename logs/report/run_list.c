#include "logs/report/run_list.h"

#include <stdlib.h>
#include <string.h>

#include "policy/base/list.h"

static void items_free(struct run_items *items)
{
    for (size_t i = 0; i < items->count; i++)
        free(items->at[i].name);
    free(items->at);
}

static void run_free(struct run_summary *run)
{
    items_free(&run->hosts);
    items_free(&run->files);
    free(run->workspace);
}

/* Takes a run out of the list, which then has room for one. */
static struct run_summary take_run(struct run_list *list, size_t index)
{
    const struct run_summary run = list->at[index];

    list->count--;
    memmove(&list->at[index], &list->at[index + 1], (list->count - index) * sizeof(run));
    return run;
}

static bool make_room(struct run_list *list)
{
    if (list->count == RUNS_MAX) {
        struct run_summary oldest = take_run(list, 0);
        run_free(&oldest);
        list->has_more = true;
    }

    struct run_summary *grown = list_grow(list->at, list->count, &list->capacity, sizeof(*grown));
    list->at = grown != NULL ? grown : list->at;
    return grown != NULL;
}

/* Moves the record's run to the end of the list, or starts it there. */
static struct run_summary *find_run(struct run_list *list, const struct record *record)
{
    struct run_summary run = {.first_ms = record->time_ms};
    size_t after = list->count;

    while (after > 0 && strcmp(list->at[after - 1].id, record->run) != 0)
        after--;
    if (after > 0) {
        run = take_run(list, after - 1);
    } else {
        if (!make_room(list) || (run.workspace = strdup(record->workspace)) == NULL)
            return NULL;
        (void)slice_copy(slice_of(record->run), run.id, sizeof(run.id));
        (void)slice_copy(slice_of(record->command), run.command, sizeof(run.command));
    }
    list->at[list->count] = run;
    return &list->at[list->count++];
}

static void add_traffic(struct run_traffic *traffic, const struct record *record)
{
    record_sum(&traffic->counts[record->event], record_count(record));
    record_sum(&traffic->sent, record->bytes_sent);
    record_sum(&traffic->received, record->bytes_received);
}

/* False when out of memory. */
static bool add_item(struct run_items *items, const char *name, const struct record *record)
{
    size_t i = 0;

    while (i < items->count && (strcmp(items->at[i].name, name) != 0 ||
                                strcmp(items->at[i].access, record->access) != 0))
        i++;
    if (i == RUN_ITEMS_MAX) {
        items->has_more = true;
        return true;
    }
    if (i == items->count) {
        struct run_item *grown = list_grow(items->at, i, &items->capacity, sizeof(*grown));
        if (grown == NULL)
            return false;
        items->at = grown;
        grown[items->count++] = (struct run_item){.name = strdup(name)};
        (void)slice_copy(slice_of(record->access), grown[i].access, sizeof(grown[i].access));
    }

    struct run_item *item = &items->at[i];
    if (item->program[0] == '\0')
        (void)slice_copy(slice_of(record->program), item->program, sizeof(item->program));
    add_traffic(&item->traffic, record);
    return item->name != NULL;
}

void run_list_add(struct run_list *list, const struct record *record)
{
    if (list->failed || record->run[0] == '\0')
        return;

    struct run_summary *run = find_run(list, record);
    if (run == NULL) {
        list->failed = true;
        return;
    }

    /* A connection is logged as it ends. A folded record's duration is a sum, and no guide. */
    const bool has_start = record_count(record) == 1 && record->time_ms > 0 &&
                           record->duration_ms < (uint64_t)record->time_ms;
    const int64_t start_ms = record->time_ms - (has_start ? (int64_t)record->duration_ms : 0);
    run->first_ms = start_ms < run->first_ms ? start_ms : run->first_ms;
    run->last_ms = record->time_ms > run->last_ms ? record->time_ms : run->last_ms;
    add_traffic(&run->traffic, record);
    if (record->event == EVENT_FILE)
        list->failed = !add_item(&run->files, record->path, record);
    else if (record->host[0] != '\0')
        list->failed = !add_item(&run->hosts, record->host, record);
}

void run_list_free(struct run_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        run_free(&list->at[i]);
    free(list->at);
}
