#include "logs/report/row.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "logs/format/timestamp.h"
#include "logs/hint.h"
#include "logs/report/suggest.h"

enum {
    ITEMS_SHOWN = 3 /* ports, commands, reasons or fixes of one host */
};

void row_add_age(int64_t age_ms, struct buffer *out)
{
    static const struct {
        int64_t from_ms, unit_ms;
        char letter;
    } units[] = {
        {2LL * DAY_MS, DAY_MS, 'd'},
        {HOUR_MS, HOUR_MS, 'h'},
        {MINUTE_MS, MINUTE_MS, 'm'},
        {SECOND_MS, SECOND_MS, 's'},
    };

    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (age_ms >= units[i].from_ms) {
            buffer_printf(out, "%" PRId64 "%c ago", age_ms / units[i].unit_ms, units[i].letter);
            return;
        }
    }
    buffer_add_text(out, "now");
}

void row_add_time(int64_t time_ms, struct buffer *out)
{
    const time_t seconds = (time_t)(time_ms / SECOND_MS);
    struct tm local;
    char text[32];

    if (localtime_r(&seconds, &local) != NULL &&
        strftime(text, sizeof(text), "%Y-%m-%d %H:%M:%S", &local) > 0)
        buffer_add_text(out, text);
    else
        timestamp_format(time_ms, out);
}

uint64_t row_trend(const struct summary_host *host, uint64_t *columns, size_t count)
{
    uint64_t most = 0;

    memset(columns, 0, count * sizeof(*columns));
    for (size_t slot = 0; slot < SUMMARY_SLOTS; slot++) {
        uint64_t *column = &columns[count - 1 - slot * count / SUMMARY_SLOTS];
        *column += host->slots[slot];
        most = *column > most ? *column : most;
    }
    return most;
}

static void add_once(struct list *items, const char *text)
{
    AUTO_BUFFER struct buffer visible = {0};

    buffer_add_visible(&visible, slice_of(text));
    items->failed |= visible.failed;
    if (visible.length > 0 && !list_has(items, visible.at))
        list_add(items, buffer_slice(&visible));
}

static void join(const struct list *items, struct buffer *cell)
{
    cell->failed |= items->failed;
    for (size_t i = 0; i < items->count && i < ITEMS_SHOWN; i++)
        buffer_printf(cell, "%s%s", i > 0 ? "," : "", items->at[i]);
    if (items->count > ITEMS_SHOWN)
        buffer_printf(cell, ",+%zu", items->count - ITEMS_SHOWN);
    if (items->count == 0)
        buffer_add_byte(cell, '-');
}

static int by_number(const void *one, const void *other)
{
    return strverscmp(*(char *const *)one, *(char *const *)other);
}

static enum tone tone_of(const struct summary_cause *cause)
{
    if (cause->event == EVENT_ALLOWED || cause->recheck == RECHECK_ALLOWED)
        return TONE_ALLOWED;
    if (cause->reason == REASON_DENIED || cause->was_declined ||
        cause->recheck != RECHECK_UNCHANGED)
        return TONE_DENIED;
    return cause->event == EVENT_REFUSED ? TONE_REFUSED : TONE_WARNING;
}

/* The fix follows from the rules now in force, which may differ from the hint that was logged. */
static void add_fix(struct row *row, const struct summary_cause *cause, const struct record *record)
{
    AUTO_BUFFER struct buffer fix = {0};
    struct target target;

    if (cause->recheck == RECHECK_ALLOWED || cause->event == EVENT_ALLOWED) {
        if (cause->recheck == RECHECK_ALLOWED && row->tone == TONE_ALLOWED)
            buffer_add_text(&fix, "now allowed");
    } else if (cause->recheck == RECHECK_DENIED) {
        buffer_add_text(&fix, "now denied");
    } else if (cause->recheck == RECHECK_MUTED) {
        buffer_add_text(&fix, "muted");
    } else if (row->was_declined && record->hint[0] != '\0' && !cause->needs_rule) {
        buffer_add_text(&fix, "you said no");
    } else if (cause->needs_rule && cause->preset == NULL && !hint_needs_option(record) &&
               record_target(record, &target)) {
        buffer_add_text(&fix, "allow = ");
        hint_rule(&target, &fix);
    } else {
        hint_brief(record, &fix);
    }
    if (fix.length > 0 && record->client[0] != '\0')
        buffer_printf(&fix, " (client %s)", record->client);
    row->fixes.failed |= fix.failed;
    if (row->fixes.count < ITEMS_SHOWN)
        add_once(&row->fixes, buffer_text(&fix));
}

void row_add_who(const struct record *record, struct buffer *out)
{
    if (record->program[0] != '\0' && strcmp(record->program, record->command) != 0)
        buffer_printf(out, "%s under ", record->program);
    buffer_add_text(out, record->client[0] != '\0' ? record->client : record->command);
}

static void add_causes(struct row *row, const struct summary_host *host)
{
    AUTO_LIST struct list ports = {0};
    AUTO_LIST struct list commands = {0};
    AUTO_LIST struct list reasons = {0};
    struct record record;

    for (size_t i = 0; i < host->cause_count; i++) {
        AUTO_BUFFER struct buffer port = {0};
        AUTO_BUFFER struct buffer who = {0};
        summary_record(&host->causes[i], &record);
        if (record.port != 0)
            buffer_printf(&port, "%u", record.port);
        add_once(&ports, buffer_text(&port));
        row_add_who(&record, &who);
        add_once(&commands, buffer_text(&who));
        add_once(&reasons, record.event == EVENT_REFUSED ? record_reason_name(record.reason)
                                                         : record_event_name(record.event));
        add_fix(row, &host->causes[i], &record);
    }
    if (ports.count > 1)
        qsort(ports.at, ports.count, sizeof(*ports.at), by_number);
    join(&ports, &row->cells[COLUMN_PORTS]);
    join(&commands, &row->cells[COLUMN_COMMAND]);
    join(&reasons, &row->cells[COLUMN_REASON]);
}

bool row_fill(struct row *row, const struct summary *summary, const struct summary_host *host)
{
    bool failed = false;

    *row = (struct row){.tone = host->cause_count > 0 ? tone_of(host->causes) : TONE_REFUSED};
    row->looks_encoded = row->tone != TONE_ALLOWED && suggest_looks_encoded(host->name);
    buffer_add_visible(&row->cells[COLUMN_HOST],
                       slice_of(host->name[0] != '\0' ? host->name : "(no host)"));
    buffer_printf(&row->cells[COLUMN_COUNT], "%" PRIu64, host->count);
    row_add_age(summary->now_ms - host->last_ms, &row->cells[COLUMN_LAST]);
    if (row->looks_encoded)
        list_add(&row->fixes, slice_of("careful: this name looks like encoded data"));
    for (size_t i = 0; i < host->cause_count; i++)
        row->was_declined |= host->causes[i].was_declined;
    add_causes(row, host);

    for (size_t i = 0; i < COLUMN_KINDS; i++)
        failed |= row->cells[i].failed;
    return !failed && !row->fixes.failed;
}

void row_free(struct row *row)
{
    for (size_t i = 0; i < COLUMN_KINDS; i++)
        buffer_free(&row->cells[i]);
    list_free(&row->fixes);
}
