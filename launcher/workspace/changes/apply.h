/* The whole of `apply` and `undo`: choose, look for conflicts, list, ask, write, and report. */
#pragma once

#include "launcher/workspace/changes/review.h"

struct apply_consent {
    bool is_given; /* beforehand, for all but the guarded paths */
    bool (*ask)(const void *context, const char *question, struct fault *fault);
    const void *context;
};

/* The changeset is locked and not running. A draft of which all has arrived is removed. */
bool apply_review(struct review *review, const struct apply_consent *consent, struct fault *fault);
