/* Finds the programs that postern runs outside, never in a folder that a sandbox can write. */
#pragma once

#include "policy/base/buffer.h"
#include "policy/config/policy.h"

/*
 * Fills in the caller's variables, with no relative folder in PATH and none that a sandbox can
 * write. Of the others that name such a place, it leaves out the ones that load code, or with
 * `strict` all.
 */
void outside_environment(const struct policy *policy, bool strict, struct list *variables);

/*
 * Appends the absolute path of the program `name`, which is looked up in that PATH unless it
 * has a slash. On failure errno is ENOENT if there is none, and EACCES if a sandbox can write it.
 */
bool outside_find(const struct policy *policy, const char *name, struct buffer *program,
                  struct fault *fault);
