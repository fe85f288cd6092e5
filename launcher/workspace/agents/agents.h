/*
 * Gives each agent of the policy a state folder for this workspace: a copy of the user's set-up,
 * the login that all workspaces share, and a history that no other workspace sees.
 */
#pragma once

#include "launcher/workspace/workspace.h"

struct agents;

/*
 * After workspace_prepare. `variables` holds the secrets' stand-ins, and gains what leads each
 * agent to its folder. Lines for the user go to the workspace's notices.
 */
struct agents *agents_prepare(struct workspace *workspace, struct list *variables,
                              struct fault *fault);

/* Once no process is left inside: shares a login that was made or ended there, and frees all. */
void agents_finish(struct agents *agents);
