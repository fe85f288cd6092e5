/* Puts a plan into words, for `check`, `config` and `doctor`. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/files/environment.h"
#include "policy/files/layout.h"

static const char *const reasons[] = {
    [REASON_LINE] = "named",
    [REASON_SYSTEM] = "the system",
    [REASON_PRIVATE] = "private to the sandbox",
    [REASON_WORKSPACE] = "the workspace",
    [REASON_REPOSITORY] = "the workspace's repository",
    [REASON_TOOLCHAIN] = "on PATH or part of a toolchain",
    [REASON_DOTFILE] = "a harmless dotfile, copied into the private home",
    [REASON_MIRROR] = "the mirrors that postern init found, copied into the private home",
    [REASON_CACHE] = "a trusted cache",
    [REASON_STATE] = "a state folder",
    [REASON_CREDENTIAL] = "a well-known place for credentials",
    [REASON_FOUND] = "a credential in the workspace",
    [REASON_LOCKED] = "a folder that cannot be searched; chmod u+rx opens it",
    [REASON_TRIGGER] = "other tools run code from it",
    [REASON_GIT] = "git is read-only",
    [REASON_GIT_CONTROL] = "git runs code from it",
    [REASON_BLOCKED] = "a blocked program",
    [REASON_OWN_FOLDER] = "postern's own folder",
    [REASON_POLICY] = "part of postern's policy",
    [REASON_LOG] = "postern's log",
    [REASON_PROGRAM] = "a program that runs outside",
    [REASON_SECRET] = "it holds a secret of postern's",
};

static const char *const keys[] = {
    [ENTRY_LINK] = "read",   [ENTRY_READ] = "read",       [ENTRY_SOCKET] = "sockets",
    [ENTRY_WRITE] = "write", [ENTRY_PROTECT] = "protect", [ENTRY_HIDE] = "hide",
};

static void show_setting(const struct plan *plan, const char *key, const char *path,
                         struct buffer *text)
{
    const char *quote = strpbrk(path, " ,;#") != NULL ? "\"" : "";

    buffer_printf(text, "%s = %s", key, quote);
    path_show(text, path, plan->reach.home);
    buffer_add_text(text, quote);
}

static void show_reason(const struct plan *plan, const struct entry *entry, struct buffer *text)
{
    if (entry->reason == REASON_LINE)
        buffer_printf(text, "a %s line", keys[entry->kind]);
    else
        buffer_add_text(text, reasons[entry->reason]);
    if (entry->origin.layer != LAYER_DEFAULT) {
        buffer_add_text(text, ", ");
        layout_show_origin(plan, entry->origin, text);
    }
}

static void show_cause(const struct plan *plan, const struct entry *entry, const char *real,
                       struct buffer *text)
{
    if (entry->kind == ENTRY_HOME) {
        buffer_add_text(text, "the sandbox has a private home in place of the real one");
    } else if (entry->reason == REASON_PRIVATE) {
        buffer_printf(text, "the sandbox has a %s of its own", entry->path);
    } else if (entry->above == NULL && entry->reason == REASON_SYSTEM) {
        buffer_add_text(text, entry->kind == ENTRY_WRITE
                                  ? "mode = network leaves files as they are outside"
                                  : "the system is read-only");
    } else {
        if (strcmp(entry->path, real) != 0) {
            path_show(text, entry->path, plan->reach.home);
            buffer_add_text(text, ": ");
        }
        show_reason(plan, entry, text);
    }
}

/* For a path in a repository, or in that of one of its submodules. */
static bool is_git_control(const char *relative)
{
    return strcmp(path_name(relative), "config") == 0 || path_within(relative, "hooks") ||
           strstr(relative, "/hooks") != NULL;
}

static void show_fix(const struct plan *plan, const struct entry *entry, const char *real,
                     bool write, struct buffer *text)
{
    const bool guard = entry_is_guard(entry);
    const bool commits =
        entry->reason == REASON_GIT && !is_git_control(path_after(real, entry->path));
    const bool runs_code = entry->reason == REASON_TRIGGER || entry->reason == REASON_GIT_CONTROL ||
                           (entry->reason == REASON_GIT && !commits);

    if (guard && entry->reason >= REASON_OWN_FOLDER) {
        buffer_add_text(text, "No line changes that.\n");
    } else if (guard && entry->reason == REASON_LINE) {
        buffer_add_text(text, "To allow it, remove that line.\n");
    } else if (entry->kind != ENTRY_BLOCK && entry->kind != ENTRY_PROCESSES) {
        buffer_add_text(text, "To allow it, add under [filesystem] in ");
        buffer_printf(text, "%s: ", plan->policy->places.user_file_shown);
        if (commits)
            buffer_add_text(text, "git = writable");
        else
            show_setting(plan, write ? "write" : "read", real, text);
        buffer_add_byte(text, '\n');
        if (write && runs_code)
            buffer_add_text(text,
                            "That lets the command leave code there that runs outside later.\n");
    }
}

static bool is_seen(const void *plan, const char *link)
{
    const struct entry *entry = layout_find(plan, link, true);

    return entry_shows_host(entry) || entry->kind == ENTRY_LINK;
}

static bool allows(const struct entry *entry, const char *real, bool write)
{
    if (entry->kind == ENTRY_DEVICES)
        return known_has(known_devices, real);
    if (write)
        return entry->kind == ENTRY_WRITE;
    return entry_shows_host(entry) || entry->kind == ENTRY_COPY || entry->kind == ENTRY_PROCESSES;
}

bool plan_check(const struct plan *plan, const char *path, bool write, bool from_inside,
                struct buffer *text)
{
    AUTO_ROUTE struct route route = {.may_follow = from_inside ? is_seen : NULL, .context = plan};
    char here[PATH_MAX] = "/";

    if ((path[0] != '/' && getcwd(here, sizeof(here)) == NULL) ||
        !path_resolve(here, path, &route)) {
        buffer_printf(text, "refused: cannot follow that path: %s\n", strerror(errno));
        return false;
    }

    /* A dotfile is copied from wherever its link leads. */
    const struct entry *entry = layout_find(plan, route.real, true);
    if (route.links.count > 0 && layout_find(plan, route.links.at[0], true)->kind == ENTRY_COPY)
        entry = layout_find(plan, route.links.at[0], true);

    const bool allowed = allows(entry, route.real, write);
    buffer_printf(text, "%s: %s ", allowed ? "allowed" : "refused", write ? "write" : "read");
    path_show(text, route.real, plan->reach.home);
    buffer_add_text(text, entry->kind == ENTRY_HIDE ? " (hidden; " : " (");
    show_cause(plan, entry, route.real, text);
    buffer_add_text(text, ")\n");
    if (!allowed && write && (entry->kind == ENTRY_HOME || entry->kind == ENTRY_COPY))
        buffer_add_text(text, "A write there lands in the private home, and is kept.\n");
    if (!allowed && write && entry->kind == ENTRY_TEMPORARY)
        buffer_add_text(text, "A write there succeeds, and is discarded when the run ends.\n");
    if (!allowed)
        show_fix(plan, entry, route.real, write, text);
    return allowed;
}

static void describe_entry(const struct plan *plan, const struct entry *entry, struct buffer *text)
{
    buffer_add_text(text, ";   ");
    path_show(text, entry->path, plan->reach.home);
    buffer_add_text(text, " (");
    show_reason(plan, entry, text);
    buffer_add_byte(text, ')');
    if (entry->kind == ENTRY_HIDE && !entry_is_demanded(entry)) {
        buffer_add_text(text, "; to show it: ");
        show_setting(plan, "read", entry->path, text);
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

void plan_describe(const struct plan *plan, struct buffer *text)
{
    static const struct {
        enum entry_kind kind;
        const char *heading;
    } groups[] = {
        {ENTRY_WRITE, "Writable"},
        {ENTRY_HOME, "Replaced by a private home that is kept between runs"},
        {ENTRY_TEMPORARY, "Private, and discarded after each run"},
        {ENTRY_READ, "Read-only"},
        {ENTRY_COPY, "Copied"},
        {ENTRY_PROTECT, "Protected"},
        {ENTRY_HIDE, "Hidden"},
    };
    AUTO_LIST struct list dropped = {0};

    for (size_t group = 0; group < COUNT_OF(groups); group++) {
        bool first = true;
        for (const struct entry *entry = plan->entries; entry < plan->entries + plan->count;
             entry++) {
            if (entry->kind != groups[group].kind ||
                (entry->type == 0 && entry->reason != REASON_LINE && entry_is_guard(entry)))
                continue;
            if (first)
                buffer_printf(text, "; %s:\n", groups[group].heading);
            first = false;
            describe_entry(plan, entry, text);
        }
    }
    describe_names("Blocked programs (allow_commands = NAME lifts one):", &plan->blocked, text);
    environment_filter(plan->policy, environ, NULL, &dropped);
    describe_names("Variables that are dropped (pass = NAME lets one in):", &dropped, text);
}

void plan_list_writable(const struct plan *plan, struct list *paths)
{
    for (const struct entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        AUTO_BUFFER struct buffer text = {0};
        const bool is_private = entry->kind == ENTRY_HOME || entry->kind == ENTRY_TEMPORARY;
        if (!is_private && (entry->kind != ENTRY_WRITE ||
                            (entry->reason == REASON_SYSTEM && entry->above != NULL)))
            continue;
        path_show(&text, entry->path, plan->reach.home);
        list_printf(paths, "%s%s", buffer_text(&text), is_private ? " (private)" : "");
    }
}

void plan_describe_credentials(const struct plan *plan, struct buffer *text)
{
    size_t known = 0;
    size_t found = 0;

    if (plan->policy->sandbox.mode == MODE_NETWORK) {
        buffer_add_text(text,
                        "files are readable as outside (mode = network); variables are filtered");
        return;
    }
    for (const struct entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        if (entry->kind != ENTRY_HIDE || entry->type == 0)
            continue;
        known += entry->reason == REASON_CREDENTIAL;
        found += entry->reason == REASON_FOUND;
    }
    buffer_printf(text,
                  "home is private; %zu well-known place%s and %zu in the workspace are hidden; "
                  "variables are filtered",
                  known, known == 1 ? "" : "s", found);
}
