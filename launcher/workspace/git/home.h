/* Gives git inside the user's config, and says what it must do without. */
#pragma once

#include "launcher/workspace/workspace.h"

/* Adds a warning to the view for each thing that the config counts on, and the view keeps out. */
void git_home_warn(struct workspace *workspace);

/* Adds the settings that the caller gave git in GIT_CONFIG_KEY_n, but for credentials. */
void git_home_variables(struct list *variables);

/* Writes the config files and the list of ignored files in the private home. */
bool git_home_prepare(const struct workspace *workspace, int home, struct fault *fault);
