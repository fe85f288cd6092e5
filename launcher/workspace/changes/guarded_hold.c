/* Keeps git outside from acting on guarded files while their private copies wait. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "launcher/workspace/changes/guarded.h"
#include "policy/base/storage.h"

enum {
    NAMES_TOLD_MAX = 10
};

static void tell(const struct list *paths, const char *start, const char *end, struct list *notices)
{
    AUTO_BUFFER struct buffer names = {0};

    for (size_t i = 0; i < paths->count && i < NAMES_TOLD_MAX; i++)
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "", paths->at[i]);
    if (paths->count > 0)
        list_printf(notices, "%s %s%s%s", start, buffer_text(&names),
                    paths->count > NAMES_TOLD_MAX ? " and more" : "", end);
}

static bool release(int group, struct work_tree *tree, struct fault *fault)
{
    const struct git_index index = {tree->survey, &tree->git};
    AUTO_TRACKED struct tracked_files files = {0};
    AUTO_LIST struct list held = {0};

    if (!changeset_read_list(group, CHANGESET_HELD, &held))
        return fault_errno(fault, "cannot read %s", tree->group);
    return held.count == 0 || (git_index_list(index, &held, &files, fault) &&
                               git_index_skip(index, &files, &held, false, fault) &&
                               (unlinkat(group, CHANGESET_HELD, 0) == 0 ||
                                fault_errno(fault, "cannot write in %s", tree->group)));
}

/* In a sparse checkout git takes the mark off every file that is there. */
static bool is_sparse(const struct work_tree *tree, const struct tracked_file *file)
{
    char path[PATH_MAX];

    return path_join(path, tree->survey->git_folders.at[file->tree], "info/sparse-checkout") &&
           access(path, F_OK) == 0;
}

struct sorting {
    struct list changed, staged, included;
    struct list held;     /* to be marked */
    struct list exposed;  /* changed inside, and no mark can hold them */
    struct list restaged; /* git has another version of them, though their copies are unchanged */
};

static void sort_files(struct sorting *sorting, const struct work_tree *tree,
                       const struct tracked_files *files)
{
    for (const struct tracked_file *file = files->at; file != files->at + files->count; file++) {
        AUTO_BUFFER struct buffer record = {0};
        buffer_printf(&record, "%s %s", file->id, file->path);
        if (list_has(&sorting->staged, buffer_text(&record)) || file->is_skipped ||
            !file->is_modified)
            continue;
        list_add(!list_has(&sorting->changed, file->path) ? &sorting->restaged
                 : is_sparse(tree, file)                  ? &sorting->exposed
                                                          : &sorting->held,
                 slice_of(file->path));
    }
    /* git no longer tracks these, so it would add the host's files again as new ones. */
    for (size_t i = 0; i < sorting->staged.count; i++) {
        const char *path = strchrnul(sorting->staged.at[i], ' ');
        path += *path == ' ';
        if (list_has(&sorting->changed, path) && git_index_find(files, path) == NULL)
            list_add(&sorting->exposed, slice_of(path));
    }
}

static bool hold(int group, const struct changeset *set, struct work_tree *tree,
                 struct sorting *sorting, struct fault *fault)
{
    const struct git_index index = {tree->survey, &tree->git};
    AUTO_TRACKED struct tracked_files files = {0};

    if (!changeset_read_list(set->folder, GUARDED_STAGED, &sorting->staged) ||
        !changeset_read_list(set->folder, CHANGESET_INCLUDED, &sorting->included))
        return fault_errno(fault, "cannot read %s", set->path);
    if (!guarded_list_changed(set, tree, &sorting->changed, fault) ||
        !git_index_list(index, &sorting->included, &files, fault))
        return false;
    sort_files(sorting, tree, &files);
    return sorting->held.count == 0 ||
           ((changeset_write_list(group, CHANGESET_HELD, &sorting->held) ||
             fault_errno(fault, "cannot write in %s", tree->group)) &&
            git_index_skip(index, &files, &sorting->held, true, fault));
}

void guarded_hold(const struct changeset *set, struct work_tree *tree, struct list *notices)
{
    AUTO_CLOSE int group = open(tree->group, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct sorting sorting = {0};
    struct list *const lists[] = {&sorting.changed, &sorting.staged,  &sorting.included,
                                  &sorting.held,    &sorting.exposed, &sorting.restaged};
    struct fault fault;

    if (group < 0)
        return;
    if (!release(group, tree, &fault))
        list_printf(notices, "guarded files stay marked as skip-worktree in git: %s", fault.text);
    else if (set != NULL && !hold(group, set, tree, &sorting, &fault))
        list_printf(notices,
                    "git outside could commit the old content of guarded files, or check out the "
                    "new, until you apply or discard them: %s",
                    fault.text);
    tell(&sorting.exposed, "git outside could commit the old content of",
         " until you apply or discard the private copies", notices);
    tell(&sorting.restaged, "git now has another version of",
         " than the workspace: look at it before git checks it out", notices);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_free(lists[i]);
}
