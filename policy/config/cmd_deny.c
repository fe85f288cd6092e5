#include "policy/config/amend.h"

static int deny_main(const struct arguments *arguments)
{
    return amend_run(arguments, true);
}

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
    .flags = amend_flags,
    .shared_flags = FLAGS_FILES,
    .main = deny_main,
};
