#include <sys/stat.h>
#include <unistd.h>

#include "policy/base/naming.h"

const char naming_list_separator = ':';
const bool naming_ignores_case = false;

size_t naming_drive_length(const char *path)
{
    (void)path;
    return 0;
}

bool naming_has_folder(const char *name)
{
    return strchr(name, '/') != NULL;
}

/* NOLINTBEGIN(readability-non-const-parameter): on Windows they write. */

void naming_use_slashes(char *path)
{
    (void)path;
}

bool naming_accept(struct buffer *path, struct fault *fault)
{
    (void)path;
    (void)fault;
    return true;
}

bool naming_simplify(char *path)
{
    (void)path;
    return true;
}

bool naming_find_program(char path[PATH_MAX])
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* NOLINTEND(readability-non-const-parameter) */
