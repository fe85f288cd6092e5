#include "launcher/workspace/changes/prune.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "launcher/workspace/changes/draft.h"
#include "launcher/workspace/changes/show.h"
#include "launcher/workspace/changes/snapshot.h"
#include "launcher/workspace/changes/summary.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

/* One that cannot be looked at counts as having some. */
static void describe_changes(const struct changeset *set, const char *workspace,
                             struct buffer *text)
{
    /* With the workspace gone, any folder will do that has none of its files. */
    AUTO_CLOSE int folder = open(workspace, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct fault fault;

    if (set->run == 0 ? !draft_is_whole(set) : !snapshot_is_whole(set))
        return;
    if (set->run != 0 && !snapshot_is_recorded(set))
        buffer_add_text(text, "cut short");
    else if (!summary_describe(set, folder >= 0 ? folder : set->folder, text, &fault))
        buffer_add_visible(text, slice_of(fault.text));
}

static void prune_one(struct pruning *pruning, const char *group, const char *name,
                      const char *workspace, const char *shown)
{
    AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
    AUTO_BUFFER struct buffer title = {0}, changes = {0};
    struct fault fault;
    const bool is_open = changeset_open(&set, group, name, CHANGESET_TRY_LOCK, &fault);

    pruning->named++;
    if (!is_open || changeset_is_running(&set)) {
        fault_say("kept %s of %s: %s", name, shown, is_open ? "it is running" : fault.text);
        pruning->failed = true;
        return;
    }
    /* Only apply and discard take postern's marks out of git's index. */
    if (strcmp(name, CHANGESET_PARTIAL) == 0 &&
        faccessat(set.group, CHANGESET_HELD, F_OK, 0) == 0) {
        printf("kept draft %s of %s, which git counts on; postern discard removes it\n", name,
               shown);
        return;
    }
    show_title(&set, &title);
    if (!pruning->is_forced)
        describe_changes(&set, workspace, &changes);
    if (changes.length > 0 || changes.failed) {
        printf("kept %s of %s (%s); --force removes it\n", buffer_text(&title), shown,
               buffer_text(&changes));
    } else if (pruning->is_dry_run || changeset_remove(&set, &fault)) {
        printf("%s %s of %s\n", pruning->is_dry_run ? "would remove" : "removed",
               buffer_text(&title), shown);
    } else {
        fault_say("%s", fault.text);
        pruning->failed = true;
    }
}

static void prune_group(struct pruning *pruning, const char *group, const char *home)
{
    AUTO_BUFFER struct buffer workspace = {0}, shown = {0};
    AUTO_LIST struct list names = {0};
    AUTO_CHANGESET struct changeset mirror = CHANGESET_CLOSED;
    struct fault fault;

    if (!changeset_read_workspace(group, &workspace))
        return;
    path_show(&shown, buffer_text(&workspace), home);
    changeset_list(group, &names);
    for (size_t i = 0; i < names.count; i++)
        prune_one(pruning, group, names.at[i], buffer_text(&workspace), buffer_text(&shown));
    if (!pruning->is_dry_run)
        changeset_sweep(group);
    (void)slice_copy(slice_of(SNAPSHOT_IDLE_MIRROR), mirror.name, sizeof(mirror.name));
    mirror.group = open(group, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    mirror.folder = openat(mirror.group, mirror.name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (mirror.folder < 0 || !path_join(mirror.path, group, mirror.name))
        return;
    pruning->named++;
    if (pruning->is_dry_run || changeset_remove(&mirror, &fault)) {
        printf("%s the copy of %s that makes snapshots quick\n",
               pruning->is_dry_run ? "would remove" : "removed", buffer_text(&shown));
    } else {
        fault_say("%s", fault.text);
        pruning->failed = true;
    }
}

void prune_changesets(struct pruning *pruning, const char *state_folder, const char *workspace_id,
                      const char *home)
{
    AUTO_LIST struct list groups = {0};
    char path[PATH_MAX];

    if (path_join(path, state_folder, CHANGESET_GROUPS))
        path_list_children(path, &groups);
    for (size_t i = 0; i < groups.count; i++) {
        if (workspace_id == NULL || strcmp(path_name(groups.at[i]), workspace_id) == 0)
            prune_group(pruning, groups.at[i], home);
    }
}
