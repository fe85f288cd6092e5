/* Finds home, the workspace and postern's own files. */
#pragma once

#include "policy/config/policy.h"

/* Fills in the policy's places. `config` and `workspace` are the flags' values, or NULL. */
bool places_find(struct policy *policy, const char *config, const char *workspace,
                 struct fault *fault);

/* False inside a sandbox, where a change to the policy would reach only the private home. */
bool places_check_outside(struct fault *fault);

/* False under --config /dev/null, where there is no file to add a rule to. */
bool places_has_user_file(const struct places *places);

/* The user's own file for a workspace, kept by the policy. NULL for lack of memory. */
const char *places_here_file(struct policy *policy, const char *workspace);

/* Likewise, its pin. */
const char *places_pin_file(struct policy *policy, const char *workspace);

void places_copy(struct policy *policy, const struct policy *old);

/* Appends a path with ~ in place of home. */
void places_add_shown(const struct places *places, const char *path, struct buffer *out);

/* Appends the folder that holds an absolute path. */
void places_add_folder_of(const char *path, struct buffer *out);

/* Makes a path absolute and tidy. A relative one starts at `base`, or with NULL where we are. */
bool places_make_absolute(struct buffer *path, const char *base, struct fault *fault);
