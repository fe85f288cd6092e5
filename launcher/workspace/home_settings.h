/* Keeps a package manager's settings in a private home in step with the user's own. */
#pragma once

#include "launcher/workspace/workspace.h"
#include "policy/files/settings.h"

/*
 * Puts the harmless settings of the file that `entry` copies, and the registries that `postern
 * init` saved for it, in force in the copy. What the sandbox added stays. False with errno set.
 */
bool home_settings_update(struct workspace *workspace, int home, const struct entry *entry,
                          const struct settings_file *file);

/* Takes them out again. False if it is not known what was put in. */
bool home_settings_withdraw(const struct workspace *workspace, int home,
                            const struct settings_file *file);

/* Whether the copy in `folder`'s private home of that name has nothing but what was put in. */
bool home_settings_unchanged(int folder, const char *home_name, const struct settings_file *file);
