/*
 * A sandbox's files on the host: the survey, the view that follows from it, and what postern keeps
 * between runs. A run takes the steps open, prepare, report and free; a question needs only open.
 */
#pragma once

#include "launcher/workspace/git/own_config.h"
#include "launcher/workspace/survey/survey.h"
#include "policy/files/view.h"

#define AUTO_WORKSPACE __attribute__((cleanup(workspace_release)))

struct workspace {
    struct survey survey;
    struct view *view;
    struct view *plain_view; /* the first: of a direct run with no copies of tracked files */
    struct own_configs configs;
    int lock; /* once prepared: `survey.folder`, with a shared lock against `clean` */
    struct timespec started; /* once prepared, by the clock that stamps files */
    struct list leftovers;   /* once prepared: see git/leftovers.h */
    struct list notices;     /* lines for the user, which the caller shows and removes */
};

/* Reads the disk and changes nothing. The policy, which may have no workspace, outlives it. */
struct workspace *workspace_open(const struct policy *policy, struct fault *fault);

/* Before workspace_prepare, and only once: makes the view anew, after facts have been added. */
bool workspace_build_view(struct workspace *workspace, struct fault *fault);

/* In place of that: makes the view one in which `folder` takes the workspace's place. */
bool workspace_use_draft(struct workspace *workspace, const char *folder, struct fault *fault);

/* Before a sandbox starts: makes postern's folders and the private home. */
bool workspace_prepare(struct workspace *workspace, struct fault *fault);

/* Once no process is left inside: adds a notice for what was left that tools outside could run. */
void workspace_report(struct workspace *workspace);

void workspace_free(struct workspace *workspace);
void workspace_release(struct workspace **workspace);

/*
 * Whether `path`, or a link on the way to it, lies in a folder that this sandbox can write, or
 * that an earlier one could. Protection of the file itself does not count. True in doubt.
 */
bool workspace_could_write(const struct workspace *workspace, const char *path);

/*
 * Follows `path` from the current folder, and answers as explain_route does. For a question
 * `from_inside`, no link is followed that the sandbox cannot see.
 */
bool workspace_check(const struct view *view, const char *path, bool write, bool from_inside,
                     struct buffer *text);
