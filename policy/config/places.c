#include "policy/config/places.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <mbedtls/md.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "policy/config/ledger.h"
#include "policy/config/value.h"

enum {
    ID_NAME_MAX = 32,
    ID_HASH_BYTES = 12,
};

bool places_make_absolute(struct buffer *path, const char *base, struct fault *fault)
{
    char current[PATH_MAX];

    if (buffer_text(path)[0] != '/') {
        struct buffer whole = {0};
        if (base == NULL && getcwd(current, sizeof(current)) == NULL)
            return fault_errno(fault, "cannot find the current folder");
        buffer_printf(&whole, "%s/%s", base != NULL ? base : current, buffer_text(path));
        whole.failed |= path->failed;
        buffer_free(path);
        *path = whole;
    }
    if (path->failed)
        return fault_memory(fault);
    value_tidy_path(path);
    return path->length < PATH_MAX ||
           fault_set(fault, "a path is longer than %d bytes", PATH_MAX - 1);
}

void places_add_shown(const struct places *places, const char *path, struct buffer *out)
{
    const size_t length = strlen(places->home);

    if (length > 1 && strncmp(path, places->home, length) == 0 &&
        (path[length] == '/' || path[length] == '\0'))
        buffer_printf(out, "~%s", path + length);
    else
        buffer_add_text(out, path);
}

void places_add_folder_of(const char *path, struct buffer *out)
{
    const char *slash = strrchr(path, '/');

    buffer_add(out,
               (struct slice){path, slash != NULL && slash > path ? (size_t)(slash - path) : 1});
}

static bool keep_path(struct policy *policy, const char *start, const char *end, const char **kept,
                      struct fault *fault)
{
    AUTO_BUFFER struct buffer path = {0};

    buffer_printf(&path, "%s%s", start, end);
    if (!places_make_absolute(&path, NULL, fault))
        return false;
    *kept = ledger_keep(policy, buffer_slice(&path));
    return true;
}

static bool find_home(struct policy *policy, struct fault *fault)
{
    const char *home = getenv("HOME");

    if (home == NULL || home[0] != '/') {
        const struct passwd *user = getpwuid(geteuid());
        home = user != NULL ? user->pw_dir : "";
    }
    if (home[0] != '/')
        return fault_set(fault, "cannot find your home folder: set HOME");
    return keep_path(policy, home, "", &policy->places.home, fault);
}

/* The XDG specification says to ignore a relative value. */
static bool find_base(struct policy *policy, const char *variable, const char *in_home,
                      const char **folder, struct fault *fault)
{
    const char *base = getenv(variable);
    /* A sandbox hides the outer folders, so a postern inside it has its own, never read outside. */
    const char *name = getenv(POLICY_INSIDE_VARIABLE) != NULL ? "/postern-inner" : "/postern";

    if (base == NULL || base[0] != '/')
        base = ledger_printf(policy, "%s/%s", policy->places.home, in_home);
    return keep_path(policy, base, name, folder, fault);
}

static const char *system_folder(void)
{
#ifdef POSTERN_TEST_HOOKS
    const char *moved = getenv("POSTERN_TEST_SYSTEM_FOLDER");
    if (moved != NULL)
        return moved;
#endif
    return "/etc/postern";
}

static bool holds_home(const char *folder, const char *home)
{
    const size_t length = strlen(folder);

    return length <= 1 ||
           (strncmp(home, folder, length) == 0 && (home[length] == '/' || home[length] == '\0'));
}

/*
 * Another user's .git, as in /tmp, must not widen the workspace. Nor must a folder that a command
 * has locked: the search ends there, and the launch is then refused.
 */
static bool is_work_tree(struct buffer *folder, uid_t owner)
{
    const size_t length = folder->length;
    struct stat status;

    buffer_add_text(folder, "/.git");
    if (folder->failed || lstat(folder->at, &status) != 0) {
        const bool locked = !folder->failed && errno == EACCES;
        buffer_truncate(folder, length);
        return locked;
    }

    bool found = status.st_uid == owner || status.st_uid == geteuid();
    if (found && S_ISDIR(status.st_mode)) {
        buffer_add_text(folder, "/HEAD");
        found = lstat(folder->at, &status) == 0 || errno == EACCES;
        /* Where git is writable, a command could remove HEAD to get the work tree around this. */
        buffer_truncate(folder, length);
        buffer_add_text(folder, "/.git/config");
        found = found || lstat(folder->at, &status) == 0;
    }
    buffer_truncate(folder, length);
    return found;
}

static bool choose_workspace(struct policy *policy, struct fault *fault)
{
    AUTO_BUFFER struct buffer folder = {0};
    char current[PATH_MAX];
    char real_home[PATH_MAX];
    struct stat status;
    const char *home = realpath(policy->places.home, real_home) ? real_home : policy->places.home;

    if (getcwd(current, sizeof(current)) == NULL || stat(".", &status) != 0)
        return fault_errno(fault, "cannot find the current folder; change to another, or give "
                                  "--workspace");
    if (holds_home(current, home))
        return true;
    buffer_add_text(&folder, current);
    while (!holds_home(buffer_text(&folder), home)) {
        if (is_work_tree(&folder, status.st_uid)) {
            policy->places.workspace = ledger_keep(policy, buffer_slice(&folder));
            return true;
        }
        buffer_truncate(&folder, (size_t)(strrchr(folder.at, '/') - folder.at));
    }
    policy->places.workspace = ledger_keep(policy, slice_of(current));
    return !folder.failed || fault_memory(fault);
}

static bool take_workspace(struct policy *policy, const char *given, struct fault *fault)
{
    char real[PATH_MAX];
    struct stat status;

    if (realpath(given, real) == NULL || stat(real, &status) != 0)
        return fault_errno(fault, "--workspace %s", given);
    if (!S_ISDIR(status.st_mode))
        return fault_set(fault, "--workspace %s: it is not a folder", given);
    policy->places.workspace = ledger_keep(policy, slice_of(real));
    /* Not tidied: dropping "link/.." would lose a link that was followed. */
    if (given[0] != '/' && getcwd(real, sizeof(real)) == NULL)
        return fault_errno(fault, "cannot find the current folder");
    policy->places.workspace_given =
        ledger_printf(policy, "%s/%s", given[0] != '/' ? real : "", given + (given[0] == '/'));
    return true;
}

/* With a weak hash, a folder could be named so as to borrow another's rules and trust. */
static bool name_workspace(struct policy *policy, struct fault *fault)
{
    AUTO_BUFFER struct buffer id = {0};
    struct places *places = &policy->places;
    const char *slash = strrchr(places->workspace, '/');
    unsigned char hash[MBEDTLS_MD_MAX_SIZE];

    if (slash == NULL ||
        mbedtls_md(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256),
                   (const unsigned char *)places->workspace, strlen(places->workspace), hash) != 0)
        return fault_memory(fault);
    for (const char *at = slash + 1; *at != '\0' && id.length < ID_NAME_MAX && !id.failed; at++)
        buffer_add_byte(&id, (char)(isalnum((uint8_t)*at) ? *at : '_'));
    for (size_t i = 0; i < ID_HASH_BYTES; i++)
        buffer_printf(&id, i == 0 && id.length > 0 ? "-%02x" : "%02x", hash[i]);

    places->workspace_id = ledger_keep(policy, buffer_slice(&id));
    places->here_file =
        ledger_printf(policy, "%s/workspaces/%s.ini", places->config_folder, places->workspace_id);
    policy->ledger->pin_file =
        ledger_printf(policy, "%s/trusted/%s.ini", places->state_folder, places->workspace_id);
    return (!id.failed || fault_memory(fault)) &&
           keep_path(policy, places->workspace, "/.postern.ini", &policy->ledger->workspace_file,
                     fault);
}

bool places_find(struct policy *policy, const char *config, const char *workspace,
                 struct fault *fault)
{
    AUTO_BUFFER struct buffer shown = {0};
    struct places *places = &policy->places;

    places->system_folder = ledger_keep(policy, slice_of(system_folder()));
    if (!find_home(policy, fault) ||
        !find_base(policy, "XDG_CONFIG_HOME", ".config", &places->config_folder, fault) ||
        !find_base(policy, "XDG_STATE_HOME", ".local/state", &places->state_folder, fault) ||
        !keep_path(policy, config != NULL ? config : places->config_folder,
                   config != NULL ? "" : "/postern.ini", &places->user_file, fault) ||
        !(workspace != NULL ? take_workspace(policy, workspace, fault)
                            : choose_workspace(policy, fault)))
        return false;
    places_add_shown(places, places->user_file, &shown);
    places->user_file_shown = ledger_keep(policy, buffer_slice(&shown));
    buffer_truncate(&shown, 0);
    if (config != NULL) {
        buffer_add_text(&shown, " --config ");
        buffer_add_shell_word(&shown, places->user_file);
    }
    places->config_option = ledger_keep(policy, buffer_slice(&shown));
    if (places->workspace != NULL && !name_workspace(policy, fault))
        return false;
    return (!shown.failed && !ledger_failed(policy)) || fault_memory(fault);
}

bool places_has_user_file(const struct places *places)
{
    return strcmp(places->user_file_shown, "/dev/null") != 0;
}

bool places_check_outside(struct fault *fault)
{
    return getenv(POLICY_INSIDE_VARIABLE) == NULL ||
           fault_set(fault, "the policy cannot be changed from inside a sandbox: run this outside");
}

void places_copy(struct policy *policy, const struct policy *old)
{
    struct places *places = &policy->places;
    const char **const strings[] = {
        &places->home,
        &places->workspace,
        &places->workspace_given,
        &places->workspace_id,
        &places->system_folder,
        &places->config_folder,
        &places->state_folder,
        &places->user_file,
        &places->user_file_shown,
        &places->config_option,
        &places->here_file,
        &policy->ledger->pin_file,
        &policy->ledger->workspace_file,
    };

    *places = old->places;
    policy->ledger->pin_file = old->ledger->pin_file;
    policy->ledger->workspace_file = old->ledger->workspace_file;
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        if (*strings[i] != NULL)
            *strings[i] = ledger_keep(policy, slice_of(*strings[i]));
}
