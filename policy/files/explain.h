/* Puts a view into words, for `check`, `config`, `doctor` and hints. */
#pragma once

#include "policy/files/view.h"

/*
 * Whether the sandbox may read or write where a route ends. Appends the verdict, the line that
 * decides it and the line that would change it, each ending in a newline.
 */
bool explain_route(const struct view *view, const struct route *route, bool write,
                   struct buffer *text);

/* Appends why `entry`, which decides on the path `real`, gives it the access that it does. */
void explain_cause(const struct view *view, const struct entry *entry, const char *real,
                   struct buffer *text);

/* Whether a path in a repository, or a submodule's, is one that `git = writable` still guards. */
bool explain_is_git_control(const char *relative);

/* For `config`: INI comments on what is writable, shown, protected, hidden and dropped. */
void explain_view(const struct view *view, struct buffer *text);

/* For `doctor`: the writable paths, and one phrase on the credentials. A sandbox that cannot
 * have a private /tmp has $TMPDIR in its place. */
void explain_writable(const struct view *view, bool has_no_tmp, struct list *paths);
void explain_credentials(const struct view *view, struct buffer *text);
