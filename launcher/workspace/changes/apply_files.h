/*
 * Writes a review's changes into the workspace. Nothing is remembered between tries: each path is
 * judged by what the workspace has, and is replaced in one step. So a try that is killed, or that
 * fills the disk, can be made again.
 */
#pragma once

#include "launcher/workspace/changes/review.h"

/* Marks the pending changes that the workspace has already, or that would overwrite an edit. */
bool apply_files_judge(struct review *review, struct fault *fault);

/*
 * Settles the choice: takes in the new folders above chosen files, puts off a folder's removal
 * while a change in it waits, and marks a conflict where the user's file is in the way.
 */
void apply_files_arrange(struct review *review);

/* Makes the chosen changes, and marks them as done. */
bool apply_files_write(struct review *review, struct fault *fault);
