/* What a sandbox may do with each path: a policy, held against the files that are there now. */
#pragma once

#include "policy/config/policy.h"
#include "policy/text/buffer.h"

#define AUTO_PLAN __attribute__((cleanup(plan_release)))

struct plan;

/* Reads the file system and changes nothing in it. The policy outlives the plan. */
struct plan *plan_build(const struct policy *policy, struct fault *fault);

void plan_free(struct plan *plan);
void plan_release(struct plan **plan);

/* Lines for the user at launch: what is weaker than usual, and what could not be applied. */
const struct list *plan_warnings(const struct plan *plan);

/*
 * Whether the sandbox may read or write `path`. Appends the verdict, the line that decides it and
 * the line that would change it, each ending in a newline. A relative path starts at the current
 * folder. For a question `from_inside`, no link is followed that the sandbox cannot see.
 */
bool plan_check(const struct plan *plan, const char *path, bool write, bool from_inside,
                struct buffer *text);

/*
 * Whether `path`, or a link on the way to it, lies in a folder that this sandbox can write, or
 * that an earlier one could. Protection of the file itself does not count. True in doubt.
 */
bool plan_could_write(const struct plan *plan, const char *path);

/* If `program`, a name or a path, is on the blocked list: true, with the line to show in `why`. */
bool plan_blocks(const struct plan *plan, const char *program, struct fault *why);

/* The real paths of the outside Unix sockets that may be reached. */
const struct list *plan_sockets(const struct plan *plan);

/*
 * For an isolation that can only allow whole folders. False if a `hide` or `protect` line, or one
 * of postern's own files, cannot be guarded. Adds to `weaker` a phrase for each default that is
 * lost.
 */
bool plan_fits_fallback(const struct plan *plan, struct list *weaker, struct fault *fault);

/* For `config`: INI comments on what is writable, shown, protected, hidden and dropped. */
void plan_describe(const struct plan *plan, struct buffer *text);

/* For `doctor`: the writable paths, and one phrase on the credentials. */
void plan_list_writable(const struct plan *plan, struct list *paths);
void plan_describe_credentials(const struct plan *plan, struct buffer *text);
