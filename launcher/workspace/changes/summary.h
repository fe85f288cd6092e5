/* What a changeset holds, in a few words. It needs no git and no policy, so it is quick. */
#pragma once

#include "launcher/workspace/changes/changeset.h"
#include "policy/base/buffer.h"

/* Appends "2 added, 1 deleted; git refs changed", or nothing if there is no change. */
bool summary_describe(const struct changeset *set, int workspace, struct buffer *text,
                      struct fault *fault);

/* The disk space of all in a folder, with shared blocks counted in full. */
uint64_t summary_measure(int folder);

/* Appends "3 minutes", for the time since then. */
void summary_add_age(struct buffer *text, struct timespec then);
