#include "policy/config/root.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "policy/base/path.h"
#include "policy/config/internal.h"

enum {
    LABEL_MAX = 24
};

bool root_folder(const char *state, const char *path, char out[PATH_MAX])
{
    char label[LABEL_MAX + 1];
    uint64_t digest[PATH_DIGEST_WORDS];

    if (!path_digest(slice_of(path ? path : ""), digest))
        return false;
    (void)slice_copy(slice_of(path ? path_name(path) : "none"), label, sizeof(label));
    for (char *at = label; *at != '\0'; at++) {
        if (!isalnum((unsigned char)*at))
            *at = '_';
    }
    const int length = snprintf(out, PATH_MAX, "%s/" ROOT_FOLDERS "/%s-%016" PRIx64 "%016" PRIx64,
                                state, label, digest[0], digest[1]);
    errno = ENAMETOOLONG;
    return length > 0 && length < PATH_MAX;
}

bool root_has(const char *state, const char *path, const char *file)
{
    char folder[PATH_MAX];
    char mark[PATH_MAX];

    return root_folder(state, path, folder) && path_join(mark, folder, file) &&
           access(mark, F_OK) == 0;
}

/* What a command has locked counts as there: the search ends at it, and the launch is refused. */
static bool may_exist(const char *folder, const char *name, struct stat *status)
{
    char path[PATH_MAX];

    *status = (struct stat){.st_uid = geteuid()};
    return path_join(path, folder, name) && (lstat(path, status) == 0 || errno == EACCES);
}

/* Another user's .git, as in /tmp, must not widen the workspace. */
static bool is_work_tree(const char *folder, uid_t owner)
{
    struct stat status;

    return may_exist(folder, ".git", &status) &&
           (status.st_uid == owner || status.st_uid == geteuid()) &&
           (!S_ISDIR(status.st_mode) || may_exist(folder, ".git/HEAD", &status) ||
            may_exist(folder, ".git/config", &status));
}

bool root_choose(struct policy *policy, struct fault *fault)
{
    struct places *places = &policy->places;
    char current[PATH_MAX];
    char folder[PATH_MAX];
    char real_home[PATH_MAX];
    struct stat status;
    const char *home = realpath(places->home, real_home) != NULL ? real_home : places->home;

    if (getcwd(current, sizeof(current)) == NULL || stat(".", &status) != 0)
        return fault_errno(fault, "cannot find the current folder; change to another, or give "
                                  "--workspace");
    (void)slice_copy(slice_of(current), folder, sizeof(folder));
    for (; !path_within(home, folder); (void)path_up(folder)) {
        const bool used = root_has(places->state_folder, folder, ROOT_PATH_FILE);
        if (used)
            list_add(&policy->internal->other_roots, slice_of(folder));
        if (places->workspace != NULL)
            continue;
        places->is_work_tree = is_work_tree(folder, status.st_uid);
        if (places->is_work_tree || (used && root_has(places->state_folder, folder, ROOT_PIN_FILE)))
            places->workspace = policy_keep(policy, slice_of(folder));
    }
    if (places->workspace != NULL && !places->is_work_tree &&
        strcmp(places->workspace, current) != 0)
        list_printf(
            &policy->warnings,
            "the workspace is %s, which was a git work tree: name another with --workspace, "
            "or end this with \"postern clean --here --forget\"",
            places->workspace);
    if (places->workspace == NULL && !path_within(home, current))
        places->workspace = policy_keep(policy, slice_of(current));
    return !policy->internal->other_roots.failed || fault_memory(fault);
}
