/* Makes shells inside a sandbox keep the caller's PATH, and mark their prompts. */
#pragma once

#include "policy/files/view.h"

/* Puts postern's line at the top of each start-up file in a private home. False with errno set. */
bool shell_prepare(const struct view *view, int home);

/* Whether `name` in a private home is a start-up file that has nothing but that line. */
bool shell_is_own_file(int home, const char *name);
