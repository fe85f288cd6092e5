/* Tells what a path in a .git folder is to git, and which repository it belongs to. */
#pragma once

#include <stddef.h>

enum git_part {
    PART_NONE,       /* it is not in a .git */
    PART_REPOSITORY, /* the .git itself, or a submodule's or worktree's folder in one */
    PART_OBJECT,
    PART_LFS_OBJECT,
    PART_INDEX,
    PART_REF,     /* HEAD, branches, tags, the stash and their logs */
    PART_RECORD,  /* what git rewrites in passing: remote-tracking refs, the log of HEAD */
    PART_CONTROL, /* what makes git run code: hooks and config */
    PART_OTHER,
};

/*
 * Sets `*repository` to the length of the repository's path. Where a submodule's name ends shows
 * only on disk, so it is looked for in the two trees, of which either may be -1.
 */
enum git_part git_part_of(const char *path, int tree, int other_tree, size_t *repository);
