#include "launcher/workspace/changes/guarded.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "launcher/workspace/changes/draft.h"
#include "launcher/workspace/changes/summary.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

/* The index's folder for the nearest work tree above a path; NULL if none, or it is in one. */
static const char *git_folder_for(const struct survey *survey, const char *path)
{
    const char *found = NULL;

    for (size_t i = 0; i < survey->work_trees.count; i++) {
        if (path_beneath(path, survey->work_trees.at[i]))
            found = survey->git_folders.at[i];
    }
    return strcmp(path_name(path), ".git") != 0 && strstr(path, "/.git/") == NULL ? found : NULL;
}

/* Whether git could change the path, were it not for this guard. */
static bool stops_git(const struct view *view, const struct entry *entry, const char *git_folder)
{
    while (access_is_guard(entry->access) && entry->above != NULL)
        entry = entry->above;
    return entry->access == ACCESS_WRITE && view_allows(view, git_folder, true);
}

/* A hidden file looks changed even to a git that only reads. */
static bool trips_git(const struct survey *survey, const struct view *view,
                      const struct entry *entry)
{
    const char *git_folder = git_folder_for(survey, entry->path);

    if (git_folder == NULL || entry->redundant || entry->type == 0 ||
        !view_allows(view, git_folder, false))
        return false;
    return entry->access == ACCESS_HIDE ||
           (entry->access == ACCESS_PROTECT && stops_git(view, entry, git_folder));
}

/* A `protect` line asks that writes fail. What a hidden file shows, git shows anyway. */
static bool may_have_copy(const struct entry *entry)
{
    if (entry->type != S_IFREG && entry->type != S_IFDIR)
        return false;
    if (entry->access == ACCESS_PROTECT)
        return !entry->required;
    return access_rank(entry->reason) != RANK_OWN && entry->reason != REASON_LOCKED &&
           entry->reason != REASON_TOO_DEEP;
}

bool guarded_is_needed(const struct workspace *workspace)
{
    VIEW_EACH (entry, workspace->view) {
        if (trips_git(&workspace->survey, workspace->view, entry))
            return true;
    }
    return false;
}

static bool has_tracked(const struct tracked_files *files, const char *path)
{
    for (size_t i = 0; i < files->count; i++) {
        if (path_within(files->at[i].path, path))
            return true;
    }
    return false;
}

/* A path keeps its copy while the draft lasts, though git may have stopped tracking it inside. */
static void list_included(const struct work_tree *tree, struct list *included)
{
    AUTO_CLOSE int group = open(tree->group, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    (void)changeset_read_list(group, CHANGESET_PARTIAL "/" CHANGESET_INCLUDED, included);
}

static void choose_paths(struct guarded *guarded, const struct work_tree *tree,
                         const struct tracked_files *files, struct list *notices)
{
    AUTO_LIST struct list included = {0};
    const char *last = NULL;

    list_included(tree, &included);
    VIEW_EACH (entry, tree->view) {
        if (!trips_git(tree->survey, tree->view, entry) ||
            (last != NULL && path_within(entry->path, last)))
            continue;
        const char *path = path_after(entry->path, tree->path);
        const bool stops = stops_git(tree->view, entry, git_folder_for(tree->survey, entry->path));
        if (!has_tracked(files, path) && !list_has(&included, path))
            continue;
        if (may_have_copy(entry)) {
            list_add(&guarded->paths, slice_of(path));
            guarded->is_writable |= stops;
            last = entry->path;
        } else if (stops) {
            list_printf(notices,
                        "git tracks %s, which is guarded (%s) and can have no private copy: a "
                        "switch, pull or stash that changes it fails halfway",
                        path, access_reason_text(entry->reason));
        }
    }
}

bool guarded_list_changed(const struct changeset *set, const struct work_tree *tree,
                          struct list *changed, struct fault *fault)
{
    AUTO_CHANGES struct changes changes = {0};

    if (!draft_compare(set, tree->folder, &changes, fault))
        return false;
    for (size_t i = 0; i < changes.count; i++) {
        if (change_has_content(&changes.at[i]))
            list_add(changed, slice_of(changes.at[i].path));
    }
    return !changed->failed || fault_memory(fault);
}

bool guarded_note_staged(const struct changeset *set, const struct tracked_files *files,
                         const struct list *changed, struct fault *fault)
{
    AUTO_LIST struct list old_staged = {0}, old_differing = {0}, staged = {0}, differing = {0};

    if (!changeset_read_list(set->folder, GUARDED_STAGED, &old_staged) ||
        !changeset_read_list(set->folder, GUARDED_DIFFERING, &old_differing))
        return fault_errno(fault, "cannot read %s", set->path);
    for (size_t i = 0; i < old_staged.count; i++) {
        const char *path = strchrnul(old_staged.at[i], ' ');
        path += *path == ' ';
        if (list_has(changed, path))
            list_add(&staged, slice_of(old_staged.at[i]));
        if (list_has(changed, path) && list_has(&old_differing, path))
            list_add(&differing, slice_of(path));
    }
    for (const struct tracked_file *file = files->at; file != files->at + files->count; file++) {
        if (list_has(changed, file->path))
            continue;
        list_printf(&staged, "%s %s", file->id, file->path);
        if (file->is_modified || file->is_skipped || file->is_assumed)
            list_add(&differing, slice_of(file->path));
    }
    return (changeset_write_list(set->folder, GUARDED_STAGED, &staged) &&
            changeset_write_list(set->folder, GUARDED_DIFFERING, &differing)) ||
           fault_errno(fault, "cannot write in %s", set->path);
}

/* A copy that an earlier run removed must be there again, to be mounted. */
static bool add_fact(const struct guarded *guarded, const struct work_tree *tree, const char *path,
                     struct manifest *manifest)
{
    char real[PATH_MAX], top[PATH_MAX], copy[PATH_MAX];

    if (!path_join(real, tree->path, path) || !path_join(top, guarded->set.path, "tree") ||
        !path_join(copy, top, path))
        return false;

    const struct entry *guard = view_find(tree->view, real);
    const bool writable = stops_git(tree->view, guard, git_folder_for(tree->survey, real));
    struct stat old;
    const bool is_new = !tree_stat(guarded->set.tree, path, &old);
    /* A file that is there may have no permission, and only Linux can open such a one. */
    const bool is_ready = !is_new && S_ISREG(old.st_mode) && guard->type == S_IFREG;
    AUTO_CLOSE int fd = is_ready ? -1 : tree_make(guarded->set.tree, path, guard->type == S_IFDIR);
    if ((fd < 0 && !is_ready) ||
        (is_new && guard->type == S_IFREG && fchmodat(AT_FDCWD, copy, 0, 0) != 0))
        return false;
    manifest_add(manifest,
                 (struct fact){.reason = writable ? REASON_PRIVATE_COPY : REASON_COMMITTED_COPY,
                               .type = guard->type},
                 real, copy);
    return !manifest->failed;
}

static void tell_of_waiting(const struct guarded *guarded, const struct work_tree *tree,
                            struct list *notices)
{
    AUTO_BUFFER struct buffer summary = {0};
    struct fault ignored;

    if (summary_describe(&guarded->set, tree->folder, &summary, &ignored) && summary.length > 0)
        list_printf(notices,
                    "private copies of guarded files wait for postern apply or discard, with "
                    "--draft=" CHANGESET_PARTIAL ": %s%s",
                    summary.at,
                    guarded->is_writable ? ". During this run, git outside could commit the "
                                           "workspace's old ones, or check out the new"
                                         : "");
}

bool guarded_start(struct guarded *guarded, struct work_tree *tree, struct manifest *manifest,
                   struct list *notices, struct fault *fault)
{
    AUTO_TRACKED struct tracked_files files = {0};
    AUTO_LIST struct list guards = {0}, changed = {0};
    const struct git_index index = {tree->survey, &tree->git};
    bool stops_any = false;

    VIEW_EACH (entry, tree->view) {
        if (!trips_git(tree->survey, tree->view, entry))
            continue;
        list_add(&guards, slice_of(path_after(entry->path, tree->path)));
        stops_any |= stops_git(tree->view, entry, git_folder_for(tree->survey, entry->path));
    }
    if (stops_any)
        guarded_hold(NULL, tree, notices);
    /* With no copies the guards are as tight as ever, and only git suffers. */
    if (!git_index_list(index, &guards, &files, fault)) {
        if (errno != ENOENT)
            list_printf(notices, "git may fail on the guarded files that it tracks: %s",
                        fault->text);
        return true;
    }
    choose_paths(guarded, tree, &files, notices);
    if (guarded->paths.count == 0)
        return !(guarded->paths.failed || guards.failed) || fault_memory(fault);
    if (!draft_start_partial(&guarded->set, tree, &guarded->paths, fault))
        return false;
    guarded->has_started = true;
    if (!guarded_follow(guarded, tree, fault) ||
        !guarded_list_changed(&guarded->set, tree, &changed, fault) ||
        !guarded_note_staged(&guarded->set, &files, &changed, fault))
        return false;
    if (changed.count > 0)
        tell_of_waiting(guarded, tree, notices);
    for (size_t i = 0; i < guarded->paths.count; i++) {
        if (!add_fact(guarded, tree, guarded->paths.at[i], manifest))
            return fault_errno(fault, "cannot make a private copy of %s", guarded->paths.at[i]);
    }
    return true;
}
