/*
 * What a command can leave in a writable repository, besides hooks and config, that the user's next
 * git would act on. git writes its logs and messages through symbolic links, so with a link at
 * .git/logs/HEAD it would append to any file of the user's. An unfinished rebase can run commands.
 */
#pragma once

#include "launcher/workspace/workspace.h"

/* Before the sandbox starts: notes those that are there already, which are taken as the user's. */
bool leftovers_note(struct workspace *workspace, struct fault *fault);

/* Once no process is left inside: removes new links, and adds the other paths to `obeyed`. */
void leftovers_check(struct workspace *workspace, struct list *obeyed);
