/* Makes postern's own folders, and keeps the records of a workspace that outlast a run. */
#pragma once

#include "launcher/workspace/workspace.h"

/* In a workspace's folder, beside ROOT_PATH_FILE. */
#define STORE_HOME "home"
#define STORE_STRICT_HOME "strict-home"
#define STORE_SETTINGS "settings"         /* which of the user's settings were put into each home */
#define STORE_SCAN "scan"                 /* what the scan remembers */
#define STORE_GIT_COPIES "git-config"     /* see git/own_config.h */
#define STORE_GIT_SETTINGS "git-settings" /* what git said of each config file */
#define STORE_PARTIAL "partial" /* marks a workspace that was run in with an incomplete scan */

/* Strict mode has its own private home, since the other holds copies from the real one. */
const char *store_home_name(const struct policy *policy);

/* Makes the folders, and opens and locks the workspace's own. */
bool store_prepare(struct workspace *workspace, struct fault *fault);

/* Part of that: makes the folders for agents' worktrees, which are to be mounted on. */
bool store_make_worktree_folders(const struct workspace *workspace, struct fault *fault);

/* Once no process is left inside: removes the folders that were made only to be mounted on. */
void store_finish(const struct workspace *workspace);

/* Takes the shared lock again. */
bool store_share(const struct workspace *workspace, struct fault *fault);
