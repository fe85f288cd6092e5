/* The programs whose job is to act outside. Trying one inside gives a plain answer. */
#pragma once

#include "policy/files/view.h"

/* Adds the name of each program that the policy blocks. `of_host` has more defaults, or is NULL. */
void blocked_list(const struct policy *policy, const char *const *of_host, struct list *names);

/* If `program`, a name or a path, is blocked: true, with the line to show in `why`. */
bool blocked_explain(const struct view *view, const char *program, struct fault *why);
