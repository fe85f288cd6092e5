/* postern undo: takes back what an undoable run changed. */
#include <stdio.h>

#include "launcher/cli/changes.h"
#include "launcher/workspace/changes/snapshot.h"

static bool undo(struct changes_command *command, struct fault *fault)
{
    const struct changeset *set = &command->set;
    const bool is_named = arguments_has(command->arguments, "draft") || command->paths.count > 0;

    if (set->run == 0)
        return fault_set(fault,
                         "draft %s has not changed the workspace; to drop it: postern discard "
                         "--draft=%s",
                         set->name, set->name);
    if (snapshot_is_recorded(set) && snapshot_is_empty(set)) {
        printf("%s changed nothing. For an earlier run, see: postern drafts\n", set->name);
        return true;
    }
    /* With nothing named, it is the last thing done that is taken back, and that may be an undo. */
    return changes_command_apply(command, is_named || !snapshot_is_undone(set), fault);
}

static int undo_main(const struct arguments *arguments)
{
    return changes_command_run(arguments, CHOOSE_RUN, CHANGESET_LOCK, undo);
}

static const struct flag flags[] = {
    CHANGES_DRAFT_FLAG,
    {"yes", NULL, "do not ask; guarded paths still wait to be named"},
    {0},
};

const struct command cmd_undo = {
    .name = "undo",
    .operands = "[PATH...]",
    .summary = "take back what the last --undoable run changed",
    .details =
        "Your own edits during that run are taken back with it. If you have edited one of\n"
        "its files since, nothing is changed and the status is 1. What is replaced is kept:\n"
        "a second undo takes back the first.\n\n"
        "Examples:\n"
        "  postern undo\n"
        "  postern undo data\n"
        "  postern undo --draft=run-3\n",
    .flags = flags,
    .shared_flags = FLAGS_FILES,
    .main = undo_main,
};
