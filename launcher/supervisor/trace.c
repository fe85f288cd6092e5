#include "launcher/supervisor/trace.h"

#include "launcher/supervisor/journal.h"
#include "launcher/workspace/refusal.h"

enum {
    LOGGED_MAX = 1000
};

void trace_attempt(struct trace *trace, const struct attempt *attempt)
{
    AUTO_BUFFER struct buffer key = {0};
    struct record record;

    if (trace->has_overflowed || !refusal_find(trace->workspace->view, attempt, &record))
        return;
    buffer_printf(&key, "%s %s", record.access, record.path);
    if (list_has(&trace->logged, buffer_text(&key)))
        return;
    list_add(&trace->logged, buffer_slice(&key));
    trace->has_overflowed = trace->logged.count > LOGGED_MAX || trace->logged.failed;
    /* Not supervisor_record, which would also export it. */
    if (!trace->has_overflowed)
        journal_add(trace->supervisor->journal, &record);
}

void trace_finish(struct trace *trace)
{
    if (trace->has_overflowed)
        console_say(trace->supervisor->console,
                    "the trace holds %d paths, and later paths were not recorded: allow some, and "
                    "run it again",
                    LOGGED_MAX);
    list_free(&trace->logged);
}
