/* Guards repositories: whole, or with `git = writable` the parts of them that make git run code. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/config/storage.h"
#include "policy/files/gitconfig.h"
#include "policy/files/propose.h"

enum {
    CONFIG_MAX = 1 << 20,
    INDEX_MAX = 64 << 20,
    TRACKED_LOOKS_MAX = 32,
};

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

    if (read_in(repository, "config", CONFIG_MAX, &config))
        gitconfig_values(buffer_slice(&config), section, key, values);
}

/* Hooks and config that the repository's config moves elsewhere, often into the work tree. */
static void protect_settings(struct plan *plan, const char *repository, const char *work_tree)
{
    AUTO_BUFFER struct buffer config = {0};
    AUTO_LIST struct list hooks = {0};
    AUTO_LIST struct list includes = {0};

    if (!read_in(repository, "config", CONFIG_MAX, &config))
        return;
    if (gitconfig_holds_credential(buffer_slice(&config)))
        list_printf(&plan->warnings,
                    "%s/config holds a credential, and git needs that file readable inside: move "
                    "the credential to a credential helper",
                    repository);
    gitconfig_values(buffer_slice(&config), "core", "hooksPath", &hooks);
    gitconfig_values(buffer_slice(&config), "include", "path", &includes);
    for (size_t i = 0; i < hooks.count; i++) {
        /* husky's stubs in .husky/_ run the scripts in .husky. */
        if (slice_ends(slice_of(hooks.at[i]), "/_"))
            (void)path_up(hooks.at[i]);
        if (strcmp(hooks.at[i], ".") != 0)
            layout_guard(plan, control, work_tree, hooks.at[i]);
    }
    for (size_t i = 0; i < includes.count; i++)
        layout_guard(plan, control, repository, includes.at[i]);
    plan->failed |= hooks.failed || includes.failed;
}

/* A hook is often a link to a script in the work tree. */
static void protect_hook_targets(struct plan *plan, const char *repository)
{
    char hooks[PATH_MAX];
    DIR *folder = path_join(hooks, repository, "hooks") ? opendir(hooks) : NULL;
    const struct dirent *item;

    if (folder == NULL)
        return;
    while (!plan->failed && (item = readdir(folder)) != NULL) {
        char hook[PATH_MAX];
        if ((item->d_type == DT_LNK || item->d_type == DT_UNKNOWN) && item->d_name[0] != '.' &&
            path_join(hook, hooks, item->d_name))
            layout_guard(plan, control, "/", hook);
    }
    (void)closedir(folder);
}

/* A name that does not exist cannot be mounted on, so it is watched for instead. */
static void protect_or_forbid(struct plan *plan, const char *folder, const char *name)
{
    if (exists_in(folder, name))
        layout_guard(plan, control, folder, name);
    else
        list_printf(&plan->forbidden, "%s/%s", folder, name);
}

static void list_folders(struct plan *plan, const char *parent, const char *name,
                         struct list *folders)
{
    char path[PATH_MAX];
    struct stat status;
    const struct dirent *item;

    if (!path_join(path, parent, name) || lstat(path, &status) != 0 || !S_ISDIR(status.st_mode) ||
        layout_hide_if_locked(plan, control, path))
        return;

    DIR *folder = opendir(path);
    if (folder == NULL)
        return;
    while (folders->count <= LAYOUT_ENTRIES_MAX && (item = readdir(folder)) != NULL) {
        if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0 &&
            fstatat(dirfd(folder), item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISDIR(status.st_mode))
            list_printf(folders, "%s%s%s/%s", parent, name[0] != '\0' ? "/" : "", name,
                        item->d_name);
    }
    (void)closedir(folder);
}

static void guard_controls(struct plan *plan, const char *repository)
{
    AUTO_LIST struct list worktrees = {0};

    protect_or_forbid(plan, repository, "hooks");
    protect_or_forbid(plan, repository, "config");
    protect_or_forbid(plan, repository, "config.worktree");
    /* git itself never puts one here, and it would make git take its config from elsewhere. */
    list_printf(&plan->forbidden, "%s/commondir", repository);
    list_folders(plan, repository, "worktrees", &worktrees);
    for (size_t i = 0; i < worktrees.count; i++) {
        if (layout_hide_if_locked(plan, control, worktrees.at[i]))
            continue;
        protect_or_forbid(plan, worktrees.at[i], "commondir");
        protect_or_forbid(plan, worktrees.at[i], "gitdir");
        protect_or_forbid(plan, worktrees.at[i], "config.worktree");
    }
    plan->failed |= worktrees.failed;
}

/* A submodule's name may have slashes, so its repository lies at any depth under modules. */
static void guard_writable(struct plan *plan, const char *repository)
{
    AUTO_LIST struct list modules = {0};

    guard_controls(plan, repository);
    list_folders(plan, repository, "modules", &modules);
    for (size_t i = 0; i < modules.count; i++) {
        const char *folder = modules.at[i];
        if (layout_hide_if_locked(plan, control, folder))
            continue;
        const bool is_repository = exists_in(folder, "config") || exists_in(folder, "HEAD");
        if (is_repository)
            guard_controls(plan, folder);
        list_folders(plan, folder, is_repository ? "modules" : "", &modules);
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

static void guard_repository(struct plan *plan, const char *repository, const char *work_tree)
{
    if (layout_hide_if_locked(plan, control, repository)) {
        (void)slice_copy(slice_of(repository), plan->unread, sizeof(plan->unread));
        return;
    }
    protect_settings(plan, repository, work_tree);
    protect_hook_targets(plan, repository);
    if (is_writable(plan, repository)) {
        guard_writable(plan, repository);
        return;
    }
    layout_guard(plan, whole, "/", repository);
    /* Either may be a link to somewhere writable. */
    layout_guard(plan, control, repository, "hooks");
    layout_guard(plan, control, repository, "config");
}

/*
 * A sandbox can write a .git file that points anywhere, so a repository is believed only if it
 * points back. A linked worktree's must also lie in the repository that it claims to belong to.
 */
static bool find_owner(const char *work_tree, const char *pointed, char repository[PATH_MAX])
{
    AUTO_ROUTE struct route back = {0};
    AUTO_LIST struct list trees = {0};
    char expected[PATH_MAX];

    (void)slice_copy(slice_of(pointed), repository, PATH_MAX);
    if (follow_pointer(pointed, "gitdir", "", &back))
        return path_join(expected, work_tree, ".git") && strcmp(back.real, expected) == 0 &&
               path_up(repository) && strcmp(path_name(repository), "worktrees") == 0 &&
               path_up(repository) && exists_in(repository, "objects") &&
               exists_in(repository, "HEAD");
    read_setting(pointed, "core", "worktree", &trees);
    return trees.count > 0 && path_resolve(pointed, trees.at[trees.count - 1], &back) &&
           strcmp(back.real, work_tree) == 0;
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

    if (!follow_pointer(work_tree, ".git", "gitdir: ", &pointed) || pointed.type != S_IFDIR)
        return;

    const bool believed = find_owner(work_tree, pointed.real, repository);
    const bool at_top = strcmp(work_tree, workspace) == 0;
    if (believed && at_top)
        (void)slice_copy(slice_of(pointed.real), plan->git_folder, PATH_MAX);
    if (path_beneath(pointed.real, workspace)) {
        guard_repository(plan, believed ? repository : pointed.real, work_tree);
    } else if (believed && at_top && !path_within(plan->reach.home, repository)) {
        layout_add(plan, shown, repository, NULL);
        guard_repository(plan, repository, work_tree);
    } else if (at_top) {
        list_printf(&plan->warnings,
                    "the workspace's .git points to %s, which does not point back, so git will not "
                    "work inside: if it is yours, name it in a read line",
                    pointed.real);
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
    if (path_beneath(route.real, plan->policy->places.workspace))
        guard_repository(plan, route.real, work_tree);
    else
        layout_guard_route(plan, whole, &route);
}

/* Up to version 3, an entry with no flag such as skip-worktree ends in its name's length and name.
 */
static bool is_tracked(const struct buffer *index, const char *name)
{
    const size_t length = strlen(name);
    char end[2 + PATH_MAX] = {(char)(length >> CHAR_BIT), (char)length};

    return slice_copy(slice_of(name), end + 2, PATH_MAX) &&
           memmem(buffer_text(index), index->length, end, 2 + length + 1) != NULL;
}

void propose_git_warnings(struct plan *plan)
{
    const char *workspace = plan->policy->places.workspace;
    AUTO_BUFFER struct buffer index = {0};
    size_t looks = 0;

    if (plan->forbidden.count == 0)
        return;
    list_add(&plan->warnings,
             slice_of("git is writable, which is weaker: hooks and config stay read-only, but the "
                      "command can rewrite history and leave state that git acts on later"));
    for (size_t i = 0; plan->git_folder[0] != '\0' && i < plan->count; i++) {
        const struct entry *entry = &plan->entries[i];
        if (entry->kind != ENTRY_HIDE || entry->type != S_IFREG ||
            !path_beneath(entry->path, workspace))
            continue;
        if (looks++ == TRACKED_LOOKS_MAX ||
            (index.length == 0 && !read_in(plan->git_folder, "index", INDEX_MAX, &index)))
            return;
        const char *name = path_after(entry->path, workspace);
        if (is_tracked(&index, name))
            list_printf(
                &plan->warnings,
                "%s is hidden but tracked, so git add -A, commit -a and stash fail on it: "
                "show it with a read line, or mark it with git update-index --skip-worktree",
                name);
    }
}
