/* Fits a plan to an isolation that can only allow, and only whole folders. */
#pragma once

#include "policy/files/layout.h"

/*
 * Whether an entry is kept out of the grant above it, by granting that folder's other children
 * one by one. Nothing new can then be made beside it or its parents, so this is never done in a
 * folder that is there to be worked in.
 */
bool carve_excludes(const struct entry *entry);

/* Whether the sandbox can write a real path once the plan is fitted. */
bool carve_may_write(const struct plan *plan, const char *real);
