/* Finds the programs that postern runs outside, never in a folder that a sandbox can write. */
#pragma once

#include "policy/config/policy.h"
#include "policy/text/buffer.h"

/* Appends the value for PATH: the caller's, less relative folders and those a sandbox can write. */
void outside_path(const struct policy *policy, struct buffer *path);

/*
 * Appends the absolute path of the program `name`, which is looked up in outside_path unless it
 * has a slash. On failure errno is ENOENT if there is none, and EACCES if a sandbox can write it.
 */
bool outside_find(const struct policy *policy, const char *name, struct buffer *program,
                  struct fault *fault);
