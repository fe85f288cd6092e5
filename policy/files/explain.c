#include "policy/files/explain.h"

#include <string.h>
#include <unistd.h>

#include "policy/files/environment.h"
#include "policy/files/origin.h"

static void show_setting(const struct view *view, const char *key, const char *path,
                         struct buffer *text)
{
    const char *quote = strpbrk(path, " ,;#") != NULL ? "\"" : "";

    buffer_printf(text, view->policy->only ? "--%s %s" : "%s = %s", key, quote);
    path_show(text, path, view->manifest->home);
    buffer_add_text(text, quote);
}

static void show_reason(const struct view *view, const struct entry *entry, struct buffer *text)
{
    buffer_add_text(text, access_reason_text(entry->reason));
    if (entry->origin.layer != LAYER_DEFAULT) {
        buffer_add_text(text, ", ");
        origin_show(view->policy, entry->origin, text);
    }
}

void explain_cause(const struct view *view, const struct entry *entry, const char *real,
                   struct buffer *text)
{
    if (entry->access == ACCESS_HOME) {
        buffer_add_text(text, "the sandbox has a private home in place of the real one");
    } else if (access_is_private(entry->access)) {
        buffer_printf(text, "the sandbox has a %s of its own", entry->path);
    } else if (entry->reason == REASON_ROOT || entry->reason == REASON_HOME) {
        buffer_add_text(text, entry->access == ACCESS_WRITE
                                  ? "mode = network leaves files as they are outside"
                                  : "the system is read-only");
    } else {
        if (strcmp(entry->path, real) != 0) {
            path_show(text, entry->path, view->manifest->home);
            buffer_add_text(text, ": ");
        }
        show_reason(view, entry, text);
    }
}

bool explain_is_git_control(const char *relative)
{
    return strcmp(path_name(relative), "config") == 0 || path_within(relative, "hooks") ||
           strstr(relative, "/hooks") != NULL;
}

static void show_line_to_add(const struct view *view, const struct entry *entry, const char *real,
                             bool write, struct buffer *text)
{
    const bool in_git = entry->reason == REASON_GIT || entry->reason == REASON_GIT_LFS ||
                        entry->reason == REASON_REPOSITORY;
    const bool commits = in_git && !explain_is_git_control(path_after(real, entry->path));
    const bool runs_code = (in_git && !commits) || entry->reason == REASON_RUNS_CODE ||
                           entry->reason == REASON_WORKSPACE_POLICY ||
                           entry->reason == REASON_GIT_CONTROL || access_replaces(entry->access);

    if (view->policy->only)
        buffer_add_text(text, "To allow it, add the option ");
    else
        buffer_printf(text, "To allow it, add under [filesystem] in %s: ",
                      view->policy->places.user_file_shown);
    if (commits)
        buffer_add_text(text,
                        view->policy->only ? "--set filesystem.git=writable" : "git = writable");
    else
        show_setting(view, write ? "write" : "read", real, text);
    buffer_add_byte(text, '\n');
    if (write && runs_code)
        buffer_add_text(text, "That lets the command leave code there that runs outside later.\n");
}

static void show_fix(const struct view *view, const struct entry *entry, const char *real,
                     bool write, struct buffer *text)
{
    const struct policy *policy = view->policy;
    const enum rank rank =
        access_is_guard(entry->access) ? access_rank(entry->reason) : RANK_DEFAULT;

    if (rank == RANK_OWN || entry->access == ACCESS_FORBID)
        buffer_add_text(text, "No line changes that.\n");
    else if (write && policy->filesystem.read_only && policy->places.workspace != NULL &&
             path_within(real, policy->places.workspace))
        buffer_add_text(text, "To allow it, leave out --read-only, or the read_only line.\n");
    else if (rank == RANK_LINE)
        buffer_add_text(text, "To allow it, remove that line.\n");
    else if (entry->access != ACCESS_BLOCK && entry->access != ACCESS_PROCESSES &&
             entry->reason != REASON_LOCKED && entry->reason != REASON_TOO_DEEP)
        show_line_to_add(view, entry, real, write, text);
}

bool explain_route(const struct view *view, const struct route *route, bool write,
                   struct buffer *text)
{
    /* A dotfile is copied from wherever its link leads. */
    const bool copied =
        route->links.count > 0 && view_find(view, route->links.at[0])->access == ACCESS_COPY;
    const char *judged = copied ? route->links.at[0] : route->real;
    const struct entry *entry = view_find(view, judged);
    const bool allowed = view_allows(view, judged, write);

    buffer_printf(text, "%s: %s ", allowed ? "allowed" : "refused", write ? "write" : "read");
    path_show(text, route->real, view->manifest->home);
    buffer_add_text(text, entry->access == ACCESS_HIDE ? " (hidden; " : " (");
    explain_cause(view, entry, route->real, text);
    buffer_add_text(text, ")\n");
    if (allowed)
        return true;
    if (write && (entry->access == ACCESS_HOME || entry->access == ACCESS_COPY))
        buffer_add_text(text, "A write there lands in the private home, and is kept.\n");
    if (write && entry->access == ACCESS_REPLACE_WRITABLE)
        buffer_add_text(text, "A write there lands in the copy, and waits for postern apply.\n");
    if (write && entry->access == ACCESS_REPLACE_BY_LINK)
        buffer_add_text(text, "A write there lands in a private copy. Only tracking is kept.\n");
    if (write && (entry->access == ACCESS_TEMPORARY || entry->access == ACCESS_OVERLAY))
        buffer_add_text(text, "A write there succeeds, and is discarded when the run ends.\n");
    show_fix(view, entry, route->real, write, text);
    return false;
}

static void describe_entry(const struct view *view, const struct entry *entry, struct buffer *text)
{
    buffer_add_text(text, ";   ");
    path_show(text, entry->path, view->manifest->home);
    buffer_add_text(text, " (");
    show_reason(view, entry, text);
    buffer_add_byte(text, ')');
    if (entry->access == ACCESS_HIDE && !entry->required) {
        buffer_add_text(text, "; to show it: ");
        show_setting(view, "read", entry->path, text);
    }
    buffer_add_byte(text, '\n');
}

static void describe_names(const char *heading, const struct list *names, struct buffer *text)
{
    enum {
        WIDTH = 96
    };
    size_t column = WIDTH;

    if (names->count == 0)
        return;
    buffer_printf(text, "; %s", heading);
    for (size_t i = 0; i < names->count; i++) {
        if (column + strlen(names->at[i]) >= WIDTH) {
            buffer_add_text(text, "\n;  ");
            column = 0;
        }
        buffer_add_byte(text, ' ');
        buffer_add_visible(text, slice_of(names->at[i]));
        column += strlen(names->at[i]) + 1;
    }
    buffer_add_byte(text, '\n');
}

void explain_view(const struct view *view, struct buffer *text)
{
    static const struct {
        enum access access;
        const char *heading;
    } groups[] = {
        {ACCESS_WRITE, "Writable"},
        {ACCESS_HOME, "Replaced by a private home that is kept between runs"},
        {ACCESS_TEMPORARY, "Private, and discarded after each run"},
        {ACCESS_READ, "Read-only"},
        {ACCESS_COPY, "Copied"},
        {ACCESS_PROTECT, "Protected"},
        {ACCESS_REPLACE_BY_LINK, "Replaced by a private copy"},
        {ACCESS_HIDE, "Hidden"},
    };
    AUTO_LIST struct list dropped = {0};

    for (size_t group = 0; group < COUNT_OF(groups); group++) {
        bool first = true;
        VIEW_EACH (entry, view) {
            if (entry->access != groups[group].access ||
                (entry->type == 0 && access_rank(entry->reason) != RANK_LINE &&
                 access_is_guard(entry->access)))
                continue;
            if (first)
                buffer_printf(text, "; %s:\n", groups[group].heading);
            first = false;
            describe_entry(view, entry, text);
        }
    }
    describe_names("Blocked programs (allow_commands = NAME lifts one):", &view->manifest->blocked,
                   text);
    environment_filter(view->policy, environ, NULL, &dropped);
    describe_names("Variables that are dropped (pass = NAME lets one in):", &dropped, text);
}

void explain_writable(const struct view *view, bool has_no_tmp, struct list *paths)
{
    VIEW_EACH (entry, view) {
        AUTO_BUFFER struct buffer text = {0};
        const bool is_private =
            entry->access == ACCESS_HOME || (entry->access == ACCESS_TEMPORARY && !has_no_tmp);
        if (!is_private && (entry->access != ACCESS_WRITE || entry->reason == REASON_HOST_RUN))
            continue;
        path_show(&text, entry->path, view->manifest->home);
        list_printf(paths, "%s%s", buffer_text(&text), is_private ? " (private)" : "");
    }
    if (has_no_tmp)
        list_add(paths, slice_of("$TMPDIR (private)"));
}

void explain_credentials(const struct view *view, struct buffer *text)
{
    size_t known = 0;
    size_t found = 0;

    if (view->policy->sandbox.mode == MODE_NETWORK) {
        buffer_add_text(text,
                        "files are readable as outside (mode = network); variables are filtered");
        return;
    }
    VIEW_EACH (entry, view) {
        if (entry->access != ACCESS_HIDE || entry->type == 0)
            continue;
        known += entry->reason == REASON_CREDENTIAL;
        found += entry->reason == REASON_WORKSPACE_CREDENTIAL;
    }
    buffer_printf(text,
                  "home is private; %zu well-known place%s and %zu in the workspace are hidden; "
                  "variables are filtered",
                  known, known == 1 ? "" : "s", found);
}
