#include "logs/report/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "logs/hint.h"
#include "logs/report/row.h"

enum {
    GAP = 2,
    TREND_WIDTH = 8,
    HOST_WIDTH_MIN = 18,   /* other columns go before the host's gets narrower than this */
    HOST_WIDTH_USUAL = 26, /* longer names are shortened to make room for the fix */
    TEXT_WIDTH_MAX = 17,
    FIX_WIDTH_USUAL = 40,
    FIX_WIDTH_MIN = 28, /* with less room than this, every fix goes under its row */
};

#define BOLD "1"
#define DIM "2"
#define CYAN "36"

static const char *const tone_colours[] = {
    [TONE_REFUSED] = "31", [TONE_DENIED] = "35", [TONE_WARNING] = "33", [TONE_ALLOWED] = "32"};

static const char *const titles[COLUMN_KINDS] = {"HOST", "PORTS",   "COUNT", "TREND",
                                                 "LAST", "COMMAND", "REASON"};

struct layout {
    const struct display *display;
    size_t widths[COLUMN_KINDS]; /* 0 for a column that is left out */
    bool has_fix_column;
};

static size_t fix_start(const struct layout *layout)
{
    size_t used = 0;

    for (size_t i = 0; i < COLUMN_KINDS; i++)
        used += layout->widths[i] > 0 ? layout->widths[i] + GAP : 0;
    return used;
}

/* Narrows the host's column, to no less than `least`, until `wanted` more would fit. */
static bool make_room(struct layout *layout, size_t wanted, size_t least)
{
    const size_t needed = fix_start(layout) - GAP + wanted;
    const size_t excess = needed > layout->display->width ? needed - layout->display->width : 0;

    if (excess > 0 && layout->widths[COLUMN_HOST] < least + excess)
        return false;
    layout->widths[COLUMN_HOST] -= excess;
    return true;
}

static void fit(struct layout *layout)
{
    static const enum column expendable[] = {COLUMN_TREND, COLUMN_COMMAND, COLUMN_PORTS,
                                             COLUMN_LAST,  COLUMN_REASON,  COLUMN_COUNT};

    if (layout->widths[COLUMN_COMMAND] > TEXT_WIDTH_MAX)
        layout->widths[COLUMN_COMMAND] = TEXT_WIDTH_MAX;
    layout->has_fix_column = false;
    for (size_t width = FIX_WIDTH_USUAL; width >= FIX_WIDTH_MIN && !layout->has_fix_column; width--)
        layout->has_fix_column = make_room(layout, GAP + width, HOST_WIDTH_USUAL);
    for (size_t i = 0; i < COUNT_OF(expendable) && !make_room(layout, 0, HOST_WIDTH_MIN); i++)
        layout->widths[expendable[i]] = 0;
    (void)make_room(layout, 0, 0);
}

static bool measure(struct layout *layout, const struct summary *summary)
{
    for (size_t i = 0; i < COLUMN_KINDS; i++)
        layout->widths[i] = i == COLUMN_TREND ? TREND_WIDTH : strlen(titles[i]);
    for (size_t host = 0; host < summary->host_count; host++) {
        AUTO_ROW struct row row;
        if (!row_fill(&row, summary, summary->hosts[host]))
            return false;
        for (size_t i = 0; i < COLUMN_KINDS; i++) {
            const size_t width = display_width(buffer_slice(&row.cells[i]));
            layout->widths[i] = width > layout->widths[i] ? width : layout->widths[i];
        }
    }
    layout->has_fix_column = true;
    if (layout->display->width > 0)
        fit(layout);
    return true;
}

/*
 * `pending` is the padding after the previous cell. It is written only before more text, so that no
 * line ends in blanks.
 */
static void add_cell(const struct layout *layout, enum column column, const char *colour,
                     struct slice text, size_t *pending, struct buffer *out)
{
    AUTO_BUFFER struct buffer shown = {0};

    if (layout->widths[column] == 0)
        return;
    /* A long host is cut at the front, since its end names the domain. */
    display_shorten(layout->display, text, layout->widths[column], column == COLUMN_HOST, &shown);

    const size_t spare = layout->widths[column] - display_width(buffer_slice(&shown));
    const size_t before = column == COLUMN_COUNT ? spare : 0;
    buffer_printf(out, "%*s", (int)(*pending + before), "");
    display_paint(layout->display, colour, buffer_slice(&shown), out);
    *pending = spare - before + GAP;
}

static void draw_trend(const struct display *display, const struct summary_host *host,
                       struct buffer *out)
{
    static const char *const bars[][2] = {{" ", " "},      {"_", "\u2581"}, {".", "\u2582"},
                                          {":", "\u2583"}, {"-", "\u2584"}, {"=", "\u2585"},
                                          {"+", "\u2586"}, {"#", "\u2587"}};
    const uint64_t top = COUNT_OF(bars) - 1;
    uint64_t columns[TREND_WIDTH];
    uint64_t most = row_trend(host, columns, TREND_WIDTH);

    /* The scale has a minimum, so that a single request does not get a full-height bar. */
    most = most < top ? top : most;
    for (size_t i = 0; i < TREND_WIDTH; i++)
        buffer_add_text(out, bars[(columns[i] * top + most - 1) / most][display->unicode]);
}

static void add_fixes(const struct layout *layout, const struct row *row, size_t pending,
                      struct buffer *out)
{
    const struct display *display = layout->display;
    const size_t start = fix_start(layout);

    for (size_t i = 0; i < row->fixes.count; i++) {
        const struct slice fix = slice_of(row->fixes.at[i]);
        const char *colour = slice_starts(fix, "allow") ? CYAN : DIM;
        const bool fits = layout->has_fix_column &&
                          (display->width == 0 || start + display_width(fix) <= display->width);

        if (row->tone == TONE_ALLOWED || (row->looks_encoded && i == 0))
            colour = tone_colours[row->tone == TONE_ALLOWED ? TONE_ALLOWED : TONE_WARNING];
        if (fits)
            buffer_printf(out, "%*s", (int)(i == 0 ? pending : start), "");
        else
            buffer_printf(out, "%s  %s ", i == 0 ? "\n" : "", display->unicode ? "\u2514" : "`");
        display_wrap(display, colour, fix, strlen("  ` "), out);
    }
    if (row->fixes.count == 0)
        buffer_add_byte(out, '\n');
}

static bool print_buffer(const struct buffer *text)
{
    (void)fputs(buffer_text(text), stdout); /* the stream is checked once, as the command ends */
    return !text->failed;
}

static bool print_titles(const struct layout *layout)
{
    AUTO_BUFFER struct buffer line = {0};
    size_t pending = 0;

    for (enum column column = 0; column < COLUMN_KINDS; column++)
        add_cell(layout, column, DIM, slice_of(titles[column]), &pending, &line);
    if (layout->has_fix_column) {
        buffer_printf(&line, "%*s", (int)pending, "");
        display_paint(layout->display, DIM, slice_of("FIX"), &line);
    }
    buffer_add_byte(&line, '\n');
    return print_buffer(&line);
}

static bool print_host(const struct layout *layout, const struct summary *summary,
                       const struct summary_host *host)
{
    AUTO_BUFFER struct buffer line = {0};
    AUTO_ROW struct row row;
    size_t pending = 0;

    if (!row_fill(&row, summary, host))
        return false;
    draw_trend(layout->display, host, &row.cells[COLUMN_TREND]);

    const char *const colours[COLUMN_KINDS] = {
        [COLUMN_HOST] = row.tone == TONE_ALLOWED ? NULL : BOLD,
        [COLUMN_TREND] = tone_colours[row.tone],
        [COLUMN_REASON] = tone_colours[row.tone],
    };
    for (enum column column = 0; column < COLUMN_KINDS; column++)
        add_cell(layout, column, colours[column], buffer_slice(&row.cells[column]), &pending,
                 &line);
    add_fixes(layout, &row, pending, &line);
    return print_buffer(&line);
}

static bool print_files_and_escalations(const struct summary *summary,
                                        const struct display *display)
{
    AUTO_BUFFER struct buffer lines = {0};
    struct record record;

    for (size_t i = 0; i < summary->files.count; i++) {
        summary_files_record(&summary->files.at[i], &record);
        buffer_add_text(&lines, i == 0 && summary->host_count > 0 ? "\n" : "");
        table_add_record(&record, display, &lines);
    }
    for (size_t i = 0; i < summary->escalation_count; i++) {
        record_unpack(&record, buffer_slice(&summary->escalations[i].packed));
        record.time_ms = summary->escalations[i].time_ms;
        buffer_add_text(&lines, i == 0 && summary->host_count > 0 ? "\n" : "");
        table_add_record(&record, display, &lines);
    }
    return print_buffer(&lines);
}

bool table_print(const struct summary *summary, const struct display *display)
{
    struct layout layout = {.display = display};
    bool ok = summary->host_count == 0 || (measure(&layout, summary) && print_titles(&layout));

    for (size_t i = summary->host_count; ok && i > 0; i--)
        ok = print_host(&layout, summary, summary->hosts[i - 1]);
    return ok && print_files_and_escalations(summary, display);
}

void table_print_note(const char *text, const struct display *display)
{
    AUTO_BUFFER struct buffer lines = {0};

    display_wrap(display, DIM, slice_of(text), 0, &lines);
    (void)print_buffer(&lines);
}

void table_add_record(const struct record *record, const struct display *display,
                      struct buffer *out)
{
    static const enum tone tones[EVENT_KINDS] = {
        [EVENT_REFUSED] = TONE_REFUSED,   [EVENT_ALLOWED] = TONE_ALLOWED,
        [EVENT_OPENED] = TONE_ALLOWED,    [EVENT_LEARNED] = TONE_WARNING,
        [EVENT_FAILED] = TONE_WARNING,    [EVENT_FILE] = TONE_REFUSED,
        [EVENT_ESCALATION] = TONE_WARNING};
    AUTO_BUFFER struct buffer who = {0};
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer visible = {0};

    row_add_time(record->time_ms, &text);
    row_add_who(record, &who);
    buffer_printf(&text, "  %s%s", buffer_text(&who), who.length > 0 ? ": " : "");
    hint_headline(record, &text);
    if (record->count > 1)
        buffer_printf(&text, ", %" PRIu64 " times", record->count);
    if (record->hint[0] != '\0')
        buffer_printf(&text, "  fix: %s", record->hint);
    if (record->caution[0] != '\0')
        buffer_printf(&text, "  (but %s)", record->caution);
    buffer_add_visible(&visible, buffer_slice(&text));
    out->failed |= text.failed || visible.failed;
    display_wrap(display, tone_colours[tones[record->event]], buffer_slice(&visible), GAP, out);
}
