/* postern log: what was refused, and the line that would allow it. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "launcher/cli/recheck.h"
#include "logs/inside.h"
#include "logs/report/html.h"
#include "logs/report/listing.h"
#include "logs/report/row.h"
#include "logs/report/suggest.h"
#include "logs/report/table.h"
#include "policy/base/naming.h"
#include "policy/base/storage.h"

static bool print_text(const struct buffer *text, struct fault *fault)
{
    if (text->failed)
        return fault_memory(fault);
    (void)fputs(buffer_text(text), stdout);
    return true;
}

static bool needs_a_rule(const struct summary *summary)
{
    for (size_t i = 0; i < summary->host_count; i++)
        for (size_t k = 0; k < summary->hosts[i]->cause_count; k++)
            if (summary->hosts[i]->causes[k].needs_rule)
                return true;
    return false;
}

static bool show_table(const struct query *query, const struct summary *summary,
                       struct fault *fault)
{
    const struct display display = display_of_output();
    AUTO_BUFFER struct buffer note = {0};

    if (summary->slot_ms == 0 && summary->files.count == 0) {
        printf(query->filter.hidden_events != 0 ? "Nothing was refused (%s).\n"
                                                : "There are no records (%s).\n",
               buffer_text(&query->scope));
        return true;
    }
    if (!table_print(summary, &display))
        return fault_memory(fault);
    if (summary->host_count == 0)
        return true;

    buffer_add_text(&note, "The trend starts ");
    row_add_age(summary->slot_ms * SUMMARY_SLOTS, &note);
    buffer_add_byte(&note, '.');
    if (needs_a_rule(summary))
        buffer_add_text(&note, query->policy != NULL
                                   ? " To apply a fix: postern allow HOST[:PORT], or postern review"
                                   : " To apply a fix, ask the user to run outside the sandbox: "
                                     "postern allow HOST[:PORT]");
    (void)putchar('\n');
    table_print_note(buffer_text(&note), &display);
    return true;
}

static bool write_report(const struct query *query, const struct summary *summary,
                         const struct run_list *runs, const char *path, struct fault *fault)
{
    AUTO_BUFFER struct buffer page = {0}, file = {0};

    html_report(summary, runs, buffer_text(&query->scope), &page);
    if (page.failed || strcmp(path, "-") == 0)
        return print_text(&page, fault);
    buffer_add_text(&file, path);
    if (!naming_accept(&file, fault) ||
        !storage_replace_nofollow(buffer_text(&file), buffer_slice(&page), 0600, fault))
        return false;
    fault_say("wrote %s", path);
    return true;
}

static bool show_summary(struct query *query, struct reader *reader,
                         const struct arguments *arguments, struct fault *fault)
{
    AUTO_SUMMARY struct summary *summary = summary_new();
    AUTO_RUN_LIST struct run_list runs = {0};
    AUTO_BUFFER struct buffer ini = {0};
    const char *html = arguments_value(arguments, "html");
    const struct rules *rules = query_rules(query, fault);

    if (summary == NULL)
        return fault_memory(fault);
    if (rules == NULL ||
        !(html != NULL ? reader_list_runs(reader, &query->filter, summary, &runs, fault)
                       : reader_summarize(reader, &query->filter, summary, fault)))
        return false;
    if (query->policy != NULL)
        recheck_summary(arguments, query->policy, summary);
    else
        summary_judge(summary, rules);
    if (summary->files.has_dropped)
        fault_say("there are too many files to hold: the oldest are left out; narrow it with "
                  "--since, --run or --here");
    if (summary->unshown > 0)
        fault_say("there are too many hosts to hold: %" PRIu64 " requests to those that are neither"
                  " recent nor frequent are left out; narrow it with --since, --run or --here",
                  summary->unshown);

    if (html != NULL)
        return write_report(query, summary, &runs, html, fault);
    if (!arguments_has(arguments, "suggest"))
        return show_table(query, summary, fault);
    suggest_ini(summary, &ini);
    return print_text(&ini, fault);
}

static bool show_runs(const struct query *query, struct reader *reader, bool as_json,
                      struct fault *fault)
{
    const struct display display = display_of_output();
    AUTO_RUN_LIST struct run_list runs = {0};
    AUTO_BUFFER struct buffer text = {0};

    if (!reader_list_runs(reader, &query->filter, NULL, &runs, fault))
        return false;
    if (runs.has_more)
        fault_say("only the latest %d runs are listed; narrow it with --here or --run", RUNS_MAX);
    if (as_json)
        run_list_add_json(&runs, &text);
    else if (runs.count > 0)
        run_list_add_table(&runs, &display, &text);
    else
        buffer_printf(&text, "No run has a record (%s).\n", buffer_text(&query->scope));
    return print_text(&text, fault);
}

static bool show_records(struct query *query, struct reader *reader,
                         const struct arguments *arguments, struct fault *fault)
{
    const bool as_json = arguments_has(arguments, "json");

    if (arguments_has(arguments, "runs"))
        return show_runs(query, reader, as_json, fault);
    return as_json ? listing_print(query, reader, fault)
                   : show_summary(query, reader, arguments, fault);
}

static bool show(struct query *query, const struct arguments *arguments, struct fault *fault)
{
    const bool as_json = arguments_has(arguments, "json");
    uint64_t told = 0;

    if (arguments_has(arguments, "follow"))
        return listing_follow(query, as_json, fault);

    AUTO_READER struct reader *reader = query_open(query, fault);
    if (reader == NULL || !show_records(query, reader, arguments, fault))
        return false;
    if (reader_left_files_out(reader))
        fault_say("only the newest %d files of the log were read", READER_FILES_MAX);
    if (fflush(stdout) == 0 && !ferror(stdout))
        listing_note_skipped(reader, &told);
    return true;
}

static enum status prepare(struct query *query, const struct arguments *arguments,
                           struct fault *fault)
{
    const struct query_terms terms = {.since = arguments_value(arguments, "since"),
                                      .run = arguments_value(arguments, "run"),
                                      .here = arguments_has(arguments, "here"),
                                      .all = arguments_has(arguments, "all")};

    if (!inside_sandbox() || arguments_has(arguments, "log")) {
        query->policy = options_load_policy(arguments, 0, fault);
        if (query->policy == NULL)
            return STATUS_USAGE;
    }
    return query_prepare(query, &terms, fault);
}

static int log_main(const struct arguments *arguments)
{
    const bool runs = arguments_has(arguments, "runs");
    const bool lists =
        runs || arguments_has(arguments, "json") || arguments_has(arguments, "follow");
    AUTO_QUERY struct query query = {0};
    struct fault fault;

    if (lists + arguments_has(arguments, "suggest") + arguments_has(arguments, "html") > 1)
        return command_misused(arguments->command,
                               "--suggest and --html go with no other form of output");
    if (runs && arguments_has(arguments, "follow"))
        return command_misused(arguments->command, "--runs does not go with --follow");

    enum status status = prepare(&query, arguments, &fault);
    if (status == STATUS_OK && !show(&query, arguments, &fault))
        status = STATUS_FAILED;
    if (status != STATUS_OK)
        fault_say("%s", fault.text);
    return (int)status;
}

static const struct flag flags[] = {
    {"since", "WHEN", "10m, 2h, 7d, 14:30, 2026-12-25, today, yesterday"},
    {"run", "ID", "one run only; \"last\" is the one that logged last"},
    {"here", NULL, "this workspace only"},
    {"all", NULL, "allowed, failed and muted requests and escalations too"},
    {"runs", NULL, "list the runs, with their hosts, files and bytes"},
    {"follow", NULL, "print records as they are written"},
    {"json", NULL, "print the records themselves, one a line"},
    {"suggest", NULL, "print the rules that would allow them, as INI"},
    {"html", "FILE", "write a report, with a timeline and each run"},
    {NULL, NULL, NULL},
};

const struct command cmd_log = {
    .name = "log",
    .summary = "show what was refused, and the line that would allow it",
    .details = "Shows refused and learned hosts, the latest last, and the files that run --trace\n"
               "recorded. Inside a sandbox it shows the hosts of that run alone, and no files.\n"
               "The records are described in postern-log(5).\n\n"
               "Examples:\n"
               "  postern log --since 1h\n"
               "  postern log --runs --here\n"
               "  postern log --run last --suggest\n"
               "  postern log --follow --all\n"
               "  postern log --here --all --html report.html\n",
    .flags = flags,
    .shared_flags = FLAGS_FILES | FLAGS_LOG,
    .main = log_main,
};
