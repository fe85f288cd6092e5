/* The part of the HTML report that shows each run, with its hosts, files and bytes. */
#include <inttypes.h>

#include "logs/report/html.h"
#include "logs/report/markup.h"
#include "logs/report/row.h"

enum {
    RUNS_OPEN_MAX = 3 /* the latest are unfolded */
};

static void add_bytes_cell(uint64_t bytes, struct buffer *out)
{
    buffer_add_text(out, "<td class=\"number\">");
    if (bytes > 0)
        run_add_bytes(bytes, out);
    buffer_add_text(out, "</td>");
}

static void add_host(const struct run_item *host, struct buffer *out)
{
    static const enum record_event events[] = {EVENT_ALLOWED, EVENT_REFUSED, EVENT_FAILED};

    buffer_add_text(out, "<tr>");
    markup_add_element(out, "td", "text name", slice_of(host->name));
    markup_add_element(out, "td", "command", slice_of(host->program));
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        buffer_printf(out, "<td class=\"number %s\">", record_event_name(events[i]));
        if (host->traffic.counts[events[i]] > 0)
            buffer_printf(out, "%" PRIu64, host->traffic.counts[events[i]]);
        buffer_add_text(out, "</td>");
    }
    add_bytes_cell(host->traffic.sent, out);
    add_bytes_cell(host->traffic.received, out);
    buffer_add_text(out, "</tr>\n");
}

static void add_file(const struct run_item *file, struct buffer *out)
{
    buffer_add_text(out, "<tr>");
    markup_add_element(out, "td", "text name", slice_of(file->name));
    markup_add_element(out, "td", "refused", slice_of(file->access));
    buffer_add_text(out, "</tr>\n");
}

static void add_table(const struct run_items *items, const char *titles,
                      void (*add_row)(const struct run_item *item, struct buffer *out),
                      struct buffer *out)
{
    if (items->count == 0)
        return;
    buffer_printf(out, "<table>\n<thead><tr>%s</tr></thead>\n<tbody>\n", titles);
    for (size_t i = 0; i < items->count; i++)
        add_row(&items->at[i], out);
    buffer_add_text(out, "</tbody></table>\n");
    if (items->has_more)
        buffer_printf(out, "<p>Only the first %d are shown.</p>\n", RUN_ITEMS_MAX);
}

static void add_count(const struct run_items *items, const char *noun, struct buffer *out)
{
    buffer_printf(out, "%zu%s %s%s, ", items->count, items->has_more ? "+" : "", noun,
                  items->count == 1 ? "" : "s");
}

static void add_heading(const struct run_summary *run, struct buffer *out)
{
    buffer_add_text(out, "<summary>");
    markup_add_element(out, "b", "command",
                       slice_of(run->command[0] != '\0' ? run->command : "postern proxy"));
    buffer_add_byte(out, ' ');
    markup_add_element(out, "code", "id", slice_of(run->id));
    buffer_add_text(out, " <span class=\"denied\">");
    row_add_time(run->first_ms, out);
    buffer_add_text(out, "</span> <span class=\"totals\">");
    if (run->traffic.counts[EVENT_REFUSED] > 0)
        buffer_printf(out, "<span class=\"refused\">%" PRIu64 " refused</span>, ",
                      run->traffic.counts[EVENT_REFUSED]);
    add_count(&run->hosts, "host", out);
    if (run->files.count > 0)
        add_count(&run->files, "file", out);
    run_add_bytes(run->traffic.sent, out);
    buffer_add_text(out, " sent, ");
    run_add_bytes(run->traffic.received, out);
    buffer_add_text(out, " received</span></summary>\n<p class=\"text\">");
    if (run->workspace[0] != '\0') {
        buffer_add_text(out, "In ");
        markup_add_text(out, slice_of(run->workspace));
        buffer_add_text(out, ". ");
    }
    buffer_add_text(out, "Last record at ");
    row_add_time(run->last_ms, out);
    buffer_add_text(out, ".</p>\n");
}

void html_add_runs(const struct run_list *runs, struct buffer *out)
{
    if (runs->count == 0)
        return;
    buffer_add_text(out, "<section><h2>Runs</h2>\n");
    for (size_t i = runs->count; i-- > 0;) {
        const struct run_summary *run = &runs->at[i];

        buffer_printf(out, "<details%s>", runs->count - i <= RUNS_OPEN_MAX ? " open" : "");
        add_heading(run, out);
        add_table(&run->hosts,
                  "<th>Host</th><th>Program</th><th class=\"number\">Allowed</th>"
                  "<th class=\"number\">Refused</th><th class=\"number\">Failed</th>"
                  "<th class=\"number\">Sent</th><th class=\"number\">Received</th>",
                  add_host, out);
        add_table(&run->files, "<th>File</th><th>Refused access</th>", add_file, out);
        buffer_add_text(out, "</details>\n");
    }
    if (runs->has_more)
        buffer_printf(out, "<p>Only the latest %d runs are shown.</p>\n", RUNS_MAX);
    buffer_add_text(out, "</section>\n");
}
