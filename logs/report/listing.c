#include "logs/report/listing.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "logs/report/table.h"
#include "policy/base/clock.h"

enum {
    BACKLOG = 10, /* what following starts with, unless --since or --run say otherwise */
    FILE_PAUSE_MS = 100,
    INSIDE_PAUSE_MS = 1000, /* the supervisor limits how often it is asked */
};

struct listing {
    const struct query *query;
    const struct display *display; /* NULL for JSON */
    uint64_t skipped;
    struct buffer last; /* the last record that was printed, as JSON */
};

void listing_note_skipped(const struct reader *reader, uint64_t *told)
{
    const uint64_t skipped = reader_skipped(reader);

    if (skipped <= *told)
        return;
    fault_say("skipped %" PRIu64 " torn or unreadable line%s in the log", skipped - *told,
              skipped - *told == 1 ? "" : "s");
    *told = skipped;
}

/* Prints what the reader has now. With `only_backlog`, only the last few records of it. */
static bool print_available(struct listing *listing, struct reader *reader, bool only_backlog,
                            struct fault *fault)
{
    struct buffer lines[BACKLOG] = {0};
    enum reader_step step = READER_END;
    struct record record;
    size_t count = 0;
    bool failed = false;

    while (!ferror(stdout) &&
           (step = reader_next(reader, &listing->query->filter, &record, fault)) == READER_RECORD) {
        struct buffer *line = &lines[count++ % BACKLOG];
        buffer_truncate(line, 0);
        buffer_truncate(&listing->last, 0);
        record_format(&record, &listing->last);
        if (listing->display != NULL)
            table_add_record(&record, listing->display, line);
        else
            buffer_add(line, buffer_slice(&listing->last));
        if (!only_backlog)
            (void)fputs(buffer_text(line), stdout);
    }
    for (size_t i = 0; i < BACKLOG; i++) {
        struct buffer *line = &lines[(count + i) % BACKLOG];
        if (only_backlog)
            (void)fputs(buffer_text(line), stdout);
        failed |= line->failed || listing->last.failed;
        buffer_free(line);
    }
    return step != READER_FAILED && (!failed || fault_memory(fault));
}

bool listing_print(const struct query *query, struct reader *reader, struct fault *fault)
{
    struct listing listing = {.query = query};
    const bool ok = print_available(&listing, reader, false, fault);

    buffer_free(&listing.last);
    return ok;
}

/*
 * Finds how many records of a new copy of the log were printed from the previous one, allowing for
 * identical records.
 */
static size_t count_printed(const struct listing *listing, struct reader *reader)
{
    AUTO_BUFFER struct buffer line = {0};
    struct record record;
    struct fault ignored;
    size_t printed = 0;

    for (size_t count = 1;
         reader_next(reader, &listing->query->filter, &record, &ignored) == READER_RECORD;
         count++) {
        buffer_truncate(&line, 0);
        record_format(&record, &line);
        if (strcmp(buffer_text(&line), buffer_text(&listing->last)) == 0)
            printed = count;
    }
    return printed;
}

/* A sandbox is given copies of its records, so it follows them by asking again. */
static struct reader *open_fresh_copy(const struct listing *listing, struct fault *fault)
{
    struct reader *reader = query_open(listing->query, fault);
    struct record record;

    if (reader == NULL)
        return NULL;
    size_t printed = count_printed(listing, reader);
    reader_rewind(reader);
    while (printed > 0 &&
           reader_next(reader, &listing->query->filter, &record, fault) == READER_RECORD)
        printed--;
    return reader;
}

/* False once nobody reads standard output. */
static bool pause_while_read(int pause_ms)
{
    struct pollfd output = {.fd = STDOUT_FILENO};

    return fflush(stdout) == 0 && !ferror(stdout) && poll(&output, 1, pause_ms) <= 0;
}

bool listing_follow(const struct query *query, bool as_json, struct fault *fault)
{
    const struct display display = display_of_output();
    const bool is_inside = query->policy == NULL;
    struct listing listing = {.query = query, .display = as_json ? NULL : &display};
    AUTO_READER struct reader *reader = query_open(query, fault);
    bool only_backlog = query->filter.since_ms == 0 && query->filter.run == NULL;
    bool ok;

    while ((ok = reader != NULL && print_available(&listing, reader, only_backlog, fault))) {
        only_backlog = false;
        listing_note_skipped(reader, &listing.skipped);
        if (!pause_while_read(is_inside ? (int)clock_limit("LOG", INSIDE_PAUSE_MS) : FILE_PAUSE_MS))
            break;
        if (is_inside) {
            reader_free(reader);
            reader = open_fresh_copy(&listing, fault);
        }
    }
    buffer_free(&listing.last);
    return ok;
}
