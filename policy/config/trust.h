/*
 * Decides whether the workspace's file is trusted. A pin, in the state folder, is the version that
 * the user agreed to. It covers every version that is no wider, in linked worktrees too.
 */
#pragma once

#include "policy/config/loader.h"

/*
 * Sets the policy's `internal->trust`, once the earlier layers are read. Under LOAD_PINNED it also
 * replaces `*content` by the pin that covers it.
 */
bool trust_check(struct loader *loader, struct slice *content);

/* Appends the pin for this content: with its presets resolved, so that a change in one shows. */
void trust_add_pin(const struct policy *policy, struct slice content, struct buffer *out);

/* The repository whose linked worktree the workspace is, and where its pin would be. */
bool trust_find_repository(struct policy *policy, const char **repository, const char **pin_file);
