/*
 * macOS has no bind mounts, but shows its data volume twice: /Users is also
 * /System/Volumes/Data/Users. The sandbox knows a file only by the short path, so a guard on the
 * long one needs that too.
 */
#include <string.h>

#include "policy/base/mounts.h"
#include "policy/base/path.h"

static const char data_volume[] = "/System/Volumes/Data";

bool mounts_read(struct mounts *mounts)
{
    mounts->has_aliases = true;
    return true;
}

void mounts_list_aliases(const struct mounts *mounts, const char *real, struct list *aliases)
{
    (void)mounts;
    if (path_beneath(real, data_volume))
        list_add(aliases, slice_of(real + strlen(data_volume)));
}

void mounts_free(struct mounts *mounts)
{
    list_free(&mounts->texts);
}
