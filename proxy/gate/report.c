#include "proxy/gate/report.h"

#include <stdlib.h>
#include <string.h>

#include "logs/fold.h"
#include "logs/format/timestamp.h"
#include "policy/base/clock.h"
#include "policy/base/loop.h"
#include "policy/base/pack.h"
#include "proxy/threads/thread.h"

struct report {
    struct outbox *outbox;
    struct counters *counters;
    report_export *export;
    void *context;
    struct event *tick, *patience, *exporting;

    pthread_mutex_t lock; /* for the rest, and for the waits that are queued */
    struct fold *fold;
    struct buffer unexported; /* packed lines, which the first worker takes in its next round */
    uint32_t sent, logged;    /* serials, which wrap */
    TAILQ_HEAD(, report_wait) waits;
    uint64_t drops_told;
    struct fault last_notice;
    int64_t last_notice_ms;
};

static void emit(void *context, const struct record *record)
{
    struct report *report = context;
    const bool is_awaited = !record_was_allowed(record) && record->count <= 1;
    AUTO_BUFFER struct buffer line = {0};

    record_format(record, &line);
    if (report->export != NULL && !line.failed) {
        pack_add(&report->unexported, buffer_slice(&line));
        event_active(report->exporting, EV_TIMEOUT, 0);
    }
    if (line.failed ||
        !outbox_send(report->outbox, is_awaited ? CONTROL_FIRST_RECORD : CONTROL_RECORD,
                     report->sent + 1, buffer_slice(&line)))
        report->counters->records_dropped++;
    else if (is_awaited)
        report->sent++;
}

static struct buffer take_unexported(struct report *report)
{
    THREAD_LOCK(&report->lock);
    const struct buffer lines = report->unexported;

    report->unexported = (struct buffer){0};
    return lines;
}

/* Without the lock, since the exporter may give a notice. */
static void on_exporting(evutil_socket_t fd, short what, void *context)
{
    struct report *report = context;
    AUTO_BUFFER struct buffer lines = take_unexported(report);
    struct slice line;

    (void)fd;
    (void)what;
    for (struct slice rest = buffer_slice(&lines); pack_take(&rest, &line);)
        report->export(report->context, line);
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
    THREAD_LOCK(&report->lock);

    (void)fd;
    (void)what;
    tell_of_drops(report);
    if (fold_tick(report->fold, timestamp_now()) ||
        report->drops_told != report->counters->records_dropped)
        (void)loop_timer(report->tick, FOLD_TICK_MS);
}

static void release_waits(struct report *report, uint32_t serial)
{
    struct report_wait *wait = NULL;

    if ((int32_t)(serial - report->logged) <= 0)
        return;
    report->logged = serial;
    while ((wait = TAILQ_FIRST(&report->waits)) != NULL && (int32_t)(wait->serial - serial) <= 0) {
        TAILQ_REMOVE(&report->waits, wait, link);
        wait->is_queued = false;
        event_active(wait->logged, EV_TIMEOUT, 0);
    }
    if (wait == NULL)
        (void)event_del(report->patience);
    else
        (void)loop_timer(report->patience, clock_limit("PROXY", REPORT_WAIT_MS));
}

static void on_patience(evutil_socket_t fd, short what, void *context)
{
    struct report *report = context;
    THREAD_LOCK(&report->lock);

    (void)fd;
    (void)what;
    release_waits(report, report->sent);
}

struct report *report_new(struct event_base *base, struct outbox *outbox, struct counters *counters,
                          report_export *export, void *context)
{
    struct report *report = calloc(1, sizeof(*report));

    if (report == NULL)
        return NULL;
    *report = (struct report){
        .outbox = outbox,
        .counters = counters,
        .export = export,
        .context = context,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .exporting = evtimer_new(base, on_exporting, report),
        .fold = fold_new(emit, report),
        .tick = evtimer_new(base, on_tick, report),
        .patience = evtimer_new(base, on_patience, report),
    };
    TAILQ_INIT(&report->waits);
    if (report->fold == NULL || report->tick == NULL || report->patience == NULL ||
        report->exporting == NULL) {
        fold_free(report->fold);
        loop_drop(&report->tick);
        loop_drop(&report->exporting);
        loop_drop(&report->patience);
        free(report);
        return NULL;
    }
    return report;
}

void report_add(struct report *report, const struct record *record)
{
    struct counters *counters = report->counters;
    THREAD_LOCK(&report->lock);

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
    THREAD_LOCK(&report->lock);

    if (strcmp(last->text, text) == 0 && now - report->last_notice_ms < REPORT_NOTICE_MS)
        return;
    (void)slice_copy(slice_of(text), last->text, sizeof(last->text));
    report->last_notice_ms = now;
    (void)outbox_send(report->outbox, CONTROL_NOTICE, 0, slice_of(last->text));
}

static void on_logged(evutil_socket_t fd, short what, void *context)
{
    struct report_wait *wait = context;

    (void)fd;
    (void)what;
    loop_drop(&wait->logged);
    wait->on_logged(wait->context);
}

bool report_await(struct report *report, struct event_base *base, struct report_wait *wait)
{
    THREAD_LOCK(&report->lock);

    if (report->logged == report->sent ||
        (!evtimer_pending(report->patience, NULL) &&
         !loop_timer(report->patience, clock_limit("PROXY", REPORT_WAIT_MS))))
        return false;
    wait->logged = evtimer_new(base, on_logged, wait);
    if (wait->logged == NULL)
        return false;
    wait->report = report;
    wait->serial = report->sent;
    wait->is_queued = true;
    TAILQ_INSERT_TAIL(&report->waits, wait, link);
    return true;
}

void report_cancel(struct report_wait *wait)
{
    if (wait->logged == NULL)
        return;

    THREAD_LOCK(&wait->report->lock);
    if (wait->is_queued)
        TAILQ_REMOVE(&wait->report->waits, wait, link);
    loop_drop(&wait->logged);
}

void report_logged(struct report *report, uint32_t serial)
{
    THREAD_LOCK(&report->lock);

    release_waits(report, serial);
}

void report_flush(struct report *report)
{
    {
        THREAD_LOCK(&report->lock);
        fold_flush(report->fold);
        tell_of_drops(report);
    }
    on_exporting(-1, 0, report);
}
