#include "policy/files/outside.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/files/environment.h"
#include "policy/files/reach.h"

static void list_safe_folders(const struct reach *reach, struct list *safe)
{
    AUTO_LIST struct list folders = {0};

    environment_list_path(&folders);
    for (size_t i = 0; i < folders.count; i++) {
        if (!reach_could_write(reach, folders.at[i]))
            list_add(safe, slice_of(folders.at[i]));
    }
}

void outside_path(const struct policy *policy, struct buffer *path)
{
    AUTO_REACH struct reach reach = {0};
    AUTO_LIST struct list safe = {0};

    if (reach_init(&reach, policy))
        list_safe_folders(&reach, &safe);
    for (size_t i = 0; i < safe.count; i++)
        buffer_printf(path, "%s%s", i > 0 ? ":" : "", safe.at[i]);
    /* An empty PATH would mean the current folder. */
    if (safe.count == 0)
        buffer_add_text(path, "/dev/null");
}

static bool is_program(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static bool look_up(const struct reach *reach, const char *name, char found[PATH_MAX])
{
    AUTO_LIST struct list safe = {0};
    const char *workspace = reach->policy->places.workspace;

    if (name[0] == '/')
        return slice_copy(slice_of(name), found, PATH_MAX) && is_program(found);
    if (strchr(name, '/') != NULL)
        return workspace != NULL && path_join(found, workspace, name) && is_program(found);
    list_safe_folders(reach, &safe);
    for (size_t i = 0; i < safe.count; i++) {
        if (path_join(found, safe.at[i], name) && is_program(found))
            return true;
    }
    return false;
}

bool outside_find(const struct policy *policy, const char *name, struct buffer *program,
                  struct fault *fault)
{
    AUTO_REACH struct reach reach = {0};
    char found[PATH_MAX];

    if (!reach_init(&reach, policy))
        return fault_errno(fault, "cannot look for %s", name);
    if (!look_up(&reach, name, found)) {
        errno = ENOENT;
        return fault_set(fault, "found no program %s in the folders that a sandbox cannot write",
                         name);
    }
    if (reach_could_write(&reach, found)) {
        errno = EACCES;
        return fault_set(fault,
                         "will not run %s outside, since a sandbox can write or replace it: move "
                         "it out of the workspace and the writable folders",
                         found);
    }
    buffer_add_text(program, found);
    return !program->failed || fault_memory(fault);
}
