/* What diff, apply, undo and discard share: finding the draft or run, and the paths named in it. */
#pragma once

#include "launcher/cli/command.h"
#include "launcher/workspace/changes/review.h"

#define CHANGES_DRAFT_FLAG                                                       \
    {                                                                            \
        "draft", "[=NAME]", "which draft or run, as `postern drafts` lists them" \
    }

struct changes_command {
    const struct arguments *arguments;
    struct work_tree tree;
    struct changeset set;
    struct list paths; /* the operands, from the top of the workspace */
    struct review review;
};

/*
 * Opens the changeset and calls `act`. With CHANGESET_LOCK one that is running is refused. Says
 * what went wrong, and returns the exit status.
 */
int changes_command_run(const struct arguments *arguments, enum changeset_choice choice,
                        enum changeset_access access,
                        bool (*act)(struct changes_command *command, struct fault *fault));

/* Opens the review. */
bool changes_command_review(struct changes_command *command, bool is_reversed, struct fault *fault);

/* Applies the changeset, or takes it back, once the user agrees. */
bool changes_command_apply(struct changes_command *command, bool is_reversed, struct fault *fault);
