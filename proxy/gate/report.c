#include "proxy/gate/report.h"

#include <stdlib.h>
#include <string.h>

#include "logs/fold.h"
#include "logs/format/timestamp.h"
#include "policy/time/clock.h"
#include "policy/time/loop.h"

struct report {
    struct outbox *outbox;
    struct counters *counters;
    void (*export)(void *context, const struct record *record);
    void *context;
    struct fold *fold;
    struct event *tick, *patience;
    uint32_t sent, logged; /* serials, which wrap */
    TAILQ_HEAD(, report_wait) waits;
    uint64_t drops_told;
    struct fault last_notice;
    int64_t last_notice_ms;
};

static void emit(void *context, const struct record *record)
{
    struct report *report = context;
    const bool is_awaited = record->event != EVENT_ALLOWED && record->count <= 1;
    AUTO_BUFFER struct buffer line = {0};

    report->export(report->context, record);
    record_format(record, &line);
    if (line.failed ||
        !outbox_send(report->outbox, is_awaited ? CONTROL_FIRST_RECORD : CONTROL_RECORD,
                     report->sent + 1, buffer_slice(&line)))
        report->counters->records_dropped++;
    else if (is_awaited)
        report->sent++;
}

static void tell_of_drops(struct report *report)
{
    const uint64_t dropped = report->counters->records_dropped;
    struct fault notice;

    if (dropped == report->drops_told)
        return;
    fault_format(&notice, 0, "%llu records were lost while the log could not keep up",
                 (unsigned long long)(dropped - report->drops_told));
    if (outbox_send(report->outbox, CONTROL_NOTICE, 0, slice_of(notice.text)))
        report->drops_told = dropped;
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct report *report = context;

    (void)fd;
    (void)what;
    tell_of_drops(report);
    if (fold_tick(report->fold, timestamp_now()) ||
        report->drops_told != report->counters->records_dropped)
        (void)loop_timer(report->tick, FOLD_TICK_MS);
}

static void on_patience(evutil_socket_t fd, short what, void *context)
{
    struct report *report = context;

    (void)fd;
    (void)what;
    report_logged(report, report->sent);
}

struct report *report_new(struct event_base *base, struct outbox *outbox, struct counters *counters,
                          void (*export)(void *context, const struct record *record), void *context)
{
    struct report *report = calloc(1, sizeof(*report));

    if (report == NULL)
        return NULL;
    *report = (struct report){
        .outbox = outbox,
        .counters = counters,
        .export = export,
        .context = context,
        .fold = fold_new(emit, report),
        .tick = evtimer_new(base, on_tick, report),
        .patience = evtimer_new(base, on_patience, report),
    };
    TAILQ_INIT(&report->waits);
    if (report->fold == NULL || report->tick == NULL || report->patience == NULL) {
        fold_free(report->fold);
        loop_drop(&report->tick);
        loop_drop(&report->patience);
        free(report);
        return NULL;
    }
    return report;
}

void report_add(struct report *report, const struct record *record)
{
    struct counters *counters = report->counters;

    counters->allowed += record->event == EVENT_ALLOWED;
    counters->learned += record->event == EVENT_LEARNED;
    counters->failed += record->event == EVENT_FAILED;
    if (record->event == EVENT_REFUSED)
        counters->refused[record->reason]++;
    counters->bytes_sent += record->bytes_sent;
    counters->bytes_received += record->bytes_received;
    (void)fold_add(report->fold, record);
    if (!evtimer_pending(report->tick, NULL))
        (void)loop_timer(report->tick, FOLD_TICK_MS);
}

void report_notice(struct report *report, const char *text)
{
    const int64_t now = clock_now_ms();
    struct fault *last = &report->last_notice;

    if (strcmp(last->text, text) == 0 && now - report->last_notice_ms < REPORT_NOTICE_MS)
        return;
    (void)slice_copy(slice_of(text), last->text, sizeof(last->text));
    report->last_notice_ms = now;
    (void)outbox_send(report->outbox, CONTROL_NOTICE, 0, slice_of(last->text));
}

bool report_await(struct report *report, struct report_wait *wait)
{
    if (report->logged == report->sent ||
        (!evtimer_pending(report->patience, NULL) &&
         !loop_timer(report->patience, clock_limit("PROXY", REPORT_WAIT_MS))))
        return false;
    wait->report = report;
    wait->serial = report->sent;
    TAILQ_INSERT_TAIL(&report->waits, wait, link);
    return true;
}

void report_cancel(struct report_wait *wait)
{
    if (wait->report != NULL)
        TAILQ_REMOVE(&wait->report->waits, wait, link);
    wait->report = NULL;
}

void report_logged(struct report *report, uint32_t serial)
{
    struct report_wait *wait = NULL;

    if ((int32_t)(serial - report->logged) <= 0)
        return;
    report->logged = serial;
    while ((wait = TAILQ_FIRST(&report->waits)) != NULL && (int32_t)(wait->serial - serial) <= 0) {
        report_cancel(wait);
        wait->on_logged(wait->context);
    }
    if (wait == NULL)
        (void)event_del(report->patience);
    else
        (void)loop_timer(report->patience, clock_limit("PROXY", REPORT_WAIT_MS));
}

void report_flush(struct report *report)
{
    fold_flush(report->fold);
    tell_of_drops(report);
}
