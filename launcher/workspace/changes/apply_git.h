/*
 * Brings a draft's commits into the real repository. Each step can be taken again, and the order
 * leaves git sound between them: objects, the index, refs, HEAD.
 */
#pragma once

#include "launcher/workspace/changes/review.h"

/* Adds each file that the user has staged since, and that the chosen moves would unstage. */
bool apply_git_find_conflicts(const struct review *review, const struct history *history,
                              struct list *paths, struct fault *fault);

/* Objects change nothing that the user sees, so they go before the files. */
bool apply_git_objects(const struct review *review, const struct history *history,
                       struct fault *fault);

bool apply_git_moves(const struct review *review, const struct history *history,
                     struct fault *fault);
