#include "policy/base/folders.h"
#include "policy/base/path.h"

bool folders_find(enum folder_kind kind, const char *home, char out[PATH_MAX])
{
    if (kind == FOLDER_SYSTEM)
        return path_join(out, "/", "etc");
    return path_join(out, home, kind == FOLDER_CONFIG ? ".config" : ".local/state");
}
