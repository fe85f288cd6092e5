/* The real workspace, as drafts and undo see it: its folder, its repository, and its guards. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "launcher/workspace/git_command.h"
#include "launcher/workspace/workspace.h"

#define AUTO_WORK_TREE __attribute__((cleanup(work_tree_close)))

/* In order of strictness. */
enum path_rule {
    RULE_FREE,
    RULE_GUARDED,   /* tools outside may run code from it, so a change needs its own yes */
    RULE_PROTECTED, /* by the user's line, or as one of postern's own files: never written */
    RULE_HIDDEN,    /* never copied or written */
};

struct work_tree {
    const struct policy *policy;
    const char *path;
    int folder;
    char group[PATH_MAX]; /* where its changesets are */
    const struct survey *survey;
    const struct view *view;   /* a direct run's */
    const char *git_folder;    /* has HEAD and the index; empty if there is no repository */
    const char *common_folder; /* has the objects and refs */
    struct git git;
    bool has_git;        /* the program */
    bool settles_copies; /* the changeset at hand is the partial draft */
};

#define WORK_TREE_CLOSED ((struct work_tree){.folder = -1})

/* The workspace outlives it. */
bool work_tree_open(struct work_tree *tree, const struct workspace *workspace, struct fault *fault);

/* Sets `git` and `has_git`, which going on with a draft does not need. */
bool work_tree_find_git(struct work_tree *tree, struct fault *fault);

/* For a path from the top, which need not exist. `mode` is that of what would be put there. */
enum path_rule work_tree_rule(const struct work_tree *tree, const char *path, mode_t mode);

/* The length of the shortest start of `path` that is not RULE_FREE; or 0. */
size_t work_tree_guard_length(const struct work_tree *tree, const char *path, mode_t mode);

/* The same as asking whether that is RULE_HIDDEN, for a path that exists, and quicker. */
bool work_tree_hides(const struct work_tree *tree, const char *path);

/* Runs git on the workspace's own repository. For commands that only read. */
bool work_tree_ask_git(const struct work_tree *tree, const char *const *words,
                       struct buffer *output, struct fault *fault);

void work_tree_close(struct work_tree *tree);
