#include "logs/report/summary.h"

#include <stdlib.h>
#include <string.h>

#include "logs/format/hash.h"
#include "logs/format/timestamp.h"
#include "policy/base/list.h"

enum {
    FIRST_CHAINS = 64
};

struct summary *summary_new(void)
{
    struct summary *summary = calloc(1, sizeof(*summary));

    if (summary != NULL) {
        summary->now_ms = timestamp_now();
        /*
         * The command chooses the host names. A seed that it cannot know keeps it from making them
         * collide.
         */
        summary->seed = (uint64_t)summary->now_ms * (uintptr_t)summary;
    }
    return summary;
}

static size_t host_bytes(const struct summary_host *host)
{
    size_t bytes = sizeof(*host) + strlen(host->name);

    for (size_t i = 0; i < host->cause_count; i++)
        bytes += sizeof(host->causes[i]) + host->causes[i].latest.capacity;
    return bytes;
}

static void host_free(struct summary_host *host)
{
    for (size_t i = 0; i < host->cause_count; i++)
        buffer_free(&host->causes[i].latest);
    free(host->causes);
    free(host);
}

static struct summary_host **chain_of(const struct summary *summary, const char *name)
{
    return &summary->chains[hash_bytes(slice_of(name), summary->seed) % summary->chain_count];
}

static void link_host(struct summary *summary, struct summary_host *host)
{
    struct summary_host **chain = chain_of(summary, host->name);

    host->next = *chain;
    *chain = host;
}

static void link_all(struct summary *summary)
{
    memset(summary->chains, 0, summary->chain_count * sizeof(struct summary_host *));
    for (size_t i = 0; i < summary->host_count; i++)
        link_host(summary, summary->hosts[i]);
}

static int by_recency(const void *one, const void *other)
{
    const struct summary_host *a = *(struct summary_host *const *)one;
    const struct summary_host *b = *(struct summary_host *const *)other;

    if (a->last_ms != b->last_ms)
        return a->last_ms > b->last_ms ? -1 : 1;
    return strcmp(a->name, b->name);
}

static int by_count(const void *one, const void *other)
{
    const struct summary_host *a = *(struct summary_host *const *)one;
    const struct summary_host *b = *(struct summary_host *const *)other;

    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return (a->first_ms > b->first_ms) - (a->first_ms < b->first_ms);
}

/*
 * Frees half of the hosts. It keeps the newest quarter and the most frequent quarter, where a tie
 * goes to the earlier.
 */
static void drop_half(struct summary *summary)
{
    const size_t quarter = summary->host_count / 4;

    qsort(summary->hosts, summary->host_count, sizeof(struct summary_host *), by_recency);
    qsort(summary->hosts + quarter, summary->host_count - quarter, sizeof(struct summary_host *),
          by_count);
    while (summary->host_count > 2 * quarter) {
        struct summary_host *host = summary->hosts[--summary->host_count];
        record_sum(&summary->unshown, host->count);
        summary->bytes -= host_bytes(host);
        host_free(host);
    }
    link_all(summary);
}

static bool make_room(struct summary *summary)
{
    if (summary->host_count == SUMMARY_HOSTS_MAX)
        drop_half(summary);
    if (summary->host_count == summary->chain_count) {
        const size_t count = summary->chain_count > 0 ? summary->chain_count * 2 : FIRST_CHAINS;
        struct summary_host **chains = calloc(count, sizeof(struct summary_host *));
        if (chains == NULL)
            return false;
        free(summary->chains);
        summary->chains = chains;
        summary->chain_count = count;
        link_all(summary);
    }
    struct summary_host **grown = list_grow(summary->hosts, summary->host_count,
                                            &summary->host_capacity, sizeof(struct summary_host *));
    if (grown != NULL)
        summary->hosts = grown;
    return grown != NULL;
}

static struct summary_host *find_host(struct summary *summary, const struct record *record)
{
    const size_t size = strlen(record->host) + 1;
    struct summary_host *host = summary->chain_count > 0 ? *chain_of(summary, record->host) : NULL;

    for (; host != NULL; host = host->next)
        if (strcmp(host->name, record->host) == 0)
            return host;
    if (!make_room(summary))
        return NULL;
    host = calloc(1, sizeof(*host) + size);
    if (host == NULL)
        return NULL;
    memcpy(host->name, record->host, size);
    host->first_ms = record->time_ms;
    summary->hosts[summary->host_count++] = host;
    summary->bytes += host_bytes(host);
    link_host(summary, host);
    return host;
}

bool summary_cause_is_block(const struct summary_cause *cause)
{
    return cause->event == EVENT_REFUSED &&
           (cause->reason == REASON_DENIED || cause->reason == REASON_ADDRESS ||
            cause->was_declined);
}

static struct summary_cause *find_cause(struct summary *summary, struct summary_host *host,
                                        const struct record *record)
{
    const uint64_t command =
        hash_bytes(slice_of(record->command), hash_bytes(slice_of(record->program), summary->seed));
    struct summary_cause fresh = {.event = record->event,
                                  .reason = record->reason,
                                  .port = record->port,
                                  .client = hash_bytes(slice_of(record->client), command)};
    struct summary_cause *oldest = host->causes;

    for (size_t i = 0; i < host->cause_count; i++) {
        struct summary_cause *cause = &host->causes[i];
        if (cause->event == fresh.event && cause->reason == fresh.reason &&
            cause->port == fresh.port && cause->client == fresh.client)
            return cause;
        if (cause->last_ms < oldest->last_ms)
            oldest = cause;
    }
    if (host->cause_count == SUMMARY_CAUSES_MAX) {
        host->was_blocked |= summary_cause_is_block(oldest);
        fresh.latest = oldest->latest;
        *oldest = fresh;
        return oldest;
    }

    struct summary_cause *grown = reallocarray(host->causes, host->cause_count + 1, sizeof(fresh));
    if (grown == NULL)
        return NULL;
    summary->bytes += sizeof(fresh);
    host->causes = grown;
    grown[host->cause_count] = fresh;
    return &grown[host->cause_count++];
}

static void add_to_slot(uint32_t *slot, uint64_t more)
{
    *slot = more > UINT32_MAX - *slot ? UINT32_MAX : *slot + (uint32_t)more;
}

static void double_slots(struct summary *summary)
{
    summary->slot_ms *= 2;
    for (size_t slot = 1; slot < SUMMARY_SLOTS; slot++) {
        for (size_t event = 0; event < EVENT_KINDS; event++) {
            record_sum(&summary->slots[slot / 2][event], summary->slots[slot][event]);
            summary->slots[slot][event] = 0;
        }
        for (size_t i = 0; i < summary->host_count; i++) {
            add_to_slot(&summary->hosts[i]->slots[slot / 2], summary->hosts[i]->slots[slot]);
            summary->hosts[i]->slots[slot] = 0;
        }
    }
}

/* A log starts with its oldest record, so the first sets a scale that seldom has to change. */
static size_t find_slot(struct summary *summary, int64_t time_ms)
{
    const int64_t age_ms = time_ms < summary->now_ms ? summary->now_ms - time_ms : 0;

    if (summary->slot_ms == 0)
        summary->slot_ms = (age_ms + MINUTE_MS) / SUMMARY_SLOTS + 1;
    while (age_ms >= summary->slot_ms * SUMMARY_SLOTS)
        double_slots(summary);
    return (size_t)(age_ms / summary->slot_ms);
}

static void add_escalation(struct summary *summary, const struct record *record)
{
    struct summary_escalation *all = summary->escalations;

    if (summary->escalation_count == SUMMARY_ESCALATIONS_MAX) {
        buffer_free(&all[0].packed);
        memmove(all, all + 1, --summary->escalation_count * sizeof(*all));
    }
    struct summary_escalation *added = &all[summary->escalation_count++];
    *added = (struct summary_escalation){.time_ms = record->time_ms};
    record_pack(record, &added->packed);
    summary->failed |= added->packed.failed;
}

static void add_to_cause(struct summary *summary, struct summary_cause *cause,
                         const struct record *record, uint64_t count)
{
    const size_t capacity = cause->latest.capacity;

    record_sum(&cause->count, count);
    cause->was_declined |= record_was_declined(record);
    if (record->time_ms < cause->last_ms)
        return;
    cause->last_ms = record->time_ms;
    buffer_truncate(&cause->latest, 0);
    record_pack(record, &cause->latest);
    summary->bytes += cause->latest.capacity - capacity;
    summary->failed |= cause->latest.failed;
}

static bool add_counted(struct summary *summary, const struct record *record, uint64_t count)
{
    if (record->event == EVENT_FILE) {
        summary->failed |= !summary_files_add(&summary->files, record);
        return false;
    }

    const size_t slot = find_slot(summary, record->time_ms);

    record_sum(&summary->counts[record->event], count);
    record_sum(&summary->slots[slot][record->event], count);
    if (record->event == EVENT_ESCALATION) {
        add_escalation(summary, record);
        return false;
    }
    if (summary->bytes > SUMMARY_BYTES_MAX)
        drop_half(summary);

    struct summary_host *host = find_host(summary, record);
    struct summary_cause *cause = host != NULL ? find_cause(summary, host, record) : NULL;
    if (cause == NULL) {
        summary->failed = true;
        return false;
    }
    const bool is_first = record->event == EVENT_REFUSED && host->counts[EVENT_REFUSED] == 0;
    add_to_cause(summary, cause, record, count);
    add_to_slot(&host->slots[slot], count);
    record_sum(&host->counts[record->event], count);
    record_sum(&host->count, count);
    host->first_ms = record->time_ms < host->first_ms ? record->time_ms : host->first_ms;
    host->last_ms = record->time_ms > host->last_ms ? record->time_ms : host->last_ms;
    return is_first;
}

/* A tunnel that has not ended, or whose end was never written, shows as an allowed host. */
bool summary_add(struct summary *summary, const struct record *record)
{
    if (record->event != EVENT_OPENED)
        return add_counted(summary, record, record_count(record));

    struct record allowed = *record;
    allowed.event = EVENT_ALLOWED;
    return add_counted(summary, &allowed, 0);
}

/*
 * The sort order: refusals that still need a rule, then those that are resolved, then allowed
 * connections.
 */
static int urgency(const struct summary_cause *cause)
{
    if (cause->event == EVENT_ALLOWED)
        return 0;
    if (cause->recheck == RECHECK_ALLOWED)
        return 1;
    return cause->event == EVENT_REFUSED ? 3 : 2;
}

static int by_urgency(const void *one, const void *other)
{
    const struct summary_cause *a = one;
    const struct summary_cause *b = other;

    if (urgency(a) != urgency(b))
        return urgency(b) - urgency(a);
    if (a->last_ms != b->last_ms)
        return a->last_ms > b->last_ms ? -1 : 1;
    return a->port - b->port;
}

void summary_sort(struct summary *summary)
{
    if (summary->host_count > 0)
        qsort(summary->hosts, summary->host_count, sizeof(struct summary_host *), by_recency);
    for (size_t i = 0; i < summary->host_count; i++) {
        struct summary_host *host = summary->hosts[i];
        if (host->cause_count > 0)
            qsort(host->causes, host->cause_count, sizeof(*host->causes), by_urgency);
    }
}

void summary_record(const struct summary_cause *cause, struct record *record)
{
    record_unpack(record, buffer_slice(&cause->latest));
    record->time_ms = cause->last_ms;
    record->count = cause->count;
}

void summary_free(struct summary *summary)
{
    if (summary == NULL)
        return;
    for (size_t i = 0; i < summary->host_count; i++)
        host_free(summary->hosts[i]);
    for (size_t i = 0; i < summary->escalation_count; i++)
        buffer_free(&summary->escalations[i].packed);
    summary_files_free(&summary->files);
    free(summary->hosts);
    free(summary->chains);
    free(summary);
}

void summary_release(struct summary **summary)
{
    summary_free(*summary);
    *summary = NULL;
}
