#include "launcher/cli/amend.h"

static int deny_main(const struct arguments *arguments)
{
    return amend_run(arguments, EDIT_DENY);
}

static const struct flag flags[] = {
    {"here", NULL, "for this workspace only"},
    {"remove", NULL, "take the rules out instead"},
    {0},
};

const struct command cmd_deny = {
    .name = "deny",
    .operands = "RULE...",
    .summary = "refuse hosts, whatever allows them",
    .details = "Edits your postern.ini and keeps its comments. Running sandboxes follow within a\n"
               "second, and their tunnels to these hosts close. A rule with no port means all.\n\n"
               "Examples:\n"
               "  postern deny gist.github.com\n"
               "  postern deny --here .tracker.example 203.0.113.0/24\n"
               "  postern deny --remove gist.github.com\n",
    .flags = flags,
    .shared_flags = FLAGS_FILES | FLAGS_COMMAND,
    .main = deny_main,
};
