#include "launcher/supervisor/failure.h"

#include <ctype.h>
#include <fnmatch.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "launcher/supervisor/common_refusals.h"
#include "policy/config/value.h"
#include "policy/files/environment.h"

enum {
    PATHS_SHOWN_MAX = 3,
    VARIABLES_SHOWN_MAX = 4,
    SHARED_WORD_MIN = 4, /* shorter words, such as "API", say nothing of whose a variable is */
};

/* How likely it is that the command wanted a variable. */
enum likelihood {
    LIKELY_NOT,        /* it belongs to the login session */
    LIKELY_ANY,        /* nothing speaks for it or against it */
    LIKELY_CREDENTIAL, /* its name is that of a key or an address */
    LIKELY_RELATED,    /* its first word is on the command line: NOTION_TOKEN for notion-server */
    LIKELY_NAMED,      /* its whole name is */
};

/* clang-format off */
static const char *const session_variables[] = {
    "_", "PWD", "OLDPWD", "SHLVL", "HOSTNAME", "MAIL", "TMPDIR", "DISPLAY", "XAUTHORITY", "PS[0-4]",
    "HIST*", "LESS*", "XDG_*", "SSH_*", "DBUS_*", "WAYLAND_*", "GPG_*", "GTK*", "QT_*", "GNOME_*",
    "KDE_*", "DESKTOP_*", "SESSION_*", "SYSTEMD_*", "TERM*", "TMUX*", "VTE_*", "WSL*", "VSCODE_*",
    "CLAUDECODE", "CLAUDE_CODE_*", "POSTERN_*", "*_proxy", "*_PROXY", NULL};
static const char *const credential_variables[] = {
    "*KEY*", "*TOKEN*", "*SECRET*", "*PASSWORD*", "*CREDENTIAL*", "*_URL", "*_URI", "*_DSN", NULL};
/* clang-format on */

/* 128 itself is no signal, and is what git exits with. */
static bool is_failure(int status)
{
    return (status > 0 && status <= STATUS_SIGNAL_BASE && status != STATUS_TIME_LIMIT &&
            status != STATUS_OWN_FAILURE) ||
           status == STATUS_SIGNAL_BASE + SIGABRT || status == STATUS_SIGNAL_BASE + SIGSEGV ||
           status >= STATUS_SIGNAL_BASE + NSIG;
}

/* Follows an argument such as "notes", "--root=~/notes" or "file:///notes" to a file, if any. */
static bool find_path(const char *home, const char *word, struct route *route)
{
    const char *equals = strchr(word, '=');
    const char *path = word[0] == '-' && equals != NULL ? equals + 1 : word;
    char base[PATH_MAX];

    if (slice_starts(slice_of(path), "file://"))
        path += strlen("file://");
    if (slice_starts(slice_of(path), "~/"))
        return path_resolve(home, path + 2, route) && route->type != 0;
    return path[0] != '\0' && getcwd(base, sizeof(base)) != NULL &&
           path_resolve(base, path, route) && route->type != 0;
}

static void explain_argument(const struct view *view, const char *word, struct list *lines)
{
    AUTO_ROUTE struct route route = {0};
    AUTO_BUFFER struct buffer path = {0};
    AUTO_BUFFER struct buffer line = {0};

    if (!find_path(view->manifest->home, word, &route) || view_allows(view, route.real, false))
        return;

    const struct entry *entry = view_find(view, route.real);
    const bool has_own = entry->access == ACCESS_TEMPORARY && strcmp(entry->path, route.real) == 0;
    if (has_own || entry->access == ACCESS_DEVICES || entry->access == ACCESS_PROCESSES ||
        entry->access == ACCESS_BLOCK)
        return;
    buffer_add_shell_word(&path, route.real);
    buffer_printf(&line, "the sandbox hides %s; ", route.real);
    if (access_is_guard(entry->access) && access_rank(entry->reason) != RANK_DEFAULT)
        buffer_printf(&line, "to see why: postern check --read %s", buffer_text(&path));
    else if (route.type == S_IFSOCK)
        buffer_printf(&line, "to reach it, add --set filesystem.sockets=%s", buffer_text(&path));
    else
        buffer_printf(&line, "to show it, add --read %s (or --write)", buffer_text(&path));
    if (!list_has(lines, buffer_text(&line)))
        list_add(lines, buffer_slice(&line));
}

static bool matches_any(const char *const *patterns, const char *name)
{
    while (*patterns != NULL && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

static bool is_name_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_';
}

static bool has_whole_name(const char *word, const char *name)
{
    for (const char *at = strstr(word, name); at != NULL; at = strstr(at + 1, name))
        if ((at == word || !is_name_byte(at[-1])) && !is_name_byte(at[strlen(name)]))
            return true;
    return false;
}

static enum likelihood judge_variable(const char *name, const struct list *words)
{
    char first[VALUE_NAME_MAX];
    enum likelihood best = matches_any(credential_variables, name) ? LIKELY_CREDENTIAL : LIKELY_ANY;

    if (!value_is_variable_name(slice_of(name)) || matches_any(session_variables, name))
        return LIKELY_NOT;
    (void)slice_copy((struct slice){name, strcspn(name, "_")}, first, sizeof(first));
    for (size_t i = 0; i < words->count; i++) {
        if (has_whole_name(words->at[i], name))
            return LIKELY_NAMED;
        if (strlen(first) >= SHARED_WORD_MIN && strcasestr(path_name(words->at[i]), first) != NULL)
            best = LIKELY_RELATED;
    }
    return best;
}

/* Most failures have nothing to do with variables, so the bar is high for all but a server. */
static enum likelihood least_worth_naming(enum caller caller)
{
    if (caller == CALLER_CLIENT)
        return LIKELY_ANY;
    return caller == CALLER_SCRIPT ? LIKELY_CREDENTIAL : LIKELY_NAMED;
}

static void explain_variables(const struct policy *policy, const struct list *words,
                              enum caller caller, struct list *lines)
{
    AUTO_LIST struct list names = {0};
    AUTO_BUFFER struct buffer options = {0};
    size_t count = 0;

    environment_filter(policy, environ, NULL, &names);

    const size_t variable_count = names.count;
    for (size_t i = 0; i < policy->withheld_secret_count; i++)
        list_add(&names, slice_of(policy->secrets[policy->secret_count + i].name));
    for (enum likelihood each = LIKELY_NAMED; each >= least_worth_naming(caller); each--)
        /* A client puts a server's own variables after those that it inherited. */
        for (size_t i = names.count; i-- > 0;)
            if (judge_variable(names.at[i], words) == each && ++count <= VARIABLES_SHOWN_MAX)
                buffer_printf(&options, "%s--%s %s", count > 1 ? ", " : "",
                              i < variable_count ? "env" : "secret", names.at[i]);
    if (count > 0 && !options.failed)
        list_printf(lines, "if the command missed a variable that the sandbox drops, add %s%s%s",
                    count > 1 ? "one of: " : "", options.at,
                    count > VARIABLES_SHOWN_MAX ? " (postern config lists them all)" : "");
}

enum caller failure_find_caller(void)
{
    struct stat status;

    if (fstat(STDIN_FILENO, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
        return isatty(STDOUT_FILENO) ? CALLER_PERSON : CALLER_CLIENT;
    return isatty(STDIN_FILENO) ? CALLER_PERSON : CALLER_SCRIPT;
}

void failure_explain(const struct view *view, const struct list *words, enum caller caller,
                     int status, bool guards_hold, struct list *lines)
{
    const size_t most = lines->count + PATHS_SHOWN_MAX;

    if (!is_failure(status))
        return;
    for (size_t i = strchr(words->at[0], '/') == NULL; i < words->count && lines->count < most; i++)
        explain_argument(view, words->at[i], lines);
    if (status == STATUS_BLOCKED || status == STATUS_MISSING)
        return;

    const size_t before = lines->count;
    if (guards_hold)
        common_refusals_git(view, words, lines);
    if (lines->count == before)
        common_refusals_dependencies(view, lines);
    /* Either of those is a far likelier cause than a variable. */
    if (lines->count == before)
        explain_variables(view->policy, words, caller, lines);
}
