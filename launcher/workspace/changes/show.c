/* The forms of a review that are plain text. All that is not patch is a comment to git apply. */
#include "launcher/workspace/changes/show.h"

#include <stdarg.h>
#include <stdlib.h>

#include "launcher/workspace/changes/git_part.h"
#include "launcher/workspace/changes/ignored.h"
#include "launcher/workspace/changes/snapshot.h"

#define PLAIN ""
#define BOLD "\033[1m"
#define WARNING "\033[1;33m"
#define RESET "\033[m"

enum {
    STAT_NAME_COLUMNS = 50
};

struct printer {
    FILE *out;
    struct show_style style;
    const char *margin;
};

/* One line, in which nothing that came from a command is obeyed. */
__attribute__((format(printf, 3, 4))) static void say(const struct printer *printer,
                                                      const char *colour, const char *format, ...)
{
    AUTO_BUFFER struct buffer visible = {0};
    const bool coloured = printer->style.has_colour && colour[0] != '\0';
    char *text = NULL;
    va_list values;

    va_start(values, format);
    const int length = vasprintf(&text, format, values);
    va_end(values);
    if (length >= 0) {
        buffer_add_visible(&visible, slice_of(text));
        free(text);
    }
    (void)fprintf(printer->out, "%s%s%s%s\n", coloured ? colour : "", printer->margin,
                  length < 0 || visible.failed ? "(out of memory)" : buffer_text(&visible),
                  coloured ? RESET : "");
}

void show_title(const struct changeset *set, struct buffer *text)
{
    buffer_printf(text, "%s%s", set->run == 0 ? "draft " : "", set->name);
}

void show_describe_file(const struct patch_file *file, struct buffer *text)
{
    const struct change *change = file->change;
    const unsigned old_mode = change->old_mode & ACCESSPERMS,
                   new_mode = change->new_mode & ACCESSPERMS;

    if (file->omitted != NULL)
        buffer_printf(text, "%s; %s", change_verb(change), file->omitted);
    else if (!change_has_content(change) && (change->old_mode == 0 || change->new_mode == 0))
        buffer_printf(text, "folder %s", change_verb(change));
    else if ((change->old_mode & S_IFMT) == (change->new_mode & S_IFMT) && old_mode != new_mode)
        buffer_printf(text, "mode %03o to %03o", old_mode, new_mode);
}

static void say_commits(const struct printer *printer, const struct move *move, bool with_paths)
{
    for (const struct commit *commit = move->commits; commit < move->commits + move->shown_count;
         commit++) {
        say(printer, PLAIN, "  %.*s %s (%s)", SLICE_ARGS(refs_short(commit->id)), commit->subject,
            commit->author);
        for (size_t i = 0; with_paths && i < commit->paths.count; i++)
            say(printer, PLAIN, "      %s", commit->paths.at[i]);
        if (with_paths && commit->path_count > commit->paths.count)
            say(printer, PLAIN, "      and %zu more", commit->path_count - commit->paths.count);
    }
    if (move->commit_count > move->shown_count)
        say(printer, PLAIN, "  and %zu earlier", move->commit_count - move->shown_count);
}

static void say_history(const struct printer *printer, const struct review *review, bool with_paths)
{
    for (const struct history *history = review->histories;
         history < review->histories + review->history_count; history++) {
        if (history->problem.length > 0)
            say(printer, WARNING, "the commits in %s cannot arrive: %s", history->repository,
                buffer_text(&history->problem));
        for (const struct move *move = history->moves; move < history->moves + history->count;
             move++) {
            AUTO_BUFFER struct buffer text = {0};
            history_describe(history, move, &text);
            say(printer, BOLD, "%s%s", review->is_reversed ? "takes back: " : "",
                buffer_text(&text));
            for (size_t i = 0; i < move->guarded.count && !review->is_reversed; i++)
                say(printer, WARNING, "  ! it changes %s, which is guarded", move->guarded.at[i]);
            say_commits(printer, move, with_paths);
        }
    }
    for (size_t i = 0; i < review->notes.count; i++)
        say(printer, WARNING, "%s", review->notes.at[i]);
}

static bool say_ignored(const struct printer *printer, const struct review *review,
                        struct fault *fault)
{
    size_t count;
    struct ignored_group *groups = ignored_group(review, &count);

    for (size_t i = 0; groups != NULL && i < count; i++) {
        AUTO_BUFFER struct buffer text = {0};
        ignored_describe(&groups[i], review->is_reversed, &text);
        say(printer, PLAIN, "ignored   %s", buffer_text(&text));
    }

    const bool said = groups != NULL;
    free(groups);
    return said || fault_memory(fault);
}

static void say_heading(const struct printer *printer, const struct review *review)
{
    if (review->set->run != 0 && snapshot_is_undone(review->set))
        say(printer, WARNING, "%s has been undone", review->set->name);
    if (review->set->run == 0 && changeset_is_running(review->set))
        say(printer, WARNING, "draft %s is still running", review->set->name);
    if (review_names_all(review))
        say_history(printer, review, true);
}

static void write_file(const struct printer *printer, const struct patch_file *file)
{
    static const char *const colours[] = {[LINE_HEADING] = BOLD,
                                          [LINE_HUNK] = "\033[36m",
                                          [LINE_CONTEXT] = PLAIN,
                                          [LINE_ADDED] = "\033[32m",
                                          [LINE_REMOVED] = "\033[31m"};
    struct slice rest = buffer_slice(&file->text), line;
    AUTO_BUFFER struct buffer text = {0};

    if (!printer->style.is_read) {
        (void)fwrite(rest.at, 1, rest.length, printer->out);
        return;
    }
    for (enum line_kind kind = LINE_HEADING; patch_cut_line(&rest, &line, &kind);) {
        const bool coloured = printer->style.has_colour && kind != LINE_CONTEXT;
        buffer_truncate(&text, 0);
        patch_add_visible(&text, line);
        (void)fprintf(printer->out, "%s%s%s\n", coloured ? colours[kind] : "",
                      text.failed ? "(out of memory)" : buffer_text(&text), coloured ? RESET : "");
    }
}

bool show_patch(struct review *review, struct show_style style, FILE *out, struct fault *fault)
{
    const struct printer printer = {out, style, "# "};
    AUTO_PATCH struct patch patch = {.review = review, .with_binary_data = !style.is_read};

    say_heading(&printer, review);
    for (const struct patch_file *file;
         !ferror(out) && (file = patch_next(&patch, fault)) != NULL;) {
        AUTO_BUFFER struct buffer text = {0};
        const char *remark = review_remark(review, file->change);
        show_describe_file(file, &text);
        if (remark[0] != '\0')
            say(&printer, WARNING, "! %s: %s", file->change->path, remark);
        if (text.length > 0)
            say(&printer, BOLD, "%s: %s", file->change->path, buffer_text(&text));
        write_file(&printer, file);
    }
    return !patch.failed && say_ignored(&printer, review, fault);
}

bool show_stat(struct review *review, struct show_style style, FILE *out, struct fault *fault)
{
    const struct printer printer = {out, style, ""};
    AUTO_PATCH struct patch patch = {.review = review};
    size_t files = 0, added = 0, removed = 0;

    say_heading(&printer, review);
    for (const struct patch_file *file;
         !ferror(out) && (file = patch_next(&patch, fault)) != NULL;) {
        AUTO_BUFFER struct buffer text = {0}, more = {0};
        const char *remark = review_remark(review, file->change);
        show_describe_file(file, &more);
        if (file->is_binary)
            buffer_add_text(&text, " binary");
        else if (file->added + file->removed > 0)
            buffer_printf(&text, " +%zu -%zu", file->added, file->removed);
        if (more.length > 0)
            buffer_printf(&text, " %s", buffer_text(&more));
        say(&printer, remark[0] != '\0' ? WARNING : PLAIN, "%-9s %-*s |%s%s%s",
            change_verb(file->change), STAT_NAME_COLUMNS, file->change->path, buffer_text(&text),
            remark[0] != '\0' ? " ! " : "", remark);
        files++;
        added += file->added;
        removed += file->removed;
    }
    if (patch.failed || !say_ignored(&printer, review, fault))
        return false;
    say(&printer, BOLD, "%zu file%s changed, +%zu -%zu", files, files == 1 ? "" : "s", added,
        removed);
    return true;
}

static const char *plan_verb(const struct review *review, const struct change *change)
{
    if (!review->is_reversed)
        return change->old_mode == 0 ? "add" : change->new_mode == 0 ? "delete" : "modify";
    return change->new_mode == 0 ? "remove" : "restore";
}

bool show_plan(struct review *review, bool with_history, struct fault *fault)
{
    const struct printer printer = {stdout, {.is_read = true}, "  "};
    const struct changes *changes = &review->changes;
    size_t git_files = 0;

    if (review->is_reversed)
        printf("Undoing %s. Your own edits during that run are among these:\n", review->set->name);
    else
        printf(review->set->run == 0 ? "Draft %s:\n" : "Bringing back what %s did:\n",
               review->set->name);
    for (size_t i = 0; i < 2 * changes->count; i++) {
        const struct change *change = &changes->at[i < changes->count ? i : i - changes->count];
        const char *remark = review_remark(review, change);
        if ((change->rule != RULE_FREE) != (i < changes->count) || change->state == CHANGE_DONE)
            continue;
        git_files += change->part != PART_NONE && change->is_chosen && change_has_content(change);
        if (review_shows(review, change) && change->ignored == 0 && change->state != CHANGE_BARRED)
            say(&printer, PLAIN, "%-9s %s%s%s%s", plan_verb(review, change), change->path,
                change_has_content(change) ? "" : "/", remark[0] != '\0' ? "  ! " : "", remark);
    }
    if (!say_ignored(&printer, review, fault))
        return false;
    if (review->set->run != 0 && git_files > 0)
        say(&printer, PLAIN, "git's refs, index and objects: %zu file%s", git_files,
            git_files == 1 ? "" : "s");
    if (with_history)
        say_history(&printer, review, false);
    return fflush(stdout) == 0 || fault_errno(fault, "cannot write to standard output");
}
