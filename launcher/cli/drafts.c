/* postern drafts: lists this workspace's drafts, and the runs that can be undone. */
#include <fcntl.h>
#include <stdio.h>

#include "launcher/cli/options.h"
#include "launcher/workspace/changes/copy.h"
#include "launcher/workspace/changes/draft.h"
#include "launcher/workspace/changes/snapshot.h"
#include "launcher/workspace/changes/summary.h"
#include "policy/base/storage.h"

#define ROW "%-*s  %-10s  %7s  %s\n"

static void describe(const struct changeset *set, int workspace, struct buffer *text)
{
    const bool is_running = changeset_is_running(set);
    struct fault fault;

    if (set->run != 0 && !snapshot_is_recorded(set)) {
        buffer_add_text(text, is_running ? "running" : "cut short");
        return;
    }
    if (!summary_describe(set, workspace, text, &fault))
        buffer_add_visible(text, slice_of(fault.text));
    buffer_printf(text, "%s%s", text->length == 0 ? "none" : "",
                  is_running                ? " (running)"
                  : snapshot_is_undone(set) ? " (undone)"
                                            : "");
}

static bool list_all(const struct places *places, struct fault *fault)
{
    AUTO_LIST struct list names = {0};
    char group[PATH_MAX];
    int width = (int)strlen("NAME");

    if (!changeset_find_group(places, group, fault))
        return false;

    AUTO_CLOSE int workspace = open(places->workspace, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (workspace < 0)
        return fault_errno(fault, "cannot open %s", places->workspace);
    changeset_list(group, &names);
    for (size_t i = 0; i < names.count; i++)
        width = (int)strlen(names.at[i]) > width ? (int)strlen(names.at[i]) : width;
    if (names.count == 0)
        puts("no drafts, and no runs to undo");
    else
        printf(ROW, width, "NAME", "AGE", "SIZE", "CHANGES");
    for (size_t i = 0; i < names.count; i++) {
        AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
        AUTO_BUFFER struct buffer age = {0}, size = {0}, changes = {0};
        if (!changeset_open(&set, group, names.at[i], CHANGESET_READ, fault))
            return false;
        summary_add_age(&age, changeset_birth(&set));
        copy_add_size(&size, summary_measure(set.folder));
        describe(&set, workspace, &changes);
        printf(ROW, width, set.name, buffer_text(&age), buffer_text(&size), buffer_text(&changes));
    }
    return !names.failed || fault_memory(fault);
}

static int drafts_main(const struct arguments *arguments)
{
    struct fault fault;
    AUTO_POLICY struct policy *policy = options_load_policy(arguments, 0, &fault);

    if (policy != NULL && list_all(&policy->places, &fault))
        return STATUS_OK;
    fault_say("%s", fault.text);
    return policy == NULL ? STATUS_USAGE : STATUS_FAILED;
}

const struct command cmd_drafts = {
    .name = "drafts",
    .summary = "list this workspace's drafts, and the runs that can be undone",
    .details = "Give a name to diff, apply, discard or undo as --draft=NAME.\n\n"
               "Examples:\n"
               "  postern drafts\n"
               "  postern drafts --workspace ~/src/app\n",
    .shared_flags = FLAGS_FILES,
    .main = drafts_main,
};
