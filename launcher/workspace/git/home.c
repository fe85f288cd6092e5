#include "launcher/workspace/git/home.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/storage.h"
#include "policy/base/tree.h"
#include "policy/files/git_credentials.h"

enum {
    TEXT_MAX = 8 << 20
};

void git_home_warn(struct workspace *workspace)
{
    const struct git_user *user = &workspace->survey.git_user;
    struct view *view = workspace->view;

    for (size_t i = 0; i < user->named.count; i++) {
        const char *path = user->named.at[i];
        const struct entry *entry = view_find(view, path);
        AUTO_BUFFER struct buffer text = {0};
        /* A line of the user's own needs no reminder. */
        if (view_allows(view, path, false) || entry->reason == REASON_HIDE_LINE)
            continue;
        buffer_add_text(&text, "git's config names ");
        path_show(&text, path, view->manifest->home);
        buffer_printf(&text, ", which git inside goes without, since %s: show it with a read line",
                      entry->access == ACCESS_HIDE ? "it is hidden"
                                                   : "a sandbox could have chosen that name");
        if (!list_has(&view->warnings, buffer_text(&text)))
            list_add(&view->warnings, buffer_slice(&text));
    }
    if (user->signs && (view->git_writable || view->manifest->draft != NULL) &&
        view->sockets.count == 0)
        list_add(&view->warnings,
                 slice_of("git's config signs commits, which fails with no key inside: commit with "
                          "--no-gpg-sign, or name your key agent's socket in a sockets line"));
}

static const char *numbered_variable(const char *part, uint64_t number)
{
    char name[64];

    (void)snprintf(name, sizeof(name), "GIT_CONFIG_%s_%" PRIu64, part, number);
    return getenv(name);
}

void git_home_variables(struct list *variables)
{
    const char *text = getenv("GIT_CONFIG_COUNT");
    uint64_t count;

    if (text == NULL || !slice_number(slice_of(text), INT_MAX, &count))
        return;
    for (uint64_t i = 0; i < count; i++) {
        const char *key = numbered_variable("KEY", i);
        const char *value = numbered_variable("VALUE", i);
        AUTO_BUFFER struct buffer setting = {0};
        if (key == NULL || value == NULL)
            return;
        buffer_printf(&setting, "%s\n%s", key, value);
        variables->failed |= setting.failed;
        if (!git_settings_may_be_secret(buffer_text(&setting)))
            git_parameter_add(variables, key, value);
    }
}

static void read_text(int home, const char *name, struct buffer *text)
{
    AUTO_CLOSE int fd = tree_open_file(home, name);

    if (fd >= 0 && !storage_read_fd(fd, TEXT_MAX, text))
        buffer_truncate(text, 0);
}

/* The first line tells which original it was made from, so edits last until that changes. */
static bool write_config(int home, const char *name, const char *settings)
{
    AUTO_BUFFER struct buffer old = {0};
    AUTO_BUFFER struct buffer text = {0};
    uint64_t digest[PATH_DIGEST_WORDS];

    if (!path_digest(slice_of(settings), digest))
        return false;
    buffer_printf(&text, "# Your git config without credentials, from postern (%016" PRIx64 ")\n",
                  digest[0]);
    read_text(home, name, &old);
    if (!text.failed && slice_starts(buffer_slice(&old), text.at))
        return true;
    buffer_add_text(&text, settings);
    return !text.failed && tree_write(home, name, buffer_slice(&text), 0600);
}

/* A pattern that matches just this path, from the top of the nearest work tree. */
static void add_pattern(const struct survey *survey, const char *path, struct buffer *text)
{
    const char *top = NULL;

    for (size_t i = 0; i < survey->work_trees.count; i++) {
        if (path_beneath(path, survey->work_trees.at[i]))
            top = survey->work_trees.at[i]; /* the deeper ones come later */
    }
    if (top == NULL || strchr(path, '\n') != NULL)
        return;
    for (const char *at = path + strlen(top); *at != '\0'; at++) {
        if (strchr("*?[\\ ", *at) != NULL)
            buffer_add_byte(text, '\\');
        buffer_add_byte(text, *at);
    }
    buffer_add_byte(text, '\n');
}

/*
 * `git add -A` would stop at the first hidden file, and add what is left of a private copy that git
 * has removed. So git's ignore file names both. The user's own lines stay above the mark.
 */
static bool write_excludes(const struct workspace *workspace, int home, const char *name)
{
    static const char mark[] = "\n# Hidden by postern:\n";
    AUTO_BUFFER struct buffer old = {0};
    AUTO_BUFFER struct buffer patterns = {0};
    AUTO_BUFFER struct buffer text = {0};

    VIEW_EACH (entry, workspace->view) {
        if ((workspace->view->git_writable && entry->access == ACCESS_HIDE) ||
            (entry->access == ACCESS_REPLACE_WRITABLE && entry->type == S_IFREG))
            add_pattern(&workspace->survey, entry->path, &patterns);
    }
    read_text(home, name, &old);

    const char *ours = strstr(buffer_text(&old), mark);
    buffer_add(&text, (struct slice){old.at, ours != NULL ? (size_t)(ours - old.at) : old.length});
    if (patterns.length > 0)
        buffer_printf(&text, "%s%s", mark, patterns.at);
    return !text.failed && !patterns.failed &&
           (strcmp(buffer_text(&text), buffer_text(&old)) == 0 ||
            tree_write(home, name, buffer_slice(&text), 0600));
}

bool git_home_prepare(const struct workspace *workspace, int home, struct fault *fault)
{
    const struct git_user *user = &workspace->survey.git_user;
    const struct view *view = workspace->view;
    const char *real_home = view->manifest->home;
    bool written = true;

    for (size_t i = 0; written && i < user->copies.count; i++) {
        if (view_find(view, user->copies.at[i])->reason == REASON_GIT_CONFIG)
            written =
                write_config(home, path_after(user->copies.at[i], real_home), user->texts.at[i]);
    }
    for (size_t i = 0; written && i < user->excludes.count; i++) {
        const enum access access = view_find(view, user->excludes.at[i])->access;
        if (access == ACCESS_COPY || access == ACCESS_HOME)
            written = write_excludes(workspace, home, path_after(user->excludes.at[i], real_home));
    }
    return written || fault_errno(fault, "cannot write git's config in the private home in %s",
                                  workspace->survey.folder);
}
