/* The steps of a survey, and the ways in which they record a fact. */
#pragma once

#include "launcher/workspace/survey/survey.h"
#include "policy/files/access.h"

/* Each of these is in the file of its name. */
void survey_system(struct survey *survey);
void survey_programs(struct survey *survey);
void survey_toolchains(struct survey *survey);
bool survey_lines(struct survey *survey, struct fault *fault);
void survey_agents(struct survey *survey);
void survey_own_files(struct survey *survey);
void survey_credentials(struct survey *survey);
void survey_git_user(struct survey *survey);
bool survey_names(struct survey *survey, struct fault *fault);
void survey_aliases(struct survey *survey); /* last: it repeats the others' guards */

/* toolchains.c: records a file or folder that programs need, and its route. False if it cannot. */
bool toolchains_add(struct survey *survey, const char *path, struct route *route);

/* git.c: for a .git that the scan found in `work_tree`. False if it cannot be read. */
bool survey_git(struct survey *survey, const char *work_tree, struct fault *fault);

/* hooks.c: what a repository's settings and links make git run. */
void survey_hooks(struct survey *survey, const char *repository, const char *git_folder,
                  const char *work_tree);

/*
 * Reads a repository's config file: false if there is none. git is asked for its settings only if
 * it mentions a key that can name a path.
 */
bool survey_git_config(struct survey *survey, const char *file, struct buffer *config,
                       struct list *settings);
void survey_hooks_missed(struct survey *survey, const char *path, const char *why);

/* The rest are in facts.c. A failure sticks, in the manifest. */

/* Whether the view has any use for such a fact. A step may skip its work if not. */
bool facts_wanted(const struct survey *survey, enum file_reason reason);

/* Records a path as it is: a link there is not followed. Nothing is recorded for a missing one. */
void facts_add_name(struct survey *survey, struct fact model, const char *path);

/* Records where a route ends, and the links that lead there. */
void facts_add_route(struct survey *survey, struct fact model, const struct route *route);

/* For a guard: the same for a path as path_resolve takes it, which may be missing or locked. */
void facts_add_guard(struct survey *survey, struct fact model, const char *base, const char *path);

/*
 * A sandbox could lock a folder to keep the next survey from finding what must be guarded in it,
 * and then unlock it. If the folder at `real` or one above it is locked, records that: true.
 */
bool facts_add_if_locked(struct survey *survey, struct fact model, const char *real);

/*
 * Adds the paths that match an absolute pattern, in which "**" stands for any number of folders.
 * For a guard, wildcards also match a leading dot, and locked folders on the way are recorded.
 * False if more than SCAN_FOLDERS_MAX folders would have to be read.
 */
bool facts_list_matches(struct survey *survey, struct fact model, const char *pattern,
                        struct list *matches);
