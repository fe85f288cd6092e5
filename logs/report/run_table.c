/* Shows a list of runs in a terminal, or as JSON. */
#include <inttypes.h>

#include "logs/format/json.h"
#include "logs/format/timestamp.h"
#include "logs/report/row.h"
#include "logs/report/run_list.h"

enum run_column {
    RUN_ID,
    RUN_LAST,
    RUN_COMMAND,
    RUN_HOSTS,
    RUN_REFUSED,
    RUN_FILES,
    RUN_SENT,
    RUN_RECEIVED,
    RUN_WORKSPACE,
    RUN_COLUMNS,
};

enum {
    GAP = 2,
    COMMAND_WIDTH_MAX = 17,
    WORKSPACE_WIDTH_MIN = 10,
    KIB = 1024,
};

static const char *const titles[RUN_COLUMNS] = {"RUN",   "LAST", "COMMAND",  "HOSTS",    "REFUSED",
                                                "FILES", "SENT", "RECEIVED", "WORKSPACE"};

void run_add_bytes(uint64_t bytes, struct buffer *out)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes / (double)KIB;
    size_t unit = 0;

    if (bytes < KIB) {
        buffer_printf(out, "%" PRIu64 " B", bytes);
        return;
    }
    for (; amount >= (double)KIB; unit++)
        amount /= (double)KIB;
    buffer_printf(out, amount < 10 ? "%.1f %s" : "%.0f %s", amount, units[unit]);
}

static void add_count(const struct run_items *items, struct buffer *out)
{
    buffer_printf(out, "%zu%s", items->count, items->has_more ? "+" : "");
}

/* With no run, the title. */
static void add_cell(const struct run_summary *run, enum run_column column, int64_t now_ms,
                     struct buffer *out)
{
    if (run == NULL)
        buffer_add_text(out, titles[column]);
    else if (column == RUN_ID)
        buffer_add_visible(out, slice_of(run->id));
    else if (column == RUN_LAST)
        row_add_age(now_ms - run->last_ms, out);
    else if (column == RUN_COMMAND)
        buffer_add_visible(out, slice_of(run->command[0] != '\0' ? run->command : "(proxy)"));
    else if (column == RUN_HOSTS || column == RUN_FILES)
        add_count(column == RUN_HOSTS ? &run->hosts : &run->files, out);
    else if (column == RUN_REFUSED)
        buffer_printf(out, "%" PRIu64, run->traffic.counts[EVENT_REFUSED]);
    else if (column == RUN_SENT || column == RUN_RECEIVED)
        run_add_bytes(column == RUN_SENT ? run->traffic.sent : run->traffic.received, out);
    else
        buffer_add_visible(out, slice_of(run->workspace[0] != '\0' ? run->workspace : "-"));
}

static void measure(const struct run_list *list, const struct display *display, int64_t now_ms,
                    size_t widths[RUN_COLUMNS])
{
    size_t used = 0;

    for (enum run_column column = 0; column < RUN_COLUMNS; column++) {
        widths[column] = strlen(titles[column]);
        for (size_t i = 0; i < list->count; i++) {
            AUTO_BUFFER struct buffer cell = {0};
            add_cell(&list->at[i], column, now_ms, &cell);

            const size_t width = display_width(buffer_slice(&cell));
            widths[column] = width > widths[column] ? width : widths[column];
        }
        if (display->width > 0 && column == RUN_COMMAND && widths[column] > COMMAND_WIDTH_MAX)
            widths[column] = COMMAND_WIDTH_MAX;
        used += column < RUN_WORKSPACE ? widths[column] + GAP : 0;
    }
    if (display->width > 0)
        widths[RUN_WORKSPACE] = display->width >= used + WORKSPACE_WIDTH_MIN ? display->width - used
                                                                             : WORKSPACE_WIDTH_MIN;
}

static void add_row(const struct run_summary *run, const struct display *display, int64_t now_ms,
                    const size_t widths[RUN_COLUMNS], struct buffer *out)
{
    for (enum run_column column = 0; column < RUN_COLUMNS; column++) {
        AUTO_BUFFER struct buffer cell = {0};
        AUTO_BUFFER struct buffer shown = {0};
        const bool is_number = column >= RUN_HOSTS && column <= RUN_RECEIVED;
        const bool is_red =
            run != NULL && column == RUN_REFUSED && run->traffic.counts[EVENT_REFUSED] > 0;

        add_cell(run, column, now_ms, &cell);
        display_shorten(display, buffer_slice(&cell), widths[column], column == RUN_WORKSPACE,
                        &shown);
        out->failed |= cell.failed || shown.failed;

        const int spare = (int)(widths[column] - display_width(buffer_slice(&shown)));
        buffer_printf(out, "%*s", is_number ? spare : 0, "");
        display_paint(display, run == NULL ? "2" : is_red ? "31" : NULL, buffer_slice(&shown), out);
        if (column != RUN_WORKSPACE)
            buffer_printf(out, "%*s", GAP + (is_number ? 0 : spare), "");
    }
    buffer_add_byte(out, '\n');
}

void run_list_add_table(const struct run_list *list, const struct display *display,
                        struct buffer *out)
{
    const int64_t now_ms = timestamp_now();
    size_t widths[RUN_COLUMNS];

    measure(list, display, now_ms, widths);
    add_row(NULL, display, now_ms, widths, out);
    for (size_t i = 0; i < list->count; i++)
        add_row(&list->at[i], display, now_ms, widths, out);
}

static void add_json_text(const char *key, const char *text, struct buffer *out)
{
    buffer_printf(out, "\"%s\":", key);
    jsonl_add_string(out, slice_of(text));
    buffer_add_byte(out, ',');
}

static void add_json_traffic(const struct run_traffic *traffic, struct buffer *out)
{
    buffer_printf(out,
                  "\"allowed\":%" PRIu64 ",\"refused\":%" PRIu64 ",\"failed\":%" PRIu64
                  ",\"bytes_sent\":%" PRIu64 ",\"bytes_received\":%" PRIu64,
                  traffic->counts[EVENT_ALLOWED], traffic->counts[EVENT_REFUSED],
                  traffic->counts[EVENT_FAILED], traffic->sent, traffic->received);
}

static void add_json_items(const struct run_summary *run, struct buffer *out)
{
    buffer_add_text(out, ",\"hosts\":[");
    for (size_t i = 0; i < run->hosts.count; i++) {
        buffer_add_text(out, i > 0 ? ",{" : "{");
        add_json_text("host", run->hosts.at[i].name, out);
        add_json_traffic(&run->hosts.at[i].traffic, out);
        buffer_add_byte(out, '}');
    }
    buffer_add_text(out, "],\"files\":[");
    for (size_t i = 0; i < run->files.count; i++) {
        const struct run_item *file = &run->files.at[i];
        buffer_add_text(out, i > 0 ? ",{" : "{");
        add_json_text("path", file->name, out);
        add_json_text("access", file->access, out);
        buffer_printf(out, "\"count\":%" PRIu64 "}", file->traffic.counts[EVENT_FILE]);
    }
    buffer_printf(out, "],\"complete\":%s",
                  run->hosts.has_more || run->files.has_more ? "false" : "true");
}

void run_list_add_json(const struct run_list *list, struct buffer *out)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct run_summary *run = &list->at[i];

        buffer_add_byte(out, '{');
        add_json_text("run", run->id, out);
        add_json_text("command", run->command, out);
        add_json_text("workspace", run->workspace, out);
        buffer_add_text(out, "\"first\":\"");
        timestamp_format(run->first_ms, out);
        buffer_add_text(out, "\",\"last\":\"");
        timestamp_format(run->last_ms, out);
        buffer_add_text(out, "\",");
        add_json_traffic(&run->traffic, out);
        add_json_items(run, out);
        buffer_add_text(out, "}\n");
    }
}
