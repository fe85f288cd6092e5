#include "policy/files/forbidden.h"

#include <errno.h>
#include <fcntl.h>

#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

bool forbidden_move_aside(int base, const char *relative, const char *path, struct list *notices,
                          struct fault *fault)
{
    const char *name = path_name(relative);
    char folder[PATH_MAX];
    char aside[NAME_MAX + 1];
    struct stat status;

    (void)slice_copy((struct slice){relative, (size_t)(name - relative)}, folder, sizeof(folder));

    AUTO_CLOSE int parent = tree_open(base, folder);
    if (parent >= 0 && fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0 && errno == ENOENT)
        return true;
    if (parent >= 0)
        tree_unlock(parent);
    if (parent < 0 || !tree_move_aside(parent, name, aside))
        return errno == ENOENT ||
               fault_errno(fault,
                           "remove %s before you run git there: it can make git run code, and "
                           "moving it aside failed",
                           path);
    if (notices->count < FORBIDDEN_NOTICES_MAX)
        list_printf(notices, "moved the new %s aside, to %s, since it can make git run code", path,
                    aside);
    return true;
}
