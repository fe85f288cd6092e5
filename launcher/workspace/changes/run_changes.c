#include "launcher/workspace/changes/run_changes.h"

#include "launcher/workspace/changes/draft.h"
#include "launcher/workspace/changes/snapshot.h"
#include "launcher/workspace/changes/summary.h"
#include "launcher/workspace/store.h"

static bool note_copy(struct run_changes *changes, struct fault *fault)
{
    changes->has_started = true;
    return path_join(changes->copy, changes->set.path, "tree") ||
           fault_errno(fault, "%s", changes->set.path);
}

static bool start_draft(struct run_changes *changes, struct workspace *workspace, const char *name,
                        struct fault *fault)
{
    AUTO_BUFFER struct buffer age = {0};

    if (!draft_start(&changes->set, &changes->tree, name, &changes->is_new, fault) ||
        !note_copy(changes, fault))
        return false;
    summary_add_age(&age, changeset_birth(&changes->set));
    if (!changes->is_new)
        list_printf(&workspace->notices,
                    "going on with draft %s, which has the workspace as it was %s ago", name,
                    buffer_text(&age));
    return workspace_use_draft(workspace, changes->copy, fault);
}

static bool start_snapshot(struct run_changes *changes, struct workspace *workspace,
                           struct fault *fault)
{
    const struct work_tree *tree = &changes->tree;

    changes->has_started = changes->is_new = snapshot_start(&changes->set, &changes->tree, fault);
    if (tree->common_folder[0] != '\0' && !path_within(tree->common_folder, tree->path) &&
        view_allows(tree->view, tree->common_folder, true))
        list_printf(&workspace->notices,
                    "%s lies outside the workspace, so undo will not take back commits or refs",
                    tree->common_folder);
    return changes->has_started;
}

static bool start_guarded(struct run_changes *changes, struct workspace *workspace,
                          struct fault *fault)
{
    /* First, so that the copy of an agent's folder has that place from the start. */
    if (!store_make_worktree_folders(workspace, fault) ||
        !guarded_start(&changes->guarded, &changes->tree, &workspace->survey.manifest,
                       &workspace->notices, fault))
        return false;
    changes->follows = changes->guarded.has_started;
    return !changes->follows || workspace_build_view(workspace, fault);
}

bool run_changes_start(struct run_changes *changes, struct workspace *workspace, const char *name,
                       struct fault *fault)
{
    const struct policy *policy = workspace->survey.policy;
    const bool has_nothing_to_change = policy->places.workspace == NULL
                                           ? policy->sandbox.mode != MODE_NETWORK
                                           : policy->filesystem.read_only;
    const bool is_direct =
        policy->filesystem.changes == CHANGES_DIRECT || (name == NULL && has_nothing_to_change);

    if (is_direct && !guarded_is_needed(workspace))
        return true;
    if (!work_tree_open(&changes->tree, workspace, fault))
        return false;
    if (!is_direct && policy->filesystem.changes == CHANGES_DRAFT)
        return start_draft(changes, workspace,
                           name != NULL && name[0] != '\0' ? name : CHANGESET_DEFAULT, fault);
    return (is_direct || start_snapshot(changes, workspace, fault)) &&
           start_guarded(changes, workspace, fault);
}

bool run_changes_follow(struct run_changes *changes, struct workspace *workspace)
{
    struct fault fault;

    own_config_follow(&workspace->configs, &workspace->notices);
    if (changes->follows && !guarded_follow(&changes->guarded, &changes->tree, &fault)) {
        list_printf(&workspace->notices, "guarded files follow the workspace no further: %s",
                    fault.text);
        changes->follows = false;
    }
    return changes->follows || workspace->configs.count > 0;
}

static void say_changes(const struct changeset *set, const char *summary, bool is_chosen,
                        struct list *notices)
{
    AUTO_BUFFER struct buffer option = {0};
    const bool is_partial = strcmp(set->name, CHANGESET_PARTIAL) == 0;

    if (!is_chosen)
        buffer_printf(&option, " --draft=%s", set->name);

    const char *which = buffer_text(&option);
    if (summary[0] == '\0' && !is_partial)
        list_printf(notices, set->run == 0 ? "draft %s has no changes" : "%s changed nothing",
                    set->name);
    else if (set->run != 0)
        list_printf(notices, "%s: %s. See it: postern diff%s. Take it back: postern undo%s",
                    set->name, summary, which, which);
    else if (summary[0] != '\0')
        list_printf(
            notices,
            "draft %s: %s. See it: postern diff%s. Then: postern apply%s, or postern discard%s",
            set->name, summary, which, which, which);
}

static void report(struct run_changes *changes, struct changeset *set, bool is_quiet,
                   struct list *notices)
{
    AUTO_BUFFER struct buffer summary = {0}, chosen = {0};
    struct fault fault;

    if (!changeset_stop(set, &fault) ||
        (set->run != 0 && !snapshot_record(set, changes->tree.folder, &fault)) ||
        (!is_quiet && !summary_describe(set, changes->tree.folder, &summary, &fault))) {
        list_printf(notices, "%s. %s is kept; when that is put right: postern diff --draft=%s",
                    fault.text, set->name, set->name);
        return;
    }
    if (!is_quiet)
        say_changes(set, buffer_text(&summary),
                    changeset_choose(changes->tree.group, CHOOSE_EITHER, &chosen, &fault) &&
                        strcmp(buffer_text(&chosen), set->name) == 0,
                    notices);
}

void run_changes_abandon(struct run_changes *changes)
{
    struct changeset *set = &changes->set;
    AUTO_BUFFER struct buffer summary = {0};
    struct fault ignored;

    if (changes->has_started && changes->is_new && changeset_stop(set, &ignored) &&
        !changeset_is_running(set) &&
        (set->run != 0 ? snapshot_record(set, changes->tree.folder, &ignored)
                       : summary_describe(set, changes->tree.folder, &summary, &ignored)) &&
        summary.length == 0)
        (void)changeset_remove(set, &ignored);
    changes->has_started = false;
}

/* That the host's files lag behind git is no mere summary, so it is said even in a quiet run. */
static void finish_guarded(struct run_changes *changes, struct list *notices)
{
    struct changeset *set = &changes->guarded.set;
    AUTO_CHANGES struct changes left = {0};
    struct fault ignored;

    report(changes, set, !changes->guarded.is_writable, notices);
    if (changes->guarded.is_writable)
        guarded_hold(set, &changes->tree, notices);
    if (!changeset_is_running(set) && draft_compare(set, changes->tree.folder, &left, &ignored) &&
        left.count == 0)
        (void)changeset_remove(set, &ignored);
}

void run_changes_finish(struct run_changes *changes, struct workspace *workspace, bool is_quiet)
{
    if (changes->guarded.has_started)
        finish_guarded(changes, &workspace->notices);
    if (changes->has_started)
        report(changes, &changes->set, is_quiet, &workspace->notices);
    changeset_close(&changes->guarded.set);
    list_free(&changes->guarded.paths);
    changeset_close(&changes->set);
    work_tree_close(&changes->tree);
}
