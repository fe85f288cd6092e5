#include "launcher/workspace/shell.h"

#include <errno.h>
#include <string.h>

#include "policy/base/storage.h"
#include "policy/base/tree.h"
#include "policy/files/environment.h"

/* A login shell reads /etc/profile first, which on many systems starts PATH afresh. */
#define KEEP_PATH "[ -z \"${POSTERN_PATH-}\" ] || export PATH=\"$POSTERN_PATH:$PATH\""

enum {
    FILE_MAX = 1 << 20
};

static const struct start_file {
    const char *name;
    const char *line;
    bool only_if_there; /* bash reads it in place of .profile */
} start_files[] = {
    {".profile", KEEP_PATH "; case $- in *i*) " ENVIRONMENT_MARK_PROMPT ";; esac\n", false},
    {".bash_profile", KEEP_PATH "\n", true},
    {".bash_login", KEEP_PATH "\n", true},
    {".zprofile", KEEP_PATH "\n", false},
    /* These two act at the first prompt, by which time the user's own files have set it. */
    {".zshenv",
     "postern_prompt() { " ENVIRONMENT_MARK_PROMPT " }; precmd_functions+=(postern_prompt)\n",
     false},
    {".config/fish/conf.d/postern.fish",
     "function postern_prompt --on-event fish_prompt; functions -e postern_prompt; "
     "functions -c fish_prompt postern_plain_prompt; function fish_prompt; "
     "printf '" ENVIRONMENT_MARK " %s' (postern_plain_prompt | string collect); end; end\n",
     false},
};

static bool read_file(int home, const char *name, struct buffer *text)
{
    AUTO_CLOSE int fd = tree_open_file(home, name);

    return fd >= 0 && storage_read_fd(fd, FILE_MAX, text);
}

/* A link, a folder or a huge file is the sandbox's own doing, and is left as it is. */
static bool add_line(int home, const struct start_file *file)
{
    AUTO_BUFFER struct buffer old = {0};
    AUTO_BUFFER struct buffer new = {0};

    if (!read_file(home, file->name, &old) && (errno != ENOENT || file->only_if_there))
        return true;
    if (strstr(buffer_text(&old), file->line) != NULL)
        return true;
    buffer_add_text(&new, file->line);
    buffer_add(&new, buffer_slice(&old));
    return !new.failed &&tree_write(home, file->name, buffer_slice(&new), 0600);
}

bool shell_prepare(const struct view *view, int home)
{
    char path[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(start_files); i++) {
        /* Where a line shows the user's own file, that one does the work. */
        if (!path_join(path, view->manifest->home, start_files[i].name) ||
            (view_find(view, path)->access == ACCESS_HOME && !add_line(home, &start_files[i])))
            return false;
    }
    return true;
}

bool shell_is_own_file(int home, const char *name)
{
    AUTO_BUFFER struct buffer text = {0};

    for (size_t i = 0; i < COUNT_OF(start_files); i++)
        if (strcmp(name, start_files[i].name) == 0)
            return read_file(home, name, &text) &&
                   slice_is(buffer_slice(&text), start_files[i].line);
    return false;
}
