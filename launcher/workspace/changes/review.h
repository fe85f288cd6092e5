/* All that is known of a changeset: its changes, the rule for each, and its commits. */
#pragma once

#include "launcher/workspace/changes/cursor.h"
#include "launcher/workspace/changes/history.h"

#define AUTO_REVIEW __attribute__((cleanup(review_free)))

enum side {
    SIDE_OLD,
    SIDE_NEW
};

struct review {
    struct work_tree *tree;
    struct changeset *set;
    bool is_reversed; /* a run's sides are swapped, so that applying it takes it back */
    struct changes changes;
    struct history *histories;
    size_t history_count;
    struct list notes;        /* on what a command did in a .git and that is never carried over */
    const struct list *paths; /* those that the user named, from the top; "" is the top */
    struct scratch scratch;
    struct clean_git clean;
    struct cursor sides[2], workspace;
};

#define REVIEW_CLOSED \
    ((struct review){ \
        .scratch.folder = -1, .sides = {CURSOR(-1), CURSOR(-1)}, .workspace = CURSOR(-1)})

/* A run must have been recorded. The first three arguments outlive the review. */
bool review_open(struct review *review, struct work_tree *tree, struct changeset *set,
                 const struct list *paths, bool is_reversed, struct fault *fault);

/* Makes `clean`, unless it has been made. */
bool review_prepare_git(struct review *review, struct fault *fault);

/* Appends git's `ls-files --stage -z` for the index at `path` beneath `top`. False in doubt. */
bool review_list_index(struct review *review, const char *top, const char *path,
                       struct buffer *entries);

bool review_is_whole_draft(const struct review *review);

/* Whether a change is named, and has a line of its own. */
bool review_shows(const struct review *review, const struct change *change);

/* Whether the user named no path, or the top. */
bool review_names_all(const struct review *review);

/* Whether the change's `workspace` stamp is that of this side. */
bool review_is_stamped(const struct review *review, enum side side);

/* The copy that the changeset keeps of one side. It may be missing. */
struct place review_kept(struct review *review, const struct change *change, enum side side);

/* That copy, or else the workspace's file if it is still the same. The folder is -1 for neither. */
struct place review_content(struct review *review, const struct change *change, enum side side);

/* For a change in a .git; NULL if its repository has none. */
const struct history *review_history_of(const struct review *review, const struct change *change);

/* A few words on what sets a change apart, such as "can run code on the host"; or "". */
const char *review_remark(const struct review *review, const struct change *change);

void review_free(struct review *review);
