#include "launcher/cli/amend.h"

static int allow_main(const struct arguments *arguments)
{
    return amend_run(arguments, EDIT_ALLOW);
}

static const struct flag flags[] = {
    {"here", NULL, "for this workspace only"},
    {"remove", NULL, "take the rules out instead"},
    {0},
};

const struct command cmd_allow = {
    .name = "allow",
    .operands = "[RULE...]",
    .summary = "add hosts or paths to your allowlist",
    .details = "Edits your postern.ini and keeps its comments. Running sandboxes get new hosts\n"
               "within a second, and new paths from their next launch.\nA rule with no port means "
               "ports 80 and 443.\n\n"
               "Examples:\n"
               "  postern allow pypi.org files.pythonhosted.org\n"
               "  postern allow '*.example.com' github.com:22 @cargo\n"
               "  postern allow --here localhost:5432\n"
               "  postern allow --command claude @claude\n"
               "  postern allow --read ~/notes --write ~/scratch\n"
               "  postern allow --remove pypi.org\n",
    .flags = flags,
    .shared_flags = FLAGS_FILES | FLAGS_COMMAND | FLAGS_PATHS,
    .main = allow_main,
};
