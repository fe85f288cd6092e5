#include "launcher/supervisor/common_refusals.h"

#include <unistd.h>

#include "launcher/workspace/refusal.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"
#include "policy/files/known.h"

enum {
    TEXT_MAX = 1 << 20,
    SCRIPTS_MAX = 2,        /* only the first words can be one: "./x" or "sh x" */
    DEPENDENCIES_MAX = 256, /* that are looked up, for each manifest */
    OPTIONS_SHOWN_MAX = 4,
};

static const char *const git_commands_that_write[] = {
    "add", "am",    "bisect", "branch", "checkout", "cherry-pick", "commit",     "fetch",
    "gc",  "merge", "mv",     "pull",   "rebase",   "reset",       "restore",    "revert",
    "rm",  "stash", "switch", "tag",    "worktree", "submodule",   "update-ref", NULL};

/* The command may have written the file, so no link is followed. A larger one counts as empty. */
static void read_text(const char *folder, const char *name, struct buffer *text)
{
    AUTO_CLOSE int base = tree_open_host(folder);
    AUTO_CLOSE int fd = base < 0 ? -1 : tree_open_file(base, name);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) ||
        !storage_read_fd(fd, TEXT_MAX, text))
        buffer_truncate(text, 0);
}

/* Moves `*rest` past the next word, and copies it. One that is too long comes out empty. */
static bool next_word(const char **rest, const char *separators, char word[PATH_MAX])
{
    *rest += strspn(*rest, separators);

    const struct slice found = {*rest, strcspn(*rest, separators)};
    if (!slice_copy(found, word, PATH_MAX))
        word[0] = '\0';
    *rest += found.length;
    return found.length > 0;
}

static bool find_git_write(const char *text, char word[PATH_MAX])
{
    static const char separators[] = " \t\r\n;&|()`'\"";

    for (bool follows_git = false; next_word(&text, separators, word);) {
        if (follows_git && known_has(git_commands_that_write, word))
            return true;
        if (follows_git && (strcmp(word, "-c") == 0 || strcmp(word, "-C") == 0))
            (void)next_word(&text, separators, word);
        else if (!follows_git || word[0] != '-')
            follows_git = strcmp(path_name(word), "git") == 0;
    }
    return false;
}

static bool has_read_only_repository(const struct view *view)
{
    VIEW_EACH (entry, view)
        if (entry->reason == REASON_GIT && entry->access == ACCESS_PROTECT && entry->type != 0)
            return !view->policy->filesystem.read_only;
    return false;
}

void common_refusals_git(const struct view *view, const struct list *words, struct list *lines)
{
    AUTO_BUFFER struct buffer text = {0};
    char here[PATH_MAX], word[PATH_MAX];

    if (!has_read_only_repository(view))
        return;
    for (size_t i = 0; i < words->count; i++)
        buffer_printf(&text, "%s ", words->at[i]);
    for (size_t i = 0; i < words->count && i < SCRIPTS_MAX && getcwd(here, sizeof(here)); i++) {
        AUTO_BUFFER struct buffer script = {0};

        read_text(here, words->at[i], &script);
        if (slice_starts(buffer_slice(&script), "#!") || slice_ends(slice_of(words->at[i]), ".sh"))
            buffer_printf(&text, "\n%s", buffer_text(&script));
    }
    if (find_git_write(buffer_text(&text), word))
        list_printf(lines,
                    "git %s writes to .git, which the sandbox keeps read-only; to allow that, add "
                    "--set filesystem.git=writable",
                    word);
}

/* The command may have written the manifest, so what needs a caution is not offered. */
static void add_dependency(const struct view *view, const char *path, struct list *options)
{
    const struct attempt attempt = {path, ATTEMPT_READ, FOUND_NOTHING};
    AUTO_BUFFER struct buffer option = {0};
    struct record record;

    if (!refusal_find(view, &attempt, &record) || record.hint[0] == '\0' ||
        record.caution[0] != '\0' || path_within(view->policy->places.workspace, record.path))
        return;
    buffer_add_text(&option, "--read ");
    buffer_add_shell_word(&option, record.path);
    if (!list_has(options, buffer_text(&option)))
        list_add(options, buffer_slice(&option));
}

/* Every format spells a path dependency as a word that starts with ../ or with the home folder. */
static void find_dependencies(const struct view *view, const char *folder, const char *manifest,
                              struct list *options)
{
    AUTO_BUFFER struct buffer text = {0};
    char word[PATH_MAX], path[PATH_MAX];
    size_t count = 0;

    read_text(folder, manifest, &text);
    for (const char *rest = buffer_text(&text);
         count < DEPENDENCIES_MAX && next_word(&rest, " \t\r\n\"'=:,;(){}[]", word);) {
        if (path_beneath(word, view->manifest->home))
            add_dependency(view, word, options);
        else if (slice_starts(slice_of(word), "../") && path_join(path, folder, word))
            add_dependency(view, path, options);
        else
            continue;
        count++;
    }
}

void common_refusals_dependencies(const struct view *view, struct list *lines)
{
    const char *workspace = view->policy->places.workspace, *first = NULL;
    AUTO_LIST struct list options = {0};
    AUTO_BUFFER struct buffer text = {0};
    char folder[PATH_MAX];

    if (workspace == NULL || getcwd(folder, sizeof(folder)) == NULL)
        return;
    /* A build tool looks for its manifest in the current folder, and then upwards. */
    for (bool is_inside = path_within(folder, workspace); is_inside;
         is_inside = path_up(folder) && path_within(folder, workspace)) {
        for (const char *const *manifest = refusal_manifests; *manifest != NULL; manifest++) {
            find_dependencies(view, folder, *manifest, &options);
            if (first == NULL && options.count > 0)
                first = *manifest;
        }
    }
    for (size_t i = 0; i < options.count && i < OPTIONS_SHOWN_MAX; i++)
        buffer_printf(&text, " %s", options.at[i]);
    if (first != NULL && !text.failed)
        list_printf(lines, "%s names a path that the sandbox hides; to show it, add%s%s", first,
                    buffer_text(&text),
                    options.count > OPTIONS_SHOWN_MAX ? " (run --trace finds the others)" : "");
}
