/*
 * The survey reads the disk and writes down what it finds, as a manifest. It uses the policy only
 * to know where to look: what a sandbox may do with each path is for the view to say. It changes
 * nothing, and it believes no link and no git setting that a sandbox could have written.
 */
#pragma once

#include "launcher/workspace/git/settings.h"
#include "launcher/workspace/survey/scan.h"
#include "policy/files/manifest.h"
#include "policy/files/reach.h"

/* What git inside needs of the user's config. All paths are real. */
struct git_user {
    struct list copies;   /* config files in the private home */
    struct list texts;    /* for each of those, its content */
    struct list excludes; /* files in home that list what git ignores */
    struct list named;    /* existing paths that settings name */
    bool signs;           /* commit.gpgSign */
};

/* Zero it. */
struct survey {
    const struct policy *policy;
    struct manifest manifest;
    struct reach reach;
    char folder[PATH_MAX]; /* what postern keeps for this workspace */

    /* The workspace's own repository, if it has one that can be believed; else both are empty. */
    char git_folder[PATH_MAX]; /* holds its index and HEAD */
    char repository[PATH_MAX]; /* holds its objects and config: another in a linked worktree */

    /* That repository's work tree and those within it, outermost first, and those two for each. */
    struct list work_trees, git_folders, repositories;
    struct git_settings git_settings;
    struct git_user git_user;

    /* For the report at the end of a run. */
    struct scan scan;
    struct list known_names; /* what the scan found that tools run code from; sorted */

    /* Only while the survey runs. */
    char second_home[PATH_MAX]; /* the password file's, where $HOME is another; or empty */
    struct list hook_folders;   /* whose links have been followed */
};

/* The policy outlives the survey. */
bool survey_run(struct survey *survey, const struct policy *policy, struct fault *fault);
void survey_free(struct survey *survey);

/* Where an agent's state for this workspace is kept, and its login. False if that is too long. */
bool survey_agent_folders(const struct survey *survey, const struct agent *agent,
                          char root[PATH_MAX], char login[PATH_MAX]);

/* What has changed in the workspace since the survey. Paths start at the workspace. Zero it. */
struct survey_news {
    struct list names;      /* that make other tools run code, or that a `protect` line matches */
    struct list edited;     /* that are not guarded, and are new or have another content */
    struct list unsearched; /* folders that could hold such names unseen */
    bool outgrown;          /* the scan no longer reaches every folder */
};

/* False with errno set. The caller frees the lists. */
bool survey_find_news(const struct survey *survey, struct survey_news *news);

/*
 * Why the survey would guard a path in the workspace by its name alone, whether or not it exists:
 * REASON_WORKSPACE if it would not.
 */
enum file_reason survey_judge_name(const struct policy *policy, const char *relative,
                                   bool is_folder);
