/* Looks through the workspace again after a run. */
#pragma once

#include "policy/files/layout.h"

/*
 * Adds the path from the workspace of each name that has appeared since the plan was made and
 * that makes other tools run code, or that a `protect` pattern matches. False with errno set.
 */
bool workspace_list_new(const struct plan *plan, struct list *names);
