#include "launcher/workspace/changes/work_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "launcher/workspace/changes/changeset.h"
#include "policy/base/storage.h"
#include "policy/files/known.h"

bool work_tree_open(struct work_tree *tree, const struct workspace *workspace, struct fault *fault)
{
    tree->policy = workspace->survey.policy;
    tree->path = tree->policy->places.workspace;
    tree->survey = &workspace->survey;
    tree->view = workspace->plain_view;
    tree->git_folder = workspace->survey.git_folder;
    tree->common_folder = workspace->survey.repository;
    if (!changeset_find_group(&tree->policy->places, tree->group, fault))
        return false;
    tree->folder = open(tree->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return tree->folder >= 0 || fault_errno(fault, "cannot open %s", tree->path);
}

bool work_tree_find_git(struct work_tree *tree, struct fault *fault)
{
    tree->has_git = tree->git.program.length > 0 || git_find(tree->policy, &tree->git, fault);
    return tree->has_git || errno == ENOENT;
}

static enum path_rule rule_for(enum access access, enum file_reason reason)
{
    if (reason == REASON_REPORTED)
        return RULE_GUARDED;
    if (access == ACCESS_HIDE)
        return RULE_HIDDEN;
    if (access_is_guard(access) && access != ACCESS_BLOCK && access_rank(reason) != RANK_DEFAULT)
        return RULE_PROTECTED;
    return access == ACCESS_WRITE || access == ACCESS_NONE ? RULE_FREE : RULE_GUARDED;
}

/* NULL where the entry that decides is the workspace's own, or lies above it. */
static const struct entry *find_entry(const struct work_tree *tree, const char *path,
                                      char real[PATH_MAX])
{
    (void)path_join(real, tree->path, path);

    const struct entry *entry = view_find(tree->view, real);
    return path_beneath(entry->path, tree->path) ? entry : NULL;
}

bool work_tree_hides(const struct work_tree *tree, const char *path)
{
    char real[PATH_MAX] UNZEROED;
    const struct entry *entry = find_entry(tree, path, real);

    return entry != NULL && entry->access == ACCESS_HIDE;
}

/*
 * The view knows only what exists, so each name from `start` on is judged as the survey would judge
 * it once it was there. As in the survey, only the user's lines count in a folder of dependencies.
 */
static enum path_rule rule_by_name(const struct policy *policy, const char *path, size_t start,
                                   mode_t mode)
{
    enum path_rule strictest = RULE_FREE;
    bool is_searched = true;
    char part[PATH_MAX] UNZEROED;

    for (const char *end = path; *end != '\0';) {
        end = strchrnul(end + 1, '/');
        (void)slice_copy((struct slice){path, (size_t)(end - path)}, part, sizeof(part));

        const bool is_folder = *end != '\0' || S_ISDIR(mode);
        enum file_reason reason = survey_judge_name(policy, part, is_folder);
        /* With a HEAD, any folder can pass for a bare repository whose config git obeys. */
        if (reason == REASON_WORKSPACE && !is_folder && strcmp(path_name(part), "HEAD") == 0)
            reason = REASON_GIT_CONTROL;

        const enum path_rule rule = rule_for(access_for(policy, reason), reason);
        if ((size_t)(end - path) > start && rule > strictest &&
            (is_searched || access_rank(reason) != RANK_DEFAULT))
            strictest = rule;
        is_searched &= !known_has(known_unscanned, path_name(part));
    }
    return strictest;
}

static bool has_guard_beneath(const struct view *view, const char *real)
{
    VIEW_EACH (entry, view) {
        if (access_is_guard(entry->access) && path_beneath(entry->path, real))
            return true;
    }
    return false;
}

enum path_rule work_tree_rule(const struct work_tree *tree, const char *path, mode_t mode)
{
    char real[PATH_MAX] UNZEROED;
    const struct entry *entry = find_entry(tree, path, real);
    const enum path_rule listed =
        entry != NULL ? rule_for(entry->access, entry->reason) : RULE_FREE;
    const size_t granted = entry != NULL && access_is_grant(entry->access)
                               ? strlen(path_after(entry->path, tree->path))
                               : 0;
    const enum path_rule named = rule_by_name(tree->policy, path, granted, mode);

    /* A committed .env that is still git's holds no secret, and git would have replaced it. */
    if (tree->settles_copies && (entry == NULL || entry->reason == REASON_WORKSPACE_CREDENTIAL) &&
        survey_judge_name(tree->policy, path, false) == REASON_WORKSPACE_CREDENTIAL &&
        S_ISREG(mode))
        return RULE_GUARDED;
    /* A link in place of a folder would choose what the guarded paths in it lead to. */
    if (listed == RULE_FREE && named == RULE_FREE && S_ISLNK(mode) &&
        has_guard_beneath(tree->view, real))
        return RULE_GUARDED;
    return listed > named ? listed : named;
}

size_t work_tree_guard_length(const struct work_tree *tree, const char *path, mode_t mode)
{
    char part[PATH_MAX];

    if (work_tree_rule(tree, path, mode) == RULE_FREE)
        return 0;
    for (const char *end = strchr(path, '/'); end != NULL; end = strchr(end + 1, '/')) {
        (void)slice_copy((struct slice){path, (size_t)(end - path)}, part, sizeof(part));
        if (work_tree_rule(tree, part, S_IFDIR) != RULE_FREE)
            return (size_t)(end - path);
    }
    return strlen(path);
}

bool work_tree_ask_git(const struct work_tree *tree, const char *const *words,
                       struct buffer *output, struct fault *fault)
{
    AUTO_LIST struct list variables = {0};

    list_printf(&variables, "GIT_DIR=%s", tree->git_folder);
    list_printf(&variables, "GIT_WORK_TREE=%s", tree->path);

    const struct git_command command = {
        .words = words, .folder = tree->path, .variables = &variables, .output = output};
    return git_run(&tree->git, &command, fault) == 0;
}

void work_tree_close(struct work_tree *tree)
{
    storage_close(&tree->folder);
    git_free(&tree->git);
}
