/* postern discard: drops a draft, or some of its changes. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "launcher/cli/changes.h"
#include "launcher/cli/consent.h"
#include "launcher/workspace/changes/draft.h"
#include "launcher/workspace/changes/git_part.h"
#include "launcher/workspace/changes/show.h"
#include "launcher/workspace/changes/summary.h"

static bool discard_paths(struct changes_command *command, struct fault *fault)
{
    const struct changeset *set = &command->set;
    AUTO_BUFFER struct buffer question = {0};

    if (set->run != 0)
        return fault_set(fault,
                         "a run's snapshot goes whole; to take back a path: postern undo PATH");
    buffer_printf(&question, "In draft %s, put the workspace's version in place of", set->name);
    for (size_t i = 0; i < command->paths.count; i++) {
        const char *path = command->paths.at[i];
        AUTO_CURSOR struct cursor copy = CURSOR(set->tree), real = CURSOR(command->tree.folder);
        struct node here, there;
        size_t length;
        if (git_part_of(path, -1, -1, &length) != PART_NONE)
            return fault_set(fault, "%s is git's own: discard the whole draft", path);
        if (place_look(cursor_find(&copy, path), &here) &&
            place_look(cursor_find(&real, path), &there) && here.mode == 0 && there.mode == 0 &&
            faccessat(set->base, path, F_OK, AT_SYMLINK_NOFOLLOW) != 0)
            return fault_set(fault, "neither draft %s nor the workspace has %s", set->name, path);
        buffer_add_text(&question, i > 0 ? ", " : " ");
        buffer_add_visible(&question, slice_of(path));
    }
    buffer_add_byte(&question, '?');
    if (!consent_ask(command->arguments, buffer_text(&question), fault) ||
        !draft_reset(set, &command->tree, &command->paths, fault))
        return false;
    printf("Dropped those changes. Draft %s is kept, with the rest.\n", set->name);
    return true;
}

static bool discard(struct changes_command *command, struct fault *fault)
{
    struct changeset *set = &command->set;
    AUTO_BUFFER struct buffer title = {0}, changes = {0}, question = {0};

    if (command->paths.count > 0 && !list_has(&command->paths, ""))
        return discard_paths(command, fault);
    show_title(set, &title);
    /* One that cannot be read must still be able to go. */
    if (!summary_describe(set, command->tree.folder, &changes, fault))
        buffer_add_text(&changes, "whatever is in it");
    buffer_printf(&question, set->run == 0 ? "Discard %s (%s)?" : "Give up undoing %s (%s)?",
                  buffer_text(&title), buffer_text(&changes));
    if ((changes.length > 0 && !consent_ask(command->arguments, buffer_text(&question), fault)) ||
        !changeset_remove(set, fault))
        return false;
    printf("Discarded %s.\n", buffer_text(&title));
    return true;
}

static int discard_main(const struct arguments *arguments)
{
    return changes_command_run(arguments, CHOOSE_DRAFT, CHANGESET_LOCK, discard);
}

static const struct flag flags[] = {
    CHANGES_DRAFT_FLAG,
    {"yes", NULL, "do not ask"},
    {0},
};

const struct command cmd_discard = {
    .name = "discard",
    .operands = "[PATH...]",
    .summary = "drop a draft, or its changes to some paths",
    .details =
        "The workspace is not touched. A path gets the content that the workspace has now.\n\n"
        "Examples:\n"
        "  postern discard\n"
        "  postern discard --draft=tests package-lock.json\n",
    .flags = flags,
    .shared_flags = FLAGS_FILES,
    .main = discard_main,
};
