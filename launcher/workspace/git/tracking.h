/* Carries the settings that say which branch tracks which from a command's config to the host's. */
#pragma once

#include "launcher/workspace/git/settings.h"

enum {
    TRACKING_SETTINGS_MAX = 4096,
    TRACKING_CHANGES_MAX = 256,
};

/*
 * Makes in the host's `file` those changes from `before` to `after` that are known to be harmless,
 * and adds the key of every other change to `dropped`. `scratch` is a path that no sandbox can see.
 */
bool tracking_carry(struct git_settings *reader, struct slice before, struct slice after,
                    const char *file, const char *scratch, struct list *dropped,
                    struct fault *fault);
