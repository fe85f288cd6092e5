/*
 * The fallback has no mounts, and Landlock can only allow a whole folder. A path is kept out by
 * allowing its siblings one by one, which is not done where new files must be made beside it.
 */
#pragma once

#include "policy/files/view.h"

/* Whether the rights of the entries above must stop short of this one. */
bool carve_excludes(const struct entry *entry);

/* False if a required entry cannot be enforced. Adds to `weaker` a phrase for each default lost. */
bool carve_fits(const struct view *view, struct list *weaker, struct fault *fault);
