/*
 * Linked worktrees that a command adds. Their files did not exist at launch and so had no guard,
 * and each of them can send git outside to a config of the command's.
 */
#pragma once

#include "launcher/workspace/workspace.h"

/*
 * Once no process is left inside: moves aside what git would not have written, with a notice.
 * `names` are new names in the workspace. Those that it has dealt with are left out of `rest`.
 */
void worktrees_check(struct workspace *workspace, const struct list *names, struct list *rest);
