/* A review as one page, which has no script and loads nothing. */
#include <stdlib.h>

#include "launcher/workspace/changes/ignored.h"
#include "launcher/workspace/changes/show.h"

enum {
    OPEN_LINES_MAX = 500 /* a longer file starts folded */
};

static const char opening[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<style>\n"
    ":root{color-scheme:light dark;--line:#8884;--dim:#666;--plus:#17692f;--minus:#b3261e}\n"
    "@media(prefers-color-scheme:dark){:root{--dim:#aaa;--plus:#6fd08c;--minus:#ff8f87}}\n"
    "body{font:15px/1.5 system-ui,sans-serif;max-width:72rem;margin:1.5rem auto;padding:0 1rem;"
    "overflow-wrap:anywhere;display:flex;flex-direction:column}\n"
    "h1{font-size:1.4rem;margin:0;order:-3}h2{font-size:1.05rem;margin:1.4rem 0 .4rem}\n"
    "header{order:-2;color:var(--dim)}header p{margin:.2rem 0}ul{margin:.2rem 0}\n"
    "code,table{font:13px/1.45 ui-monospace,monospace}code{unicode-bidi:isolate}\n"
    "details,article{border:1px solid var(--line);border-radius:6px;margin:.3rem 0}\n"
    "summary,article{padding:.4rem .7rem}summary{cursor:pointer;background:#8881}\n"
    "article p{margin:0}small{color:var(--dim)}.guarded{border-color:#c98a00}\n"
    "mark{background:#ffd866;color:#000;border-radius:4px;padding:0 .4rem;font-size:.85rem}\n"
    "ins{color:var(--plus)}del{color:var(--minus)}ins,del{text-decoration:none}\n"
    "table{border-collapse:collapse;width:100%;tab-size:4}td{white-space:pre-wrap;padding:0 "
    ".6rem}\n"
    "th{color:var(--dim);font-weight:400;text-align:right;vertical-align:top;width:2.5rem;"
    "white-space:nowrap;user-select:none;padding:0 .3rem}\n"
    ".added{background:#2ea04326}.removed{background:#f8514926}\n"
    ".hunk{background:#388bfd1a;color:var(--dim)}\n</style>\n";

/* The only way that a command's text reaches the page, and never into an attribute. */
static void put_text(FILE *out, const char *before, struct slice text, const char *after)
{
    AUTO_BUFFER struct buffer visible = {0};

    patch_add_visible(&visible, text);
    (void)fputs(before, out);
    for (const char *at = visible.failed ? "(out of memory)" : buffer_text(&visible); *at != '\0';
         at++) {
        if (strchr("&<>\"'", *at) != NULL)
            (void)fprintf(out, "&#%d;", *at);
        else
            (void)fputc(*at, out);
    }
    (void)fputs(after, out);
}

static void put_move(FILE *out, const struct history *history, const struct move *move)
{
    AUTO_BUFFER struct buffer text = {0};

    history_describe(history, move, &text);
    put_text(out, move->guarded.count > 0 ? "<article class=\"guarded\"><p>" : "<article><p>",
             buffer_slice(&text), "");
    for (size_t i = 0; i < move->guarded.count; i++)
        put_text(out, " <mark>changes ", slice_of(move->guarded.at[i]), "</mark>");
    (void)fputs("</p><ul>\n", out);
    for (const struct commit *commit = move->commits; commit < move->commits + move->shown_count;
         commit++) {
        put_text(out, "<li><code>", refs_short(commit->id), "</code> ");
        put_text(out, "<bdi>", slice_of(commit->subject), "</bdi>");
        put_text(out, " <small><bdi>", slice_of(commit->author), "</bdi>");
        for (size_t i = 0; i < commit->paths.count; i++)
            put_text(out, i == 0 ? "<br><code>" : ", <code>", slice_of(commit->paths.at[i]),
                     "</code>");
        if (commit->path_count > commit->paths.count)
            (void)fprintf(out, " and %zu more", commit->path_count - commit->paths.count);
        (void)fputs("</small></li>\n", out);
    }
    if (move->commit_count > move->shown_count)
        (void)fprintf(out, "<li>and %zu earlier</li>", move->commit_count - move->shown_count);
    (void)fputs("</ul></article>\n", out);
}

static void put_history(FILE *out, const struct review *review)
{
    size_t count = review->notes.count;

    for (size_t i = 0; i < review->history_count; i++)
        count += review->histories[i].count + review->histories[i].problem.length;
    if (count == 0 || !review_names_all(review))
        return;
    (void)fputs("<h2>Git</h2>\n", out);
    for (const struct history *history = review->histories;
         history < review->histories + review->history_count; history++) {
        if (history->problem.length > 0) {
            put_text(out, "<article class=\"guarded\">The commits in ",
                     slice_of(history->repository), "");
            put_text(out, " cannot arrive: ", buffer_slice(&history->problem), "</article>\n");
        }
        for (size_t i = 0; i < history->count; i++)
            put_move(out, history, &history->moves[i]);
    }
    for (size_t i = 0; i < review->notes.count; i++)
        put_text(out, "<article class=\"guarded\">", slice_of(review->notes.at[i]), "</article>\n");
}

static void put_lines(FILE *out, struct slice rest)
{
    unsigned long old_line = 0, new_line = 0;
    struct slice line;

    for (enum line_kind kind = LINE_HEADING; patch_cut_line(&rest, &line, &kind);) {
        char *end;
        if (kind == LINE_HEADING)
            continue;
        if (kind == LINE_HUNK) { /* git's own: "@@ -OLD,COUNT +NEW,COUNT @@" */
            old_line = strtoul(line.at + strlen("@@ -"), &end, 10);
            new_line = strtoul(strchrnul(end, '+'), NULL, 10);
        }
        if (kind == LINE_HUNK || slice_starts(line, "\\"))
            (void)fputs("<tr class=\"hunk\"><th><th>", out);
        else if (kind == LINE_ADDED)
            (void)fprintf(out, "<tr class=\"added\"><th><th>%lu", new_line++);
        else if (kind == LINE_REMOVED)
            (void)fprintf(out, "<tr class=\"removed\"><th>%lu<th>", old_line++);
        else
            (void)fprintf(out, "<tr><th>%lu<th>%lu", old_line++, new_line++);
        put_text(out, "<td>", line, "</tr>\n");
    }
}

static void put_file(FILE *out, const struct review *review, const struct patch_file *file)
{
    AUTO_BUFFER struct buffer more = {0};
    const struct change *change = file->change;
    const char *remark = review_remark(review, change);
    const size_t lines = file->added + file->removed;

    show_describe_file(file, &more);
    (void)fprintf(out, "<%s%s%s>%s", lines > 0 ? "details" : "article",
                  remark[0] != '\0' ? " class=\"guarded\"" : "",
                  lines > 0 && lines <= OPEN_LINES_MAX ? " open" : "",
                  lines > 0 ? "<summary>" : "");
    put_text(out, "<code>", slice_of(change->path), "</code>");
    (void)fprintf(
        out, " <small>%s%s%s</small>", more.length > 0 ? more.at : change_verb(change),
        S_ISLNK(change->new_mode != 0 ? change->new_mode : change->old_mode) ? ", symbolic link"
        : change->old_mode == 0 && S_ISREG(change->new_mode) && (change->new_mode & S_IXUSR) != 0
            ? ", executable"
            : "",
        file->is_binary ? ", binary" : "");
    if (lines > 0)
        (void)fprintf(out, " <ins>+%zu</ins> <del>&minus;%zu</del>", file->added, file->removed);
    if (remark[0] != '\0')
        (void)fprintf(out, " <mark>%s</mark>", remark);
    if (lines > 0) {
        (void)fputs("</summary><table>\n", out);
        put_lines(out, buffer_slice(&file->text));
    }
    (void)fputs(lines > 0 ? "</table></details>\n" : "</article>\n", out);
}

static bool put_ignored(FILE *out, const struct review *review)
{
    size_t count;
    struct ignored_group *groups = ignored_group(review, &count);
    const bool is_put = groups != NULL;

    for (size_t i = 0; is_put && i < count; i++) {
        AUTO_BUFFER struct buffer text = {0};
        ignored_describe(&groups[i], false, &text);
        put_text(out, i == 0 ? "<h2>Ignored by git</h2><ul>\n<li><code>" : "<li><code>",
                 buffer_slice(&text), i + 1 == count ? "</code></li></ul>\n" : "</code></li>\n");
    }
    free(groups);
    return is_put;
}

bool show_html(struct review *review, FILE *out, struct fault *fault)
{
    AUTO_PATCH struct patch patch = {.review = review};
    AUTO_BUFFER struct buffer title = {0};
    size_t files = 0, added = 0, removed = 0;

    show_title(review->set, &title);
    (void)fputs(opening, out);
    put_text(out, "<title>Changes in ", buffer_slice(&title), "</title>\n");
    put_text(out, "<h1>Changes in ", buffer_slice(&title), "</h1>\n");
    put_history(out, review);
    for (const struct patch_file *file; (file = patch_next(&patch, fault)) != NULL; files++) {
        (void)fputs(files == 0 ? "<h2>Files</h2>\n" : "", out);
        put_file(out, review, file);
        added += file->added;
        removed += file->removed;
    }
    if (patch.failed || !(put_ignored(out, review) || fault_memory(fault)))
        return false;
    /* The totals are known only now. The style sheet moves them to the top. */
    put_text(out, "<header><p><code>", slice_of(review->tree->path), "</code></p>");
    (void)fprintf(
        out, "<p>%zu file%s changed, <ins>+%zu</ins> <del>&minus;%zu</del></p></header>\n</html>\n",
        files, files == 1 ? "" : "s", added, removed);
    return true;
}
