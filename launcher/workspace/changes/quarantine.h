/* Takes a draft's new git objects as a fetch takes a stranger's: rehashed, checked and complete. */
#pragma once

#include "launcher/workspace/changes/history.h"

/* `revisions` is input for git's --stdin. Fills the history's `checked`, and sets its `pack`. */
bool quarantine_take(struct history *history, const struct history_source *source,
                     struct slice revisions, bool is_sha256, struct fault *fault);
