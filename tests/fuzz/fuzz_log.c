/* Any bytes as a log: through the reader and the summary, and out in each form that shows them. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "logs/export/otlp.h"
#include "logs/hint.h"
#include "logs/report/html.h"
#include "logs/report/reader.h"
#include "logs/report/suggest.h"
#include "logs/report/table.h"
#include "policy/base/storage.h"
#include "policy/net/table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

static void require_only_text(const struct buffer *text)
{
    for (size_t i = 0; i < text->length; i++)
        require(text->at[i] == '\n' || ((uint8_t)text->at[i] >= ' ' && text->at[i] != 0x7f));
}

static void check_record(const struct record *record)
{
    AUTO_BUFFER struct buffer text = {0};
    struct record again;

    record_format(record, &text);
    require(record_parse(&again, buffer_slice(&text))
                ? again.time_ms == record->time_ms
                : !record_target(record, &(struct target){0}));
    hint_explain(record, &(struct places){.user_file_shown = "~/postern.ini", .config_option = ""},
                 &text);
    otlp_add_record(record, &text);
    table_add_record(record, &(struct display){.width = 20}, &text);
    require_only_text(&text);
}

/* Every line is a comment, a section, or one rule that is no wildcard. */
static void check_suggestions(const struct summary *summary)
{
    AUTO_BUFFER struct buffer ini = {0};
    struct target target;
    struct slice line;

    suggest_ini(summary, &ini);
    require_only_text(&ini);
    for (struct slice rest = buffer_slice(&ini); slice_cut(&rest, '\n', &line);)
        require(line.length == 0 || line.at[0] == ';' || line.at[0] == '[' ||
                slice_starts(line, "read = ") ||
                (slice_starts(line, "allow = ") &&
                 target_parse(&target, slice_skip(line, strlen("allow = ")), PORT_HTTPS)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice bytes = {(const char *)data, size};
    const int fd = memfd_create("log", MFD_CLOEXEC);
    AUTO_SUMMARY struct summary *summary = summary_new();
    AUTO_RUN_LIST struct run_list runs = {0};
    AUTO_BUFFER struct buffer page = {0};
    struct rules *rules = table_new();
    struct record record;
    struct fault fault;

    require(storage_write_fd(fd, bytes));
    AUTO_READER struct reader *reader = reader_adopt(fd, &fault);
    while (reader_next(reader, &(struct filter){0}, &record, &fault) == READER_RECORD) {
        check_record(&record);
        (void)summary_add(summary, &record);
        run_list_add(&runs, &record);
    }
    summary_judge(summary, rules);
    check_suggestions(summary);
    html_report(summary, &runs, "a log", &page);
    require_only_text(&page);
    require(strstr(page.at, "<script") == NULL);
    (void)otlp_rejected(bytes);
    rules_free(rules);
    return 0;
}
