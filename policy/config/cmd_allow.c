#include "policy/config/amend.h"

static int allow_main(const struct arguments *arguments)
{
    return amend_run(arguments, false);
}

const struct command cmd_allow = {
    .name = "allow",
    .operands = "RULE...",
    .summary = "add hosts to your allowlist",
    .details = "Edits your postern.ini and keeps its comments. Running sandboxes follow within a\n"
               "second. A rule with no port means ports 80 and 443.\n\n"
               "Examples:\n"
               "  postern allow pypi.org files.pythonhosted.org\n"
               "  postern allow '*.example.com' github.com:22 @cargo\n"
               "  postern allow --here localhost:5432\n"
               "  postern allow --remove pypi.org\n",
    .flags = amend_flags,
    .shared_flags = FLAGS_FILES,
    .main = allow_main,
};
