/* Finds the other paths at which mounts show the same file. */
#pragma once

#include "policy/base/list.h"

#define AUTO_MOUNTS __attribute__((cleanup(mounts_free)))

/* Zero is empty. */
struct mounts {
    struct mount_point *at;
    size_t count, capacity;
    struct list texts;
    bool has_aliases; /* some mount shows a part of what another does */
};

/* False with errno set. */
bool mounts_read(struct mounts *mounts);

/* Adds each other path that leads to a real path, which need not exist. */
void mounts_list_aliases(const struct mounts *mounts, const char *real, struct list *aliases);

void mounts_free(struct mounts *mounts);
