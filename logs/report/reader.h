/* Reads the records of a log in order, across its rotated files, in constant memory. */
#pragma once

#include "logs/report/run_list.h"
#include "logs/report/summary.h"

enum {
    READER_LINE_MAX = 64 * 1024, /* with its newline; a longer line is skipped */
    READER_FILES_MAX = 256,
};

#define AUTO_READER __attribute__((cleanup(reader_release)))

/* Which records are wanted. Zero passes all. */
struct filter {
    int64_t since_ms;
    unsigned hidden_events; /* a bit for each enum record_event */
    const char *run;        /* a run's id, or the start of one */
    const char *workspace;
};

enum reader_step {
    READER_FAILED,
    READER_END, /* for now: a later call reads what has been written since, across any rotation */
    READER_RECORD,
};

struct reader;

/* A log that does not exist yet is empty. */
struct reader *reader_open(const char *path, struct fault *fault);

/* Reads one file from its start, and takes the descriptor. */
struct reader *reader_adopt(int fd, struct fault *fault);

/* Goes back to the start of an adopted file. */
void reader_rewind(struct reader *reader);

enum reader_step reader_next(struct reader *reader, const struct filter *filter,
                             struct record *record, struct fault *fault);

/* At READER_END: how many lines were not records, an unfinished last one among them. */
uint64_t reader_skipped(const struct reader *reader);

/* Whether the log has more than READER_FILES_MAX files, so that its oldest are not read. */
bool reader_left_files_out(const struct reader *reader);

/* Adds every remaining record that passes the filter. */
bool reader_summarize(struct reader *reader, const struct filter *filter, struct summary *summary,
                      struct fault *fault);

/* The same, unless `summary` is NULL. `runs` also gets the events that the filter hides. */
bool reader_list_runs(struct reader *reader, const struct filter *filter, struct summary *summary,
                      struct run_list *runs, struct fault *fault);

void reader_free(struct reader *reader);
void reader_release(struct reader **reader);
