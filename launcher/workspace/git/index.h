/*
 * Asks git about the index of each work tree in a workspace. A command can write the index and the
 * attributes, and make repositories of its own, so git runs with no config at all: a filter or a
 * hook that the config names could be a script in the workspace.
 */
#pragma once

#include "launcher/workspace/survey/survey.h"

#define AUTO_TRACKED __attribute__((cleanup(git_index_free)))

enum {
    GIT_INDEX_FILES_MAX = 8192,
    GIT_INDEX_ID_MAX = 64,
};

struct tracked_file {
    char *path;  /* from the top of the workspace */
    size_t tree; /* its place in the survey's work trees */
    char id[GIT_INDEX_ID_MAX + 1];
    mode_t mode;
    bool is_modified; /* the workspace's file differs, or is in conflict */
    bool is_skipped;  /* marked as skip-worktree, so git does not look at the workspace's file */
    bool is_assumed;  /* marked as assume-unchanged, to the same effect */
};

/* Zero is empty. */
struct tracked_files {
    struct tracked_file *at;
    size_t count, capacity;
};

/* `git` is found at the first need, unless it has been. */
struct git_index {
    const struct survey *survey;
    struct git *git;
};

/* Adds the files that git tracks at and beneath `paths`, which start at the workspace's top. */
bool git_index_list(struct git_index index, const struct list *paths, struct tracked_files *files,
                    struct fault *fault);

/* Appends the content that git has, as it is stored. */
bool git_index_read(struct git_index index, const struct tracked_file *file, struct buffer *content,
                    struct fault *fault);

/* Marks as skip-worktree, or unmarks, those of `files` whose paths are in `paths`. */
bool git_index_skip(struct git_index index, const struct tracked_files *files,
                    const struct list *paths, bool skip, struct fault *fault);

const struct tracked_file *git_index_find(const struct tracked_files *files, const char *path);
void git_index_free(struct tracked_files *files);
