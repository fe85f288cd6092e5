/* Matches paths in a workspace against the patterns of `hide` and `protect`, as .gitignore does. */
#pragma once

#include <stdbool.h>

/*
 * With no slash a pattern matches a name at any depth; with one it starts at the workspace. A
 * slash at its end asks for a folder, and "**" stands for any number of folders.
 */
bool pattern_matches(const char *pattern, const char *relative, bool is_folder);

/* Whether some path that ends in `name` could match. */
bool pattern_may_end_in(const char *pattern, const char *name);
