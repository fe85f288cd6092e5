#include "launcher/workspace/changes/git_part.h"

#include <stdio.h>

#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

/* The first row that a path lies within decides. */
static const struct {
    const char *path;
    enum git_part part;
} parts[] = {
    {"objects/info", PART_OTHER},
    {"objects", PART_OBJECT},
    {"lfs/objects", PART_LFS_OBJECT},
    {"index", PART_INDEX},
    {"refs/remotes", PART_RECORD},
    {"logs/refs/remotes", PART_RECORD},
    {"HEAD", PART_REF},
    {"refs", PART_REF},
    {"packed-refs", PART_REF},
    {"reftable", PART_REF},
    {"logs/refs", PART_REF},
    {"MERGE_HEAD", PART_REF},
    {"CHERRY_PICK_HEAD", PART_REF},
    {"REVERT_HEAD", PART_REF},
    {"logs", PART_RECORD},
    {"config", PART_CONTROL},
    {"config.worktree", PART_CONTROL},
    {"commondir", PART_CONTROL},
    {"hooks", PART_CONTROL},
    {"info/attributes", PART_CONTROL},
};

/* Case does not count, since on some file systems git would not tell the difference. */
static size_t find_dot_git(const char *path)
{
    for (const char *dot = strchr(path, '.'); dot != NULL; dot = strchr(dot + 1, '.')) {
        if ((dot == path || dot[-1] == '/') && strncasecmp(dot, ".git", strlen(".git")) == 0 &&
            (dot[strlen(".git")] == '/' || dot[strlen(".git")] == '\0'))
            return (size_t)(dot - path) + strlen(".git");
    }
    return 0;
}

static bool has_head(int tree, const char *path, size_t length)
{
    char head[PATH_MAX];
    struct stat status;

    (void)snprintf(head, sizeof(head), "%.*s/HEAD", (int)length, path);
    return tree >= 0 && tree_stat(tree, head, &status);
}

/* The length of the path of a submodule's or worktree's repository that lies in another; or 0. */
static size_t find_inner(const char *path, size_t outer, int tree, int other_tree)
{
    const struct slice rest = slice_of(path + outer);

    if (!slice_starts(rest, "/modules/") && !slice_starts(rest, "/worktrees/"))
        return 0;
    for (const char *end = strchr(path + outer + 1, '/'); *end != '\0';) {
        end = strchrnul(end + 1, '/');

        const size_t length = (size_t)(end - path);
        if (has_head(tree, path, length) || has_head(other_tree, path, length))
            return length;
    }
    return 0;
}

enum git_part git_part_of(const char *path, int tree, int other_tree, size_t *repository)
{
    *repository = find_dot_git(path);
    if (*repository == 0)
        return PART_NONE;
    for (size_t inner; (inner = find_inner(path, *repository, tree, other_tree)) != 0;)
        *repository = inner;
    if (path[*repository] == '\0')
        return PART_REPOSITORY;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (path_within(path + *repository + 1, parts[i].path))
            return parts[i].part;
    }
    return PART_OTHER;
}
