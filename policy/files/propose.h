/* The sources of a plan's entries. Each adds what it wants, and layout_settle decides. */
#pragma once

#include "policy/files/layout.h"

/* grants.c: the system, the private folders, the workspace, and what lines and defaults show. */
bool propose_grants(struct plan *plan, struct fault *fault);

/* guards.c: postern's own files, well-known credentials, and `hide` and `protect` paths. */
bool propose_guards(struct plan *plan, struct fault *fault);

/* workspace.c: what the scan finds, and `hide` and `protect` patterns. */
bool propose_workspace(struct plan *plan, struct fault *fault);

/* git.c: the repository behind the .git at `path`, whose folder is real. */
void propose_repository(struct plan *plan, const char *path);

/*
 * hooks.c: what git runs or reads for a repository, outside that repository's folder. `git_folder`
 * is the work tree's own, which for a linked worktree is not `repository`.
 */
void propose_hooks(struct plan *plan, const char *repository, const char *git_folder,
                   const char *work_tree);

/* Tells the user that `path`, for the reason in `why`, keeps hooks from being protected. */
void propose_hooks_warning(struct plan *plan, const char *path, const char *why);

/* tracked.c, once the plan is settled: what the user should know where git is writable. */
void propose_git_warnings(struct plan *plan);

/* blocked.c: programs whose job is to act outside. */
void propose_blocked(struct plan *plan);
