/* Guards repositories: whole, or with `git = writable` the parts of them that make git run code. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/config/storage.h"
#include "policy/files/gitconfig.h"
#include "policy/files/propose.h"

static const struct entry whole = {.kind = ENTRY_PROTECT, .reason = REASON_GIT};
static const struct entry control = {.kind = ENTRY_PROTECT, .reason = REASON_GIT_CONTROL};

static bool read_in(const char *folder, const char *name, size_t most, struct buffer *content)
{
    char path[PATH_MAX];
    struct fault ignored;

    return path_join(path, folder, name) && storage_read(path, most, content, &ignored);
}

static bool exists_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    struct stat status;

    return path_join(path, folder, name) && lstat(path, &status) == 0;
}

static bool is_folder(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool has_file(const char *folder, const char *name)
{
    char path[PATH_MAX];

    return exists_in(folder, name) && path_join(path, folder, name) && !is_folder(path);
}

/* Follows a file that holds `prefix` and a path from its own folder. */
static bool follow_pointer(const char *folder, const char *name, const char *prefix,
                           struct route *route)
{
    AUTO_BUFFER struct buffer content = {0};

    if (!read_in(folder, name, PATH_MAX, &content) || !slice_starts(buffer_slice(&content), prefix))
        return false;
    buffer_truncate(&content, strcspn(buffer_text(&content), "\r\n"));
    return path_resolve(folder, buffer_text(&content) + strlen(prefix), route) && route->type != 0;
}

static void read_setting(const char *repository, const char *section, const char *key,
                         struct list *values)
{
    AUTO_BUFFER struct buffer config = {0};

    if (read_in(repository, "config", GITCONFIG_FILE_MAX, &config))
        gitconfig_values(buffer_slice(&config), section, key, values);
}

/* A name that does not exist cannot be mounted on, so it is watched for instead. */
static void protect_or_forbid(struct plan *plan, const char *folder, const char *name)
{
    if (exists_in(folder, name))
        layout_guard(plan, control, folder, name);
    else
        list_printf(&plan->forbidden, "%s/%s", folder, name);
}

/* Leaving any out would let a sandbox push a repository out of the next plan with empty folders. */
static void list_folders(struct plan *plan, const char *parent, const char *name,
                         struct list *folders)
{
    AUTO_LIST struct list children = {0};
    char path[PATH_MAX];

    if (!path_join(path, parent, name) || !is_folder(path) ||
        layout_hide_if_locked(plan, control, path))
        return;
    path_list_children(name[0] != '\0' ? path : parent, &children);
    for (size_t i = 0; i < children.count && !plan->overfull; i++) {
        if (is_folder(children.at[i]))
            list_add(folders, slice_of(children.at[i]));
        plan->overfull = folders->count > LAYOUT_ENTRIES_MAX;
    }
    plan->failed |= children.failed;
}

/* Adds to `modules` the folders that hold submodules, of which each worktree has its own. */
static void guard_controls(struct plan *plan, const char *repository, struct list *modules)
{
    AUTO_LIST struct list worktrees = {0};

    protect_or_forbid(plan, repository, "hooks");
    protect_or_forbid(plan, repository, "config");
    protect_or_forbid(plan, repository, "config.worktree");
    /* git itself never puts one here, and it would make git take its config from elsewhere. */
    list_printf(&plan->forbidden, "%s/commondir", repository);
    list_folders(plan, repository, "modules", modules);
    list_folders(plan, repository, "worktrees", &worktrees);
    for (size_t i = 0; i < worktrees.count; i++) {
        if (layout_hide_if_locked(plan, control, worktrees.at[i]))
            continue;
        protect_or_forbid(plan, worktrees.at[i], "commondir");
        protect_or_forbid(plan, worktrees.at[i], "gitdir");
        protect_or_forbid(plan, worktrees.at[i], "config.worktree");
        list_folders(plan, worktrees.at[i], "modules", modules);
    }
    plan->failed |= worktrees.failed;
}

/* A submodule's name may have slashes, so its repository lies at any depth under modules. */
static void guard_module(struct plan *plan, const char *folder, struct list *modules)
{
    static const char *const marks[] = {"config", "HEAD"};

    if (has_file(folder, marks[0]) || has_file(folder, marks[1])) {
        guard_controls(plan, folder, modules);
        return;
    }
    /* With either, this would pass for a repository, and the next plan would look no deeper. */
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (!exists_in(folder, marks[i]))
            list_printf(&plan->forbidden, "%s/%s", folder, marks[i]);
    }
    list_folders(plan, folder, "", modules);
}

static void guard_writable(struct plan *plan, const char *repository)
{
    AUTO_LIST struct list modules = {0};

    plan->git_writable = true;
    guard_controls(plan, repository, &modules);
    for (size_t i = 0; i < modules.count && !plan->overfull; i++) {
        if (!layout_hide_if_locked(plan, control, modules.at[i]))
            guard_module(plan, modules.at[i], &modules);
    }
    plan->failed |= modules.failed;
}

static bool is_writable(const struct plan *plan, const char *repository)
{
    const struct items *write = &plan->policy->filesystem.write;

    for (size_t i = 0; i < write->count; i++) {
        AUTO_ROUTE struct route route = {0};
        if (path_resolve(plan->policy->places.workspace, write->at[i].text, &route) &&
            strcmp(route.real, repository) == 0)
            return true;
    }
    return plan->policy->filesystem.git_writable;
}

/* Either may be a link to somewhere writable, or lie in a folder that a line opens. */
static void protect_controls(struct plan *plan, const char *repository)
{
    layout_guard(plan, control, repository, "hooks");
    layout_guard(plan, control, repository, "config");
}

/* For a repository that is not the workspace's to change, though its hooks may lie there. */
static void guard_foreign(struct plan *plan, const char *repository, const char *git_folder,
                          const char *work_tree)
{
    propose_hooks(plan, repository, git_folder, work_tree);
    protect_controls(plan, repository);
}

static void guard_repository(struct plan *plan, const char *repository, const char *git_folder,
                             const char *work_tree)
{
    if (layout_hide_if_locked(plan, control, repository)) {
        (void)slice_copy(slice_of(repository), plan->unread, sizeof(plan->unread));
        return;
    }
    propose_hooks(plan, repository, git_folder, work_tree);
    if (is_writable(plan, repository)) {
        guard_writable(plan, repository);
        return;
    }
    layout_guard(plan, whole, "/", repository);
    protect_controls(plan, repository);
}

/* A linked worktree's folder must also lie in the repository that it claims to belong to. */
static bool is_linked_worktree(const char *work_tree, const char *pointed,
                               char repository[PATH_MAX])
{
    AUTO_ROUTE struct route back = {0};
    AUTO_LIST struct list versions = {0};
    char expected[PATH_MAX];

    (void)slice_copy(slice_of(pointed), repository, PATH_MAX);
    if (!follow_pointer(pointed, "gitdir", "", &back) || !path_join(expected, work_tree, ".git") ||
        strcmp(back.real, expected) != 0 || !path_up(repository) ||
        strcmp(path_name(repository), "worktrees") != 0 || !path_up(repository))
        return false;
    read_setting(repository, "core", "repositoryFormatVersion", &versions);
    return versions.count > 0;
}

/*
 * A sandbox can write a .git file that points anywhere, so a repository is believed only if it
 * points back. That rests on protected files alone, or a sandbox could shake off the next guards.
 */
static bool find_owner(const char *work_tree, const char *pointed, char repository[PATH_MAX])
{
    AUTO_ROUTE struct route back = {0};
    AUTO_LIST struct list trees = {0};

    if (is_linked_worktree(work_tree, pointed, repository))
        return true;
    (void)slice_copy(slice_of(pointed), repository, PATH_MAX);
    read_setting(pointed, "core", "worktree", &trees);
    return trees.count > 0 && path_resolve(pointed, trees.at[trees.count - 1], &back) &&
           strcmp(back.real, work_tree) == 0;
}

/*
 * With a config file, a sandbox can make any folder of its workspace point back, hidden files and
 * all. It cannot rename a folder that holds one, so a repository's usual name tells the two apart.
 */
static bool may_be_forged(const struct plan *plan, const char *repository)
{
    char folder[PATH_MAX];

    (void)slice_copy(slice_of(repository), folder, sizeof(folder));
    while (!reach_was_workspace(&plan->reach, folder)) {
        if (slice_ends(slice_of(folder), ".git") || strcmp(path_name(folder), ".bare") == 0 ||
            !path_up(folder))
            return false;
    }
    return true;
}

static void follow_git_file(struct plan *plan, const char *work_tree)
{
    const char *workspace = plan->policy->places.workspace;
    const struct entry shown = {.kind = plan->policy->filesystem.git_writable ? ENTRY_WRITE
                                                                              : ENTRY_READ,
                                .reason = REASON_REPOSITORY,
                                .type = S_IFDIR};
    AUTO_ROUTE struct route pointed = {0};
    char repository[PATH_MAX];

    if (!follow_pointer(work_tree, ".git", "gitdir: ", &pointed) || pointed.type != S_IFDIR) {
        if (pointed.refused)
            propose_hooks_warning(plan, pointed.real, "cannot be read");
        return;
    }

    const bool believed = find_owner(work_tree, pointed.real, repository);
    const bool at_top = strcmp(work_tree, workspace) == 0;
    if (believed && at_top)
        (void)slice_copy(slice_of(pointed.real), plan->git_folder, PATH_MAX);
    if (path_beneath(pointed.real, workspace)) {
        guard_repository(plan, repository, pointed.real, work_tree);
    } else if (believed && at_top && !path_within(plan->reach.home, repository) &&
               !may_be_forged(plan, repository)) {
        layout_add(plan, shown, repository, NULL);
        guard_repository(plan, repository, pointed.real, work_tree);
    } else {
        guard_foreign(plan, repository, pointed.real, work_tree);
        if (at_top)
            list_printf(&plan->warnings,
                        "the workspace's .git points to %s, which %s, so git will "
                        "not work inside: if it is yours, name it in a read line",
                        believed ? repository : pointed.real,
                        believed ? "a sandbox could have made a repository"
                                 : "does not point back");
    }
}

void propose_repository(struct plan *plan, const char *path)
{
    AUTO_ROUTE struct route route = {0};
    char work_tree[PATH_MAX];

    (void)slice_copy(slice_of(path), work_tree, sizeof(work_tree));
    (void)path_up(work_tree);
    if (!path_resolve(work_tree, ".git", &route) || route.type != S_IFDIR) {
        layout_guard(plan, control, work_tree, ".git");
        follow_git_file(plan, work_tree);
        return;
    }
    for (size_t i = 0; i < route.links.count; i++)
        layout_add(
            plan,
            (struct entry){.kind = ENTRY_PROTECT, .reason = REASON_GIT_CONTROL, .type = S_IFLNK},
            route.links.at[i], NULL);
    if (strcmp(work_tree, plan->policy->places.workspace) == 0)
        (void)slice_copy(slice_of(route.real), plan->git_folder, PATH_MAX);
    /* Files are moved aside in a writable repository: a link must not choose where that is. */
    if (path_beneath(route.real, plan->policy->places.workspace)) {
        guard_repository(plan, route.real, route.real, work_tree);
    } else {
        layout_guard_route(plan, whole, &route);
        guard_foreign(plan, route.real, route.real, work_tree);
    }
}
