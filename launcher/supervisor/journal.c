#include "launcher/supervisor/journal.h"

#include <stdlib.h>
#include <string.h>

#include "logs/hint.h"
#include "logs/report/suggest.h"
#include "logs/report/summary.h"
#include "logs/writer.h"

enum {
    /* What `postern log` can show inside. At this size the older half is dropped. */
    LINES_MAX = 4 * 1024 * 1024,
    /* Hosts that get a line on standard error, for a refusal and for a failure. */
    REFUSALS_SHOWN_MAX = 100,
    FAILURES_SHOWN_MAX = 20,
};

struct journal {
    const struct supervisor *supervisor;
    struct writer *writer;
    struct summary *summary;
    struct buffer lines;
    uint64_t refusals;
    size_t refusals_shown;
    struct list failures_shown;
};

static void journal_free(struct journal *journal)
{
    writer_free(journal->writer);
    summary_free(journal->summary);
    buffer_free(&journal->lines);
    list_free(&journal->failures_shown);
    free(journal);
}

struct journal *journal_open(const struct supervisor *supervisor, struct fault *fault)
{
    struct journal *journal = calloc(1, sizeof(*journal));

    if (journal == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    journal->supervisor = supervisor;
    journal->summary = summary_new();
    if (journal->summary == NULL)
        (void)fault_memory(fault);
    else
        journal->writer = writer_open(supervisor->launched, fault);
    if (journal->writer != NULL)
        return journal;
    journal_free(journal);
    return NULL;
}

static void stamp(const struct supervisor *supervisor, struct record *record)
{
    const bool is_run = supervisor->command != NULL;
    const char *workspace = supervisor->launched->places.workspace;
    struct target target;

    record->muted = record->event == EVENT_REFUSED && record_target(record, &target) &&
                    rules_mute(supervisor->policy->network.rules, &target);
    (void)slice_copy(slice_of(supervisor->run), record->run, sizeof(record->run));
    (void)slice_copy(slice_of(is_run ? supervisor->command : ""), record->command,
                     sizeof(record->command));
    (void)slice_copy(slice_of(is_run && workspace != NULL ? workspace : ""), record->workspace,
                     sizeof(record->workspace));
}

static void keep_line(struct buffer *lines, const struct record *record)
{
    struct slice torn;

    record_format(record, lines);
    if (lines->length <= LINES_MAX)
        return;

    struct slice kept = slice_skip(buffer_slice(lines), LINES_MAX / 2);
    (void)slice_cut(&kept, '\n', &torn);
    buffer_consume(lines, lines->length - kept.length);
}

/*
 * The first failure of each host gets a line, since most clients show only a status code, or on the
 * transparent route nothing.
 */
static bool is_first_failure(struct journal *journal, const struct record *record)
{
    struct list *shown = &journal->failures_shown;

    if (record->event != EVENT_FAILED || shown->count >= FAILURES_SHOWN_MAX ||
        list_has(shown, record->host))
        return false;
    list_add(shown, slice_of(record->host));
    return true;
}

static void show(struct journal *journal, const struct record *record)
{
    const struct supervisor *supervisor = journal->supervisor;
    AUTO_BUFFER struct buffer line = {0};

    if (record->event == EVENT_REFUSED && ++journal->refusals_shown > REFUSALS_SHOWN_MAX) {
        if (journal->refusals_shown == REFUSALS_SHOWN_MAX + 1)
            console_say(supervisor->console, "further refused hosts are only in: postern log");
        return;
    }
    hint_explain(record, &supervisor->launched->places, &line);
    console_say(supervisor->console, "%s", buffer_text(&line));
}

void journal_add(struct journal *journal, struct record *record)
{
    const struct supervisor *supervisor = journal->supervisor;
    struct fault fault;

    stamp(supervisor, record);
    if (!writer_add(journal->writer, record, &fault))
        console_say(supervisor->console, "%s", fault.text);
    /* A sandbox can ask for these lines, and must not learn which files exist outside. */
    if (supervisor->command != NULL && record->event != EVENT_FILE)
        keep_line(&journal->lines, record);
    if (record->event == EVENT_REFUSED && !record->muted)
        record_sum(&journal->refusals, record_count(record));

    const bool is_first_refusal =
        !record_was_allowed(record) && !record->muted && summary_add(journal->summary, record);
    if (!supervisor->quiet && (is_first_refusal || is_first_failure(journal, record)))
        show(journal, record);
}

uint64_t journal_refusals(const struct journal *journal)
{
    return journal->refusals;
}

struct slice journal_lines(const struct journal *journal)
{
    return buffer_slice(&journal->lines);
}

static void show_summary(const struct journal *journal)
{
    const struct supervisor *supervisor = journal->supervisor;
    AUTO_BUFFER struct buffer text = {0};
    struct slice line;

    /* A host that the user has just denied is not suggested, even before the next reload. */
    AUTO_POLICY struct policy *latest = policy_changed(supervisor->policy)
                                            ? policy_reload(supervisor->policy, &(struct fault){0})
                                            : NULL;
    summary_judge(journal->summary, (latest != NULL ? latest : supervisor->policy)->network.rules);
    suggest_brief(journal->summary, supervisor->launched, supervisor->run, &text);
    for (struct slice rest = buffer_slice(&text); rest.length > 0;) {
        (void)slice_cut(&rest, '\n', &line);
        console_say(supervisor->console, "%.*s", SLICE_ARGS(line));
    }
}

void journal_close(struct journal *journal)
{
    if (journal == NULL)
        return;
    if (!journal->supervisor->quiet &&
        journal->summary->host_count + journal->summary->files.count > 0)
        show_summary(journal);
    journal_free(journal);
}
