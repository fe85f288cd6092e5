#include "policy/config/places.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "policy/base/folders.h"
#include "policy/base/path.h"
#include "policy/config/internal.h"
#include "policy/config/root.h"
#include "policy/config/value.h"

enum {
    ID_NAME_MAX = 32
};

bool places_make_absolute(struct buffer *path, const char *base, struct fault *fault)
{
    char current[PATH_MAX];

    if (!naming_accept(path, fault))
        return false;
    if (!path_is_absolute(buffer_text(path))) {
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
    *kept = policy_keep(policy, buffer_slice(&path));
    return true;
}

static bool find_home(struct policy *policy, struct fault *fault)
{
    const char *home = getenv("HOME");

    if (home == NULL || !path_is_absolute(home)) {
        const struct passwd *user = getpwuid(geteuid());
        home = user != NULL ? user->pw_dir : "";
    }
    if (!path_is_absolute(home))
        return fault_set(fault, "cannot find your home folder: set HOME");
    return keep_path(policy, home, "", &policy->places.home, fault);
}

/* The XDG specification says to ignore a relative value. */
static bool find_base(struct policy *policy, const char *variable, enum folder_kind kind,
                      const char **folder, struct fault *fault)
{
    char usual[PATH_MAX];
    const char *base = getenv(variable);
    /* A sandbox hides the outer folders, so a postern inside it has its own, never read outside. */
    const char *name = getenv(POLICY_INSIDE_VARIABLE) != NULL ? "/postern-inner" : "/postern";

    if (base != NULL && path_is_absolute(base))
        return keep_path(policy, base, name, folder, fault);
    if (!folders_find(kind, policy->places.home, usual))
        return fault_errno(fault, "set %s, since the usual folder cannot be used", variable);
    return keep_path(policy, usual, name, folder, fault);
}

static bool find_system_folder(struct policy *policy, struct fault *fault)
{
    char base[PATH_MAX];

#ifdef POSTERN_TEST_HOOKS
    const char *moved = getenv("POSTERN_TEST_SYSTEM_FOLDER");
    if (moved != NULL)
        return keep_path(policy, moved, "", &policy->places.system_folder, fault);
#endif
    if (!folders_find(FOLDER_SYSTEM, policy->places.home, base))
        return fault_errno(fault, "cannot find the folder of the system's policy");
    return keep_path(policy, base, "/postern", &policy->places.system_folder, fault);
}

static bool take_workspace(struct policy *policy, const char *typed, struct fault *fault)
{
    AUTO_BUFFER struct buffer path = {0};
    char real[PATH_MAX];
    struct stat status;

    buffer_add_text(&path, typed);
    if (!naming_accept(&path, fault))
        return false;

    const char *given = buffer_text(&path);
    if (realpath(given, real) == NULL || stat(real, &status) != 0)
        return fault_errno(fault, "--workspace %s", given);
    if (!S_ISDIR(status.st_mode))
        return fault_set(fault, "--workspace %s: it is not a folder", given);
    policy->places.workspace = policy_keep(policy, slice_of(real));
    /* The path is kept as given. Simplifying "link/.." would hide that a link was followed. */
    if (!path_is_absolute(given) && getcwd(real, sizeof(real)) == NULL)
        return fault_errno(fault, "cannot find the current folder");
    policy->places.workspace_given = path_is_absolute(given)
                                         ? policy_keep(policy, slice_of(given))
                                         : policy_printf(policy, "%s/%s", real, given);
    return true;
}

/*
 * The hash is SHA-256. With a weak one, a command could name a folder so that it gets another
 * workspace's rules and trust.
 */
static const char *make_id(struct policy *policy, const char *workspace)
{
    AUTO_BUFFER struct buffer id = {0};
    uint64_t digest[PATH_DIGEST_WORDS];

    for (const char *at = path_name(workspace);
         *at != '\0' && id.length < ID_NAME_MAX && !id.failed; at++)
        buffer_add_byte(&id, (char)(isalnum((uint8_t)*at) ? *at : '_'));
    if (id.failed || !path_digest(slice_of(workspace), digest))
        return NULL;
    return policy_printf(policy, "%s%s%016" PRIx64 "%08" PRIx64, buffer_text(&id),
                         id.length > 0 ? "-" : "", digest[0], digest[1] >> 32);
}

const char *places_here_file(struct policy *policy, const char *workspace)
{
    const char *id = make_id(policy, workspace);

    return id == NULL
               ? NULL
               : policy_printf(policy, "%s/workspaces/%s.ini", policy->places.config_folder, id);
}

const char *places_pin_file(struct policy *policy, const char *workspace)
{
    const char *id = make_id(policy, workspace);

    return id == NULL ? NULL
                      : policy_printf(policy, "%s/trusted/%s.ini", policy->places.state_folder, id);
}

static bool name_workspace(struct policy *policy, struct fault *fault)
{
    struct places *places = &policy->places;

    places->workspace_id = make_id(policy, places->workspace);
    places->here_file = places_here_file(policy, places->workspace);
    policy->internal->pin_file = places_pin_file(policy, places->workspace);
    if (places->workspace_id == NULL || places->here_file == NULL ||
        policy->internal->pin_file == NULL)
        return fault_memory(fault);
    return keep_path(policy, places->workspace, "/.postern.ini", &policy->internal->workspace_file,
                     fault);
}

/* systemd's system unit has no home but its state folder, and is configured in the system file. */
static bool is_system_service(const struct places *places)
{
    const char *state = getenv("STATE_DIRECTORY");

    return state != NULL && strcmp(state, places->home) == 0;
}

bool places_find(struct policy *policy, const char *config, const char *workspace,
                 struct fault *fault)
{
    AUTO_BUFFER struct buffer shown = {0};
    struct places *places = &policy->places;

    if (!find_home(policy, fault) || !find_system_folder(policy, fault) ||
        !find_base(policy, "XDG_CONFIG_HOME", FOLDER_CONFIG, &places->config_folder, fault) ||
        !find_base(policy, "XDG_STATE_HOME", FOLDER_STATE, &places->state_folder, fault) ||
        !keep_path(policy, config != NULL ? config : places->config_folder,
                   config != NULL ? "" : "/postern.ini", &places->user_file, fault) ||
        !(workspace != NULL ? take_workspace(policy, workspace, fault)
                            : root_choose(policy, fault)))
        return false;
    if (config == NULL && is_system_service(places))
        places->service_file = policy_printf(policy, "%s/postern.ini", places->system_folder);
    if (places->service_file != NULL)
        buffer_add_text(&shown, places->service_file);
    else
        places_add_shown(places, places->user_file, &shown);
    places->user_file_shown = policy_keep(policy, buffer_slice(&shown));
    buffer_truncate(&shown, 0);
    if (config != NULL) {
        buffer_add_text(&shown, " --config ");
        buffer_add_shell_word(&shown, places->user_file);
    }
    places->config_option = policy_keep(policy, buffer_slice(&shown));
    if (places->workspace != NULL && !name_workspace(policy, fault))
        return false;
    return (!shown.failed && !policy_out_of_memory(policy)) || fault_memory(fault);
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
        &places->service_file,
        &places->here_file,
        &policy->internal->pin_file,
        &policy->internal->workspace_file,
    };

    *places = old->places;
    policy->internal->pin_file = old->internal->pin_file;
    policy->internal->workspace_file = old->internal->workspace_file;
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        if (*strings[i] != NULL)
            *strings[i] = policy_keep(policy, slice_of(*strings[i]));
}
