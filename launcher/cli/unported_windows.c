#include "launcher/cli/unported.h"
#include "policy/files/known.h"

const char *unported_find(const struct arguments *arguments)
{
    static const char *const of_changes[] = {"diff", "apply", "discard", "undo", "drafts", NULL};
    const char *name = arguments->command->name;

    if (known_has(of_changes, name) || arguments_has(arguments, "draft") ||
        arguments_has(arguments, "undoable"))
        return "drafts and undo are not available on Windows";
    if (strcmp(name, "enter") == 0)
        return "entering a running sandbox is not available on Windows";
    return NULL;
}
