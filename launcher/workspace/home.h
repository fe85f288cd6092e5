/* Prepares a workspace's private home: its dotfiles, and what earlier policies left in it. */
#pragma once

#include "launcher/workspace/workspace.h"

bool home_prepare(struct workspace *workspace, struct fault *fault);

/* Lists what postern put in the private home of that name in a workspace's `folder`. */
void home_read_ledger(int folder, const char *home_name, struct list *copies, struct list *places);
