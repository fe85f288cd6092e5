#include "policy/files/environment.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "policy/base/path.h"
#include "policy/files/known.h"
#include "policy/files/settings.h"

enum {
    VARIABLE_NAME_MAX = 256
};

static const char *const harmless[] = {
    /* Identity and path */
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "MANPATH",
    /* Locale */
    "LANG", "LANGUAGE", "TZ", "TZDIR",
    /* Terminal */
    "TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TERMINFO_DIRS", "COLORTERM", "COLUMNS",
    "LINES", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "LS_COLORS",
    /* Editor */
    "EDITOR", "VISUAL", "PAGER", "MANPAGER", "LESS",
    /* git */
    "EMAIL", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE", "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL", "GIT_COMMITTER_DATE", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GIT_PAGER",
    "GIT_CONFIG_NOSYSTEM", "GIT_MERGE_AUTOEDIT", "GIT_TERMINAL_PROMPT", "GIT_LFS_SKIP_SMUDGE",
    /* Toolchains */
    "CC", "CXX", "PKG_CONFIG_PATH", "RUSTUP_TOOLCHAIN", "PYENV_VERSION", "CONDA_DEFAULT_ENV",
    "RBENV_VERSION", "NODENV_VERSION", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "RUSTFLAGS",
    "RUST_BACKTRACE", "CGO_ENABLED", "NODE_ENV", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED",
    "PYTHONUTF8", "PYTHONSAFEPATH", "SOURCE_DATE_EPOCH", "CI", "PLAYWRIGHT_BROWSERS_PATH",
    "CYPRESS_CACHE_FOLDER",
    /* macOS */
    "MACOSX_DEPLOYMENT_TARGET", "DEVELOPER_DIR", "SDKROOT", "HOMEBREW_PREFIX",
    /* Nix. Without the last, each shell on NixOS sets every variable afresh. */
    "NIX_LD", "NIX_LD_LIBRARY_PATH", "NIX_PATH", "NIX_PROFILES", "NIX_SSL_CERT_FILE",
    "__NIXOS_SET_ENVIRONMENT_DONE",
    /* Opt-outs from telemetry and update checks */
    "DO_NOT_TRACK", "NO_UPDATE_NOTIFIER", "CHECKPOINT_DISABLE", "DOTNET_CLI_TELEMETRY_OPTOUT",
    "NEXT_TELEMETRY_DISABLED", "TURBO_TELEMETRY_DISABLED", "HF_HUB_DISABLE_TELEMETRY",
    "HF_HUB_OFFLINE", "COREPACK_ENABLE_NETWORK", NULL};

/* Named one by one, since ssh carries anything that is called LC_* and people make use of that. */
static const char *const locale[] = {
    "LC_ALL",         "LC_ADDRESS",   "LC_COLLATE",  "LC_CTYPE", "LC_IDENTIFICATION",
    "LC_MEASUREMENT", "LC_MESSAGES",  "LC_MONETARY", "LC_NAME",  "LC_NUMERIC",
    "LC_PAPER",       "LC_TELEPHONE", "LC_TIME",     NULL};

/* Folders that tools write. Outside `network` mode their defaults, in the private home, serve. */
static const char *const written[] = {
    "TMPDIR",     "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME",
    "CARGO_HOME", "GOPATH",          "GOMODCACHE",     "GOCACHE",       "GRADLE_USER_HOME",
    NULL};

/* They may hold the password of an upstream proxy, so not even `pass` lets them in. */
static bool is_proxy_variable(const char *name)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "ftp_proxy", "all_proxy",
                                        "no_proxy"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

/* Whether this is a secret's variable, or another that has its value in it. */
static bool holds_secret(const struct policy *policy, const char *name, const char *value)
{
    for (size_t i = 0; i < policy->secret_count + policy->withheld_secret_count; i++) {
        const struct secret *secret = &policy->secrets[i];
        const char *real = secret->source == SECRET_FROM_ENV ? getenv(secret->name) : NULL;
        if (strcmp(name, secret->name) == 0 ||
            (real != NULL && real[0] != '\0' && strstr(value, real) != NULL))
            return true;
    }
    return false;
}

static bool names_open_socket(const struct policy *policy, const char *name, const char *value)
{
    const struct items *sockets = &policy->filesystem.sockets;

    for (size_t i = 0; i < sockets->count; i++) {
        if (strcmp(sockets->at[i].text, value) == 0)
            return slice_ends(slice_of(name), "_SOCK");
    }
    return false;
}

static bool passes(const struct policy *policy, const char *name, const char *value)
{
    const struct items *pass = &policy->environment.pass;

    if (holds_secret(policy, name, value))
        return false;
    if (is_proxy_variable(name))
        return policy->network.tier == TIER_OPEN && strchr(value, '@') == NULL;
    for (size_t i = 0; i < pass->count; i++) {
        if (fnmatch(pass->at[i].text, name, 0) == 0)
            return true;
    }
    return known_has(harmless, name) || known_has(locale, name) ||
           known_has(known_location_variables, name) || names_open_socket(policy, name, value) ||
           settings_passes_variable(name, value) ||
           (policy->sandbox.mode == MODE_NETWORK && known_has(written, name));
}

/* Returns the value of NAME=VALUE, or NULL if that is not its form. */
static const char *split(const char *assignment, char name[VARIABLE_NAME_MAX])
{
    struct slice rest = slice_of(assignment);
    struct slice head;

    if (!slice_cut(&rest, '=', &head) || head.length == 0 ||
        !slice_copy(head, name, VARIABLE_NAME_MAX))
        return NULL;
    return assignment + head.length + 1;
}

void environment_filter(const struct policy *policy, char *const *variables, struct list *kept,
                        struct list *dropped)
{
    const struct items *set = &policy->environment.set;
    char name[VARIABLE_NAME_MAX];

    for (; variables != NULL && *variables != NULL; variables++) {
        const char *value = split(*variables, name);
        if (value == NULL)
            continue;
        if (!passes(policy, name, value)) {
            if (dropped != NULL)
                list_add(dropped, slice_of(name));
        } else if (kept != NULL) {
            list_set_variable(kept, name, value);
        }
    }
    for (size_t i = 0; kept != NULL && i < set->count; i++) {
        const char *value = split(set->at[i].text, name);
        if (value != NULL && !holds_secret(policy, name, value))
            list_set_variable(kept, name, value);
    }
}

const char *environment_path(void)
{
    const char *path = getenv("PATH");

    return path != NULL && path[0] != '\0' ? path : "/usr/local/bin:/usr/bin:/bin";
}

void environment_list_path(struct list *folders)
{
    struct slice rest = slice_of(environment_path());
    char folder[PATH_MAX];

    while (rest.length > 0) {
        struct slice word;
        (void)slice_cut(&rest, naming_list_separator, &word);
        if (slice_copy(word, folder, sizeof(folder)) && naming_simplify(folder) &&
            path_is_absolute(folder) && !list_has(folders, folder))
            list_add(folders, slice_of(folder));
    }
}

static void set_default(struct list *variables, const char *name, const char *value)
{
    if (list_variable(variables, name) == NULL)
        list_set_variable(variables, name, value);
}

void environment_complete(struct list *variables)
{
    AUTO_BUFFER struct buffer path = {0};
    const char *value = list_variable(variables, "PATH");

    buffer_add_text(&path, value != NULL ? value : "");
    variables->failed |= path.failed;
    list_set_variable(variables, "POSTERN_PATH", buffer_text(&path));
    list_set_variable(variables, "POSTERN_SANDBOX", "1");
    /* Playwright would try to remove the user's browsers, which are shown read-only. */
    set_default(variables, "PLAYWRIGHT_SKIP_BROWSER_GC", "1");
    if (list_variable(variables, "PS1") != NULL)
        return;
    /* For sh and for bash. Other shells cannot read bash's prompt, so it is not handed down. */
    list_set_variable(variables, "PS1", ENVIRONMENT_MARK " $ ");
    set_default(variables, "PROMPT_COMMAND", ENVIRONMENT_MARK_PROMPT "; export -n PS1");
}
