/*
 * An empty repository in a scratch folder, with no config, attributes or hooks but postern's. git
 * looks at what a command has made only from within one of these.
 */
#pragma once

#include "launcher/workspace/changes/changeset.h"
#include "launcher/workspace/git_command.h"

/* Zero it. */
struct clean_git {
    const struct git *git;
    struct buffer work_tree; /* an empty folder, where its commands run */
    struct buffer folder;
    struct list variables;
};

/* It can read the objects of the repository at `lender`, unless that is NULL. */
bool clean_git_make(struct clean_git *clean, const struct git *git, const struct scratch *scratch,
                    const char *lender, bool is_sha256, struct fault *fault);

/* As git_run. */
int clean_git_run(const struct clean_git *clean, struct git_command command, struct fault *fault);

void clean_git_free(struct clean_git *clean);
