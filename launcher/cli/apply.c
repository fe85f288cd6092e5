/* postern apply: brings a draft's changes into the workspace. */
#include "launcher/cli/changes.h"

static bool apply(struct changes_command *command, struct fault *fault)
{
    return changes_command_apply(command, false, fault);
}

static int apply_main(const struct arguments *arguments)
{
    return changes_command_run(arguments, CHOOSE_DRAFT, CHANGESET_LOCK, apply);
}

static const struct flag flags[] = {
    CHANGES_DRAFT_FLAG,
    {"yes", NULL, "do not ask; guarded paths still wait to be named"},
    {0},
};

const struct command cmd_apply = {
    .name = "apply",
    .operands = "[PATH...]",
    .summary = "bring a draft's files and commits into the workspace",
    .details = "If you have edited one of its files too, nothing is changed and the status is 1.\n"
               "A file that can run code on the host needs a yes of its own, or its path named.\n"
               "The draft is removed once all of it has arrived.\n\n"
               "Examples:\n"
               "  postern apply\n"
               "  postern apply --draft=tests src/parser.c\n"
               "  postern apply --yes . .envrc\n",
    .flags = flags,
    .shared_flags = FLAGS_FILES,
    .main = apply_main,
};
