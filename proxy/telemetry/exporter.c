#include "proxy/telemetry/exporter.h"

#include <inttypes.h>
#include <stdlib.h>

#include "logs/export/otlp.h"
#include "logs/format/timestamp.h"
#include "policy/base/clock.h"
#include "policy/base/loop.h"
#include "proxy/telemetry/collector.h"

enum {
    QUEUE_BYTES = 4 * 1024 * 1024, /* a record that would pass this is dropped */
    BATCH_RECORDS = 512,
    BATCH_BYTES = 1024 * 1024,
    DELAY_MS = 1000, /* before a batch that is not full is sent */
    BACKOFF_MAX_MS = 30000,
    FINISH_MS = 2000,
    PROBE_PAUSE_MS = 100,
};

struct exporter {
    struct collector *collector;
    struct exporter_counts *counts;
    void (*on_notice)(void *context, const char *text);
    void (*on_done)(void *context); /* set while finishing */
    void *context;
    struct record origin; /* its run, command and workspace */
    uint32_t timeout_ms;
    struct event *next_post, *last_chance;

    struct buffer opening;
    struct buffer queue; /* a LogRecord a line; a batch stays here until its fate is known */
    size_t batch_bytes, batch_records;
    uint32_t backoff_ms; /* 0 unless the last request is to be retried */
    bool probed, posting, warned, ended;
};

static void wait_for(struct event *timer, int64_t ms)
{
    (void)loop_timer(timer, clock_limit("TELEMETRY", ms));
}

static void warn_once(struct exporter *exporter, const char *problem)
{
    struct fault notice;

    if (exporter->warned)
        return;
    exporter->warned = true;
    fault_format(&notice, 0, "%s; carrying on, and the log is not affected", problem);
    exporter->on_notice(exporter->context, notice.text);
}

static void drop(struct exporter *exporter, uint64_t count, const char *why)
{
    struct fault problem;

    exporter->counts->dropped += count;
    if (count == 0 || exporter->warned)
        return;
    fault_format(&problem, 0, "telemetry for %s is being dropped: %s",
                 collector_name(exporter->collector), why);
    warn_once(exporter, problem.text);
}

static void add_batch(struct exporter *exporter, struct buffer *json)
{
    struct slice rest = buffer_slice(&exporter->queue);
    struct slice line;

    buffer_add(json, buffer_slice(&exporter->opening));
    while (exporter->batch_records < BATCH_RECORDS && slice_cut(&rest, '\n', &line) &&
           exporter->batch_bytes + line.length < BATCH_BYTES) {
        buffer_add_text(json, exporter->batch_records++ > 0 ? "," : "");
        buffer_add(json, line);
        exporter->batch_bytes += line.length + 1;
    }
    buffer_add_text(json, OTLP_CLOSING);
}

static void on_next_post(evutil_socket_t fd, short what, void *context)
{
    struct exporter *exporter = context;
    AUTO_BUFFER struct buffer json = {0};

    (void)fd;
    (void)what;
    exporter->batch_bytes = exporter->batch_records = 0;
    if (exporter->probed)
        add_batch(exporter, &json);
    else
        buffer_add_text(&json, OTLP_EMPTY_REQUEST);

    exporter->posting = !json.failed;
    if (exporter->posting)
        collector_post(exporter->collector, buffer_slice(&json),
                       exporter->probed ? exporter->timeout_ms : COLLECTOR_PROBE_MS);
    else
        wait_for(exporter->next_post, DELAY_MS);
}

static void schedule(struct exporter *exporter)
{
    const bool is_full =
        exporter->counts->queued >= BATCH_RECORDS || exporter->queue.length >= BATCH_BYTES;

    if (exporter->posting || exporter->counts->queued == 0)
        return;
    if (exporter->on_done != NULL || (is_full && exporter->backoff_ms == 0))
        wait_for(exporter->next_post, 0);
    else if (!evtimer_pending(exporter->next_post, NULL))
        wait_for(exporter->next_post, DELAY_MS);
}

static void end(struct exporter *exporter)
{
    exporter->ended = true;
    (void)event_del(exporter->next_post);
    (void)event_del(exporter->last_chance);
    drop(exporter, exporter->counts->queued, "it did not take the last records in time");
    exporter->counts->queued = 0;
    exporter->on_done(exporter->context);
}

static void on_last_chance(evutil_socket_t fd, short what, void *context)
{
    struct exporter *exporter = context;

    (void)fd;
    (void)what;
    /* The probe has a deadline of its own, and its verdict is worth the moment that is left. */
    if (exporter->probed)
        end(exporter);
    else
        wait_for(exporter->last_chance, PROBE_PAUSE_MS);
}

/* The wait has a random part, so that many proxies do not all come back at one moment. */
static void back_off(struct exporter *exporter, uint32_t asked_ms)
{
    uint32_t wait_ms = exporter->backoff_ms > 0 ? exporter->backoff_ms * 2 : DELAY_MS;

    exporter->backoff_ms = wait_ms < BACKOFF_MAX_MS ? wait_ms : BACKOFF_MAX_MS;
    wait_ms = exporter->backoff_ms - (uint32_t)(timestamp_now() % (exporter->backoff_ms / 4));
    wait_for(exporter->next_post, asked_ms > 0 ? asked_ms : wait_ms);
}

static void settle_batch(struct exporter *exporter, const struct post_result *result)
{
    uint64_t lost = exporter->batch_records;

    if (result->outcome == POST_ACCEPTED && result->rejected < lost)
        lost = result->rejected;
    drop(exporter, lost, "it rejects some of the records");
    exporter->counts->sent += exporter->batch_records - lost;
    exporter->counts->queued -= exporter->batch_records;
    buffer_consume(&exporter->queue, exporter->batch_bytes);
    exporter->backoff_ms = 0;
}

static void on_result(void *context, const struct post_result *result)
{
    struct exporter *exporter = context;
    const bool retry = result->outcome == POST_RETRY;

    if (exporter->ended)
        return;
    exporter->probed = true;
    exporter->posting = false;
    if (result->outcome != POST_ACCEPTED)
        warn_once(exporter, result->fault.text);
    if (!retry)
        settle_batch(exporter, result);

    if (exporter->on_done != NULL && (retry || exporter->counts->queued == 0))
        end(exporter);
    else if (retry && exporter->counts->queued > 0)
        back_off(exporter, result->retry_after_ms);
    else
        schedule(exporter);
}

static void fill_gap(char *field, const char *with, size_t size)
{
    if (field[0] == '\0' && with != NULL)
        (void)slice_copy(slice_of(with), field, size);
}

static void stamp(struct record *record, const char *run, const char *command, const char *folder)
{
    fill_gap(record->run, run, sizeof(record->run));
    fill_gap(record->command, command, sizeof(record->command));
    fill_gap(record->workspace, folder, sizeof(record->workspace));
}

struct exporter *exporter_new(struct event_base *base, const struct telemetry_setup *setup,
                              struct exporter_counts *counts)
{
    const struct policy *policy = setup->policy;
    struct exporter *exporter = calloc(1, sizeof(*exporter));

    if (exporter == NULL)
        return NULL;
    exporter->counts = counts;
    exporter->on_notice = setup->on_notice;
    exporter->context = setup->context;
    exporter->timeout_ms = (uint32_t)policy->telemetry.timeout_ms;
    exporter->collector = collector_new(base, setup->dialer, policy, on_result, exporter);
    exporter->next_post = evtimer_new(base, on_next_post, exporter);
    exporter->last_chance = evtimer_new(base, on_last_chance, exporter);
    stamp(&exporter->origin, setup->run, setup->command,
          setup->command != NULL ? policy->places.workspace : NULL);
    otlp_add_opening(&policy->telemetry.resource, &exporter->opening);
    if (exporter->collector == NULL || exporter->next_post == NULL ||
        exporter->last_chance == NULL || exporter->opening.failed) {
        exporter_free(exporter);
        return NULL;
    }
    wait_for(exporter->next_post, 0);
    return exporter;
}

void exporter_add(struct exporter *exporter, const struct record *record)
{
    AUTO_BUFFER struct buffer line = {0};
    struct record stamped = *record;

    stamp(&stamped, exporter->origin.run, exporter->origin.command, exporter->origin.workspace);
    otlp_add_record(&stamped, &line);
    buffer_add_byte(&line, '\n');
    if (exporter->ended || line.failed || exporter->queue.length + line.length > QUEUE_BYTES ||
        !buffer_reserve(&exporter->queue, line.length)) {
        exporter->queue.failed = false; /* what it holds is intact */
        drop(exporter, 1, "records come faster than it takes them");
        return;
    }
    buffer_add(&exporter->queue, buffer_slice(&line));
    exporter->counts->queued++;
    schedule(exporter);
}

bool exporter_finish(struct exporter *exporter, void (*on_done)(void *context))
{
    if (exporter->probed && exporter->counts->queued == 0)
        return false;
    exporter->on_done = on_done;
    wait_for(exporter->last_chance, FINISH_MS);
    schedule(exporter);
    return true;
}

void exporter_free(struct exporter *exporter)
{
    if (exporter == NULL)
        return;
    collector_free(exporter->collector);
    loop_drop(&exporter->next_post);
    loop_drop(&exporter->last_chance);
    buffer_free(&exporter->opening);
    buffer_free(&exporter->queue);
    free(exporter);
}
