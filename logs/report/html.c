#include "logs/report/html.h"

#include <inttypes.h>
#include <string.h>

#include "logs/format/timestamp.h"
#include "logs/report/markup.h"
#include "logs/report/row.h"
#include "logs/report/suggest.h"

enum {
    CHART_HEIGHT = 160,
    SPARK_COLUMNS = 24,
    SPARK_HEIGHT = 20,
    AXIS_LABELS = 5,
};

/* The policy forbids scripts and requests, in case any text should get past the escaping. */
static const char opening[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
    "style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<title>postern report</title>\n";

static const char style[] =
    "<style>\n"
    ":root{color-scheme:light dark;--page:#f6f7f9;--card:#fff;--ink:#1b1f27;--soft:#5d6675;"
    "--line:#e2e5ea;--refused:#c9372c;--allowed:#1f7a4d;--learned:#9a6700;--failed:#6e56cf;"
    "--escalation:#0b6bcb}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#11141a;--card:#1a1e26;--ink:#e7eaf0;"
    "--soft:#9aa3b2;--line:#2b313c;--refused:#f47067;--allowed:#57ab75;--learned:#daaa3f;"
    "--failed:#b39dff;--escalation:#6cb6ff}}\n"
    "body{margin:0 auto;max-width:78rem;padding:2rem 1.25rem;background:var(--page);"
    "color:var(--ink);font:15px/1.5 system-ui,sans-serif}\n"
    "h1{margin:0;font-size:1.6rem}h2{margin:0 0 .75rem;font-size:1.05rem}\n"
    "p,.axis,th,dt{color:var(--soft)}p{margin:.25rem 0 .75rem}\n"
    "section,dl div{background:var(--card);border:1px solid var(--line);border-radius:10px;"
    "padding:1rem 1.25rem}section{margin-top:1rem;overflow-x:auto}\n"
    "dl{display:grid;gap:1rem;grid-template-columns:repeat(auto-fit,minmax(7rem,1fr))}\n"
    "dd{margin:0;font-size:1.7rem;font-weight:650;overflow-wrap:anywhere}\n"
    ".refused{color:var(--refused)}.allowed{color:var(--allowed)}.failed{color:var(--failed)}"
    ".learned{color:var(--learned)}.escalation{color:var(--escalation)}"
    ".denied{color:var(--soft)}\n"
    "svg{display:block;fill:currentColor;border-bottom:1px solid var(--line)}"
    "rect.allowed{opacity:.4}.chart{width:100%;height:10rem}td svg{width:6rem;height:1.25rem}\n"
    ".axis{display:flex;justify-content:space-between;gap:1rem;font-size:.8rem;"
    "margin-top:.3rem}\n"
    "table{width:100%;border-collapse:collapse}th{font-size:.8rem;text-align:left}\n"
    "th,td{padding:.5rem .9rem .5rem 0;vertical-align:top;white-space:nowrap}"
    "td{border-top:1px solid var(--line)}\n"
    ".number{text-align:right;font-variant-numeric:tabular-nums}"
    ".text{white-space:normal;overflow-wrap:anywhere;min-width:12rem}.host,.name{font-weight:600}\n"
    ".tag{border:1px solid;border-radius:1rem;padding:.05rem .55rem;font-size:.8rem}\n"
    "code,pre{font:.85rem/1.6 ui-monospace,monospace;background:var(--page);border-radius:5px}"
    "code{padding:.1rem .35rem;user-select:all}pre{margin:0;padding:1rem;overflow-x:auto}\n"
    "details{border-top:1px solid var(--line);padding:.6rem 0}summary{cursor:pointer}"
    "summary b{overflow-wrap:anywhere}.totals{float:right;color:var(--soft)}\n"
    "details p{clear:both;margin:.4rem 0 0}details table{table-layout:fixed;min-width:44rem;"
    "margin-bottom:.5rem}details th:first-child{width:40%}details td{overflow:hidden;"
    "text-overflow:ellipsis}\n"
    "</style>\n</head>\n<body>\n";

/* From the bottom of a bar to its top. */
static const enum record_event stacking[] = {EVENT_REFUSED, EVENT_LEARNED, EVENT_FAILED,
                                             EVENT_ESCALATION, EVENT_ALLOWED};

static void add_totals(const struct summary *summary, struct buffer *out)
{
    size_t hosts = 0;

    for (size_t i = 0; i < summary->host_count; i++)
        hosts += summary->hosts[i]->name[0] != '\0';
    buffer_printf(out, "<dl><div><dt>hosts</dt><dd>%zu%s</dd></div>", hosts,
                  summary->unshown > 0 ? "+" : "");
    for (size_t i = 0; i < COUNT_OF(stacking); i++) {
        const char *name = record_event_name(stacking[i]);
        if (summary->counts[stacking[i]] > 0 || stacking[i] == EVENT_REFUSED)
            buffer_printf(out, "<div><dt>%s</dt><dd class=\"%s\">%" PRIu64 "</dd></div>",
                          stacking[i] == EVENT_ESCALATION ? "escalation records" : name, name,
                          summary->counts[stacking[i]]);
    }
    buffer_add_text(out, "</dl>\n");
}

/* Anything that happened at all is drawn high enough to be seen. */
static double height_of(uint64_t count, uint64_t most, double full)
{
    const double height = (double)count / (double)most * full;

    return height < 2 ? 2 : height;
}

static int64_t start_of_slot(const struct summary *summary, size_t slot)
{
    return summary->now_ms - (int64_t)(slot + 1) * summary->slot_ms;
}

static void add_bar(const struct summary *summary, size_t slot, uint64_t most, struct buffer *out)
{
    double top = CHART_HEIGHT;

    for (size_t i = 0; i < COUNT_OF(stacking); i++) {
        const uint64_t count = summary->slots[slot][stacking[i]];
        const char *name = record_event_name(stacking[i]);
        if (count == 0)
            continue;
        const double height = height_of(count, most, CHART_HEIGHT - 2 * EVENT_KINDS);
        top -= height;
        buffer_printf(out,
                      "<rect class=\"%s\" x=\"%zu\" y=\"%.1f\" width=\"8\" height=\"%.1f\">"
                      "<title>%" PRIu64 " %s from ",
                      name, (SUMMARY_SLOTS - 1 - slot) * 10 + 1, top, height, count, name);
        row_add_time(start_of_slot(summary, slot), out);
        buffer_add_text(out, "</title></rect>\n");
    }
}

static void add_timeline(const struct summary *summary, struct buffer *out)
{
    const int64_t span_ms = summary->slot_ms * SUMMARY_SLOTS;
    uint64_t most = 0;

    for (size_t slot = 0; slot < SUMMARY_SLOTS; slot++) {
        uint64_t sum = 0;
        for (size_t event = 0; event < EVENT_KINDS; event++)
            record_sum(&sum, summary->slots[slot][event]);
        most = sum > most ? sum : most;
    }
    buffer_printf(out,
                  "<section><h2>Timeline</h2><p>The tallest bar stands for %" PRIu64 ".</p>\n"
                  "<svg class=\"chart\" viewBox=\"0 0 %d %d\" preserveAspectRatio=\"none\" "
                  "role=\"img\" aria-label=\"Events over time\">\n",
                  most, SUMMARY_SLOTS * 10, CHART_HEIGHT);
    for (size_t slot = 0; slot < SUMMARY_SLOTS; slot++)
        add_bar(summary, slot, most, out);
    buffer_add_text(out, "</svg><div class=\"axis\">");
    for (int64_t left = AXIS_LABELS - 1; left >= 0; left--) {
        buffer_add_text(out, "<span>");
        row_add_time(summary->now_ms - span_ms * left / (AXIS_LABELS - 1), out);
        if (span_ms > HOUR_MS)
            buffer_truncate(out, out->length - strlen(":00"));
        buffer_add_text(out, "</span>");
    }
    buffer_add_text(out, "</div></section>\n");
}

static void add_spark(const struct summary_host *host, const char *class, struct buffer *out)
{
    uint64_t columns[SPARK_COLUMNS];
    const uint64_t most = row_trend(host, columns, SPARK_COLUMNS);

    buffer_printf(out,
                  "<td><svg class=\"%s\" viewBox=\"0 0 %d %d\" aria-hidden=\"true\"><path d=\"",
                  class, SPARK_COLUMNS * 4, SPARK_HEIGHT);
    for (size_t i = 0; i < SPARK_COLUMNS; i++)
        if (columns[i] > 0)
            buffer_printf(out, "M%zu %dh3v-%.0fh-3z", i * 4, SPARK_HEIGHT,
                          height_of(columns[i], most > 4 ? most : 4, SPARK_HEIGHT));
    buffer_add_text(out, "\"/></svg></td>");
}

static void add_fixes(const struct row *row, struct buffer *out)
{
    buffer_add_text(out, "<td class=\"text\">");
    for (size_t i = 0; i < row->fixes.count; i++) {
        const struct slice fix = slice_of(row->fixes.at[i]);
        const char *class = row->tone == TONE_ALLOWED ? "allowed" : "denied";
        buffer_add_text(out, i > 0 ? "<br>" : "");
        if (slice_starts(fix, "allow"))
            markup_add_element(out, "code", "rule", fix);
        else
            markup_add_element(out, "span", row->looks_encoded && i == 0 ? "learned" : class, fix);
    }
    buffer_add_text(out, "</td>");
}

static void add_host(const struct summary *summary, const struct summary_host *host,
                     struct buffer *out)
{
    static const char *const tones[] = {[TONE_REFUSED] = "refused",
                                        [TONE_DENIED] = "denied",
                                        [TONE_WARNING] = "learned",
                                        [TONE_ALLOWED] = "allowed"};
    AUTO_ROW struct row row;

    out->failed |= !row_fill(&row, summary, host);

    const bool only_failed = row.tone == TONE_WARNING && host->counts[EVENT_LEARNED] == 0;
    const char *class = only_failed ? "failed" : tones[row.tone];
    buffer_add_text(out, "<tr>");
    markup_add_element(out, "td", "text host", buffer_slice(&row.cells[COLUMN_HOST]));
    markup_add_element(out, "td", "ports", buffer_slice(&row.cells[COLUMN_PORTS]));
    markup_add_element(out, "td", "number", buffer_slice(&row.cells[COLUMN_COUNT]));
    add_spark(host, class, out);
    buffer_add_text(out, "<td>");
    row_add_time(host->last_ms, out);
    buffer_add_text(out, "</td>");
    markup_add_element(out, "td", "command", buffer_slice(&row.cells[COLUMN_COMMAND]));
    buffer_printf(out, "<td class=\"%s\">", class);
    markup_add_element(out, "span", "tag", buffer_slice(&row.cells[COLUMN_REASON]));
    buffer_add_text(out, "</td>");
    add_fixes(&row, out);
    buffer_add_text(out, "</tr>\n");
}

static void add_hosts(const struct summary *summary, struct buffer *out)
{
    buffer_add_text(out, "<section><h2>Hosts</h2><table>\n<thead><tr><th>Host</th><th>Ports</th>"
                         "<th class=\"number\">Count</th><th>Trend</th><th>Last seen</th>"
                         "<th>Command</th><th>Reason</th><th>Fix</th></tr></thead>\n<tbody>\n");
    for (size_t i = 0; i < summary->host_count && i < HTML_HOSTS_MAX; i++)
        add_host(summary, summary->hosts[i], out);
    buffer_add_text(out, "</tbody></table>\n");
    if (summary->host_count > HTML_HOSTS_MAX || summary->unshown > 0)
        buffer_add_text(out, "<p>There are more hosts than these. Narrow the report with --since, "
                             "--run or --here.</p>\n");
    buffer_add_text(out, "</section>\n");
}

static void add_escalations(const struct summary *summary, struct buffer *out)
{
    struct record record;

    buffer_add_text(out, "<section><h2>Latest escalations</h2><table>\n<thead><tr><th>Time</th>"
                         "<th>Outcome</th><th>Command</th><th>Detail</th></tr></thead>\n<tbody>\n");
    for (size_t i = summary->escalation_count; i-- > 0;) {
        record_unpack(&record, buffer_slice(&summary->escalations[i].packed));
        buffer_add_text(out, "<tr><td>");
        row_add_time(summary->escalations[i].time_ms, out);
        buffer_add_text(out, "</td>");
        markup_add_element(out, "td", "escalation", slice_of(record.outcome));
        markup_add_element(out, "td", "text", slice_of(record.escalated));
        markup_add_element(out, "td", "text", slice_of(record.detail));
        buffer_add_text(out, "</tr>\n");
    }
    buffer_add_text(out, "</tbody></table></section>\n");
}

static void add_suggestions(const struct summary *summary, struct buffer *out)
{
    AUTO_BUFFER struct buffer ini = {0};
    struct slice line;

    suggest_ini(summary, &ini);
    out->failed |= ini.failed;
    buffer_add_text(out, "<section><h2>Suggested rules</h2><pre>");
    for (struct slice rest = buffer_slice(&ini); slice_cut(&rest, '\n', &line);) {
        markup_add_text(out, line);
        buffer_add_byte(out, '\n');
    }
    buffer_add_text(out, "</pre></section>\n");
}

static void add_files(const struct summary *summary, struct buffer *out)
{
    struct record record;

    buffer_add_text(out, "<section><h2>Files</h2><table>\n<thead><tr><th>Path</th><th>Access</th>"
                         "<th>Command</th><th>Reason</th><th>Fix</th></tr></thead>\n<tbody>\n");
    for (size_t i = summary->files.count; i-- > 0;) {
        summary_files_record(&summary->files.at[i], &record);
        buffer_add_text(out, "<tr>");
        markup_add_element(out, "td", "text name", slice_of(record.path));
        markup_add_element(out, "td", "refused", slice_of(record.access));
        markup_add_element(out, "td", "command", slice_of(record.command));
        markup_add_element(out, "td", "text", slice_of(record.detail));
        buffer_add_text(out, "<td class=\"text\">");
        if (record.hint[0] != '\0')
            markup_add_element(out, "code", "rule", slice_of(record.hint));
        if (record.caution[0] != '\0')
            markup_add_element(out, "div", "learned", slice_of(record.caution));
        buffer_add_text(out, "</td></tr>\n");
    }
    buffer_add_text(out, "</tbody></table></section>\n");
}

void html_report(const struct summary *summary, const struct run_list *runs, const char *scope,
                 struct buffer *out)
{
    buffer_add_text(out, opening);
    buffer_add_text(out, style);
    buffer_add_text(out, "<h1>postern report</h1>\n<p>");
    markup_add_text(out, slice_of(scope));
    buffer_add_text(out, ". Made on ");
    row_add_time(summary->now_ms, out);
    buffer_add_text(out, ", local time.</p>\n");
    add_totals(summary, out);
    if (summary->slot_ms > 0)
        add_timeline(summary, out);
    else if (summary->files.count == 0)
        buffer_add_text(out, runs->count > 0 ? "<section>Nothing was refused.</section>\n"
                                             : "<section>No record matches.</section>\n");
    if (summary->host_count > 0)
        add_hosts(summary, out);
    if (summary->files.count > 0)
        add_files(summary, out);
    if (summary->host_count + summary->files.count > 0 && summary->host_count <= HTML_HOSTS_MAX)
        add_suggestions(summary, out);
    html_add_runs(runs, out);
    if (summary->escalation_count > 0)
        add_escalations(summary, out);
    buffer_add_text(out, "</body>\n</html>\n");
}
