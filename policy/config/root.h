/*
 * Chooses the workspace's root. A command can make and, in some modes, remove a .git, so each
 * launch pins its root in the state folder, which no command can write.
 */
#pragma once

#include <limits.h>

#include "policy/config/policy.h"

/* In the state folder: one folder for each path that a sandbox could write. */
#define ROOT_FOLDERS "workspaces"

/* In the folder of one that was a workspace: its path; and a mark if it was a git work tree. */
#define ROOT_PATH_FILE "path"
#define ROOT_PIN_FILE "pinned"

/* Where postern keeps what belongs to a real path, or with NULL to no workspace. Sets errno. */
bool root_folder(const char *state, const char *path, char out[PATH_MAX]);

/* Whether that folder holds `file`. */
bool root_has(const char *state, const char *path, const char *file);

/*
 * Sets the policy's workspace: the nearest folder at or above the current one that is a git work
 * tree or is pinned as one; else the current folder; but never home or a folder above it. Lists the
 * other folders on that way that have been workspaces, whose tightening lines still hold.
 */
bool root_choose(struct policy *policy, struct fault *fault);
