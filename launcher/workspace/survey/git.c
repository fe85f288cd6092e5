/* Surveys repositories: where they are, and the parts of them that make git run code. */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/workspace/store.h"
#include "launcher/workspace/survey/steps.h"
#include "policy/base/storage.h"

static const struct fact control = {.reason = REASON_GIT_CONTROL};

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

static void add_absent(struct survey *survey, const char *folder, const char *name)
{
    char path[PATH_MAX];

    if (path_join(path, folder, name))
        manifest_add(&survey->manifest, (struct fact){.reason = REASON_GIT_ABSENT}, path, NULL);
    else
        survey->manifest.overfull = true;
}

static void add_control(struct survey *survey, const char *folder, const char *name)
{
    if (exists_in(folder, name))
        facts_add_guard(survey, control, folder, name);
    else
        add_absent(survey, folder, name);
}

/* If any were left out, empty folders could push a repository out of the next survey. */
static void list_folders(struct survey *survey, const char *parent, const char *name,
                         struct list *folders)
{
    AUTO_LIST struct list children = {0};
    char path[PATH_MAX];

    if (!path_join(path, parent, name) || !is_folder(path) ||
        facts_add_if_locked(survey, control, path))
        return;
    path_list_children(name[0] != '\0' ? path : parent, &children);
    for (size_t i = 0; i < children.count && !survey->manifest.overfull; i++) {
        if (is_folder(children.at[i]))
            list_add(folders, slice_of(children.at[i]));
        survey->manifest.overfull = folders->count > MANIFEST_FACTS_MAX;
    }
    survey->manifest.failed |= children.failed;
}

/* What git must be able to write even so: a private config, and the files of git-lfs. */
static void add_private_parts(struct survey *survey, const char *repository)
{
    AUTO_BUFFER struct buffer copy = {0};
    uint64_t digest[PATH_DIGEST_WORDS];
    char path[PATH_MAX];
    struct stat status;

    if (path_join(path, repository, "lfs") && is_folder(path))
        facts_add_name(survey, (struct fact){.reason = REASON_GIT_LFS}, path);
    if (!facts_wanted(survey, REASON_GIT_OWN_CONFIG) || survey->work_trees.count == 0 ||
        !path_join(path, repository, "config") || lstat(path, &status) != 0 ||
        !S_ISREG(status.st_mode) || status.st_size > GIT_SETTINGS_FILE_MAX ||
        access(path, R_OK | W_OK) != 0 || !path_digest(slice_of(path), digest))
        return;
    buffer_printf(&copy, "%s/" STORE_GIT_COPIES "/%016" PRIx64 "%016" PRIx64, survey->folder,
                  digest[0], digest[1]);
    survey->manifest.failed |= copy.failed;
    manifest_add(&survey->manifest, (struct fact){.reason = REASON_GIT_OWN_CONFIG, .type = S_IFREG},
                 path, buffer_text(&copy));
}

/* One that is missing is made at launch, since it could not be made inside. */
static void add_worktree_folders(struct survey *survey, const char *work_tree)
{
    const struct fact model = {.reason = REASON_GIT_WORKTREES};
    char path[PATH_MAX];

    for (const char *const *name = known_worktree_folders; *name != NULL; name++) {
        AUTO_ROUTE struct route route = {0};
        if (path_resolve(work_tree, *name, &route) && route.links.count == 0 && !route.refused &&
            (route.type == 0 || route.type == S_IFDIR) &&
            slice_copy(slice_of(route.real), path, sizeof(path)) && path_up(path) &&
            is_folder(path) && access(path, W_OK) == 0)
            facts_add_route(survey, model, &route);
    }
}

/* Adds to `modules` the folders that hold submodules, of which each worktree has its own. */
static void add_controls(struct survey *survey, const char *repository, struct list *modules)
{
    AUTO_LIST struct list worktrees = {0};

    add_control(survey, repository, "hooks");
    add_control(survey, repository, "config");
    add_control(survey, repository, "config.worktree");
    add_private_parts(survey, repository);
    /* git itself never puts one here, and it would make git take its config from elsewhere. */
    add_absent(survey, repository, "commondir");
    list_folders(survey, repository, "modules", modules);
    list_folders(survey, repository, "worktrees", &worktrees);
    for (size_t i = 0; i < worktrees.count; i++) {
        if (facts_add_if_locked(survey, control, worktrees.at[i]))
            continue;
        add_control(survey, worktrees.at[i], "commondir");
        add_control(survey, worktrees.at[i], "gitdir");
        add_control(survey, worktrees.at[i], "config.worktree");
        list_folders(survey, worktrees.at[i], "modules", modules);
    }
    survey->manifest.failed |= worktrees.failed;
}

/* A submodule's name may have slashes, so its repository lies at any depth under modules. */
static void add_module(struct survey *survey, const char *folder, struct list *modules)
{
    static const char *const marks[] = {"config", "HEAD"};

    if (has_file(folder, marks[0]) || has_file(folder, marks[1])) {
        add_controls(survey, folder, modules);
        return;
    }
    /* With either, this would pass for a repository, and the next survey would look no deeper. */
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (!exists_in(folder, marks[i]))
            add_absent(survey, folder, marks[i]);
    }
    list_folders(survey, folder, "", modules);
}

/* For a repository that is not the workspace's to change, though its hooks may lie there. */
static void add_foreign(struct survey *survey, const char *repository, const char *git_folder,
                        const char *work_tree)
{
    survey_hooks(survey, repository, git_folder, work_tree);
    facts_add_guard(survey, control, repository, "hooks");
    facts_add_guard(survey, control, repository, "config");
}

static bool add_repository(struct survey *survey, const char *repository, const char *git_folder,
                           const char *work_tree, struct fault *fault)
{
    AUTO_LIST struct list modules = {0};

    if (facts_add_if_locked(survey, control, repository))
        return fault_set(fault,
                         "cannot tell which hooks to protect, since the repository %s cannot be "
                         "read: open it with chmod u+rx",
                         repository);
    facts_add_name(survey, (struct fact){.reason = REASON_GIT}, repository);
    survey_hooks(survey, repository, git_folder, work_tree);
    add_controls(survey, repository, &modules);
    for (size_t i = 0; i < modules.count && !survey->manifest.overfull; i++) {
        if (!facts_add_if_locked(survey, control, modules.at[i]))
            add_module(survey, modules.at[i], &modules);
    }
    survey->manifest.failed |= modules.failed;
    return true;
}

/* A linked worktree's folder must also lie in the repository that it claims to belong to. */
static bool is_linked_worktree(const char *work_tree, const char *pointed,
                               char repository[PATH_MAX])
{
    AUTO_ROUTE struct route back = {0};
    AUTO_BUFFER struct buffer config = {0};
    char expected[PATH_MAX];

    (void)slice_copy(slice_of(pointed), repository, PATH_MAX);
    if (!follow_pointer(pointed, "gitdir", "", &back) || !path_join(expected, work_tree, ".git") ||
        strcmp(back.real, expected) != 0 || !path_up(repository) ||
        strcmp(path_name(repository), "worktrees") != 0 || !path_up(repository))
        return false;
    return read_in(repository, "config", GIT_SETTINGS_FILE_MAX, &config) &&
           git_settings_mention(buffer_slice(&config), "repositoryformatversion");
}

/*
 * A sandbox can write a .git file that points anywhere, so a repository is believed only if it
 * points back. That rests on protected files alone, or a sandbox could shake off the next guards.
 */
static bool find_owner(struct survey *survey, const char *work_tree, const char *pointed,
                       char repository[PATH_MAX])
{
    AUTO_ROUTE struct route back = {0};
    AUTO_BUFFER struct buffer config = {0};
    AUTO_LIST struct list settings = {0};
    const char *named = NULL;
    char file[PATH_MAX];

    if (is_linked_worktree(work_tree, pointed, repository))
        return true;
    (void)slice_copy(slice_of(pointed), repository, PATH_MAX);
    if (!path_join(file, pointed, "config") || !survey_git_config(survey, file, &config, &settings))
        return false;
    for (size_t i = settings.count; named == NULL && i-- > 0;)
        named = git_settings_value(settings.at[i], "core.worktree");
    return named != NULL && path_resolve(pointed, named, &back) &&
           strcmp(back.real, work_tree) == 0;
}

/*
 * With a config file, a sandbox can make any folder of its workspace point back, hidden files and
 * all. It cannot rename a folder that holds one, so a repository's usual name tells the two apart.
 */
static bool may_be_forged(const struct survey *survey, const char *repository)
{
    char folder[PATH_MAX];

    (void)slice_copy(slice_of(repository), folder, sizeof(folder));
    while (!root_has(survey->reach.state, folder, ROOT_PATH_FILE)) {
        if (slice_ends(slice_of(folder), ".git") || strcmp(path_name(folder), ".bare") == 0 ||
            !path_up(folder))
            return false;
    }
    return true;
}

/* Where a work tree's .git leads. */
struct pointer {
    struct route route;        /* to the folder with its index */
    char repository[PATH_MAX]; /* the same, but for a linked worktree */
    bool is_file;
    bool believed; /* it is the repository itself, or one that points back */
};

static bool follow_git(struct survey *survey, const char *work_tree, struct pointer *pointer)
{
    struct route *route = &pointer->route;

    if (path_resolve(work_tree, ".git", route) && route->type == S_IFDIR) {
        pointer->believed = true;
        return slice_copy(slice_of(route->real), pointer->repository, PATH_MAX);
    }
    path_route_free(route);
    *route = (struct route){0};
    pointer->is_file = true;
    if (!follow_pointer(work_tree, ".git", "gitdir: ", route) || route->type != S_IFDIR)
        return false;
    pointer->believed = find_owner(survey, work_tree, route->real, pointer->repository);
    return true;
}

static bool add_pointed(struct survey *survey, const char *work_tree, const struct pointer *pointer,
                        struct fault *fault)
{
    const char *workspace = survey->policy->places.workspace;
    const char *git_folder = pointer->route.real;
    const char *repository = pointer->repository;
    const bool at_top = strcmp(work_tree, workspace) == 0;
    const bool inside = path_beneath(git_folder, workspace);
    /* Files are moved aside in a writable repository, so a link must not choose where that is. */
    const bool ours = inside || (pointer->is_file && pointer->believed && at_top &&
                                 !path_within(survey->reach.home, repository) &&
                                 !may_be_forged(survey, repository));

    if (ours && pointer->believed) {
        list_add(&survey->work_trees, slice_of(work_tree));
        list_add(&survey->git_folders, slice_of(git_folder));
        list_add(&survey->repositories, slice_of(repository));
    }
    if (ours && at_top && pointer->believed) {
        (void)slice_copy(slice_of(git_folder), survey->git_folder, PATH_MAX);
        (void)slice_copy(slice_of(repository), survey->repository, PATH_MAX);
    }
    if (ours && !inside)
        facts_add_name(survey, (struct fact){.reason = REASON_REPOSITORY}, repository);
    if (!facts_wanted(survey, REASON_GIT_CONTROL))
        return true;
    if (ours && at_top)
        add_worktree_folders(survey, work_tree);
    if (ours)
        return add_repository(survey, repository, git_folder, work_tree, fault);
    add_foreign(survey, repository, git_folder, work_tree);
    if (!pointer->is_file)
        facts_add_guard(survey, control, work_tree, ".git");
    else if (at_top)
        list_printf(&survey->manifest.warnings,
                    "the workspace's .git points to %s, which %s, so git will not work inside: if "
                    "it is yours, name it in a read line",
                    pointer->believed ? repository : git_folder,
                    pointer->believed ? "a sandbox could have made a repository"
                                      : "does not point back");
    return true;
}

bool survey_git(struct survey *survey, const char *work_tree, struct fault *fault)
{
    struct pointer pointer = {0};
    const bool found = follow_git(survey, work_tree, &pointer);
    const bool added = !found || add_pointed(survey, work_tree, &pointer, fault);

    if (pointer.is_file)
        facts_add_guard(survey, control, work_tree, ".git");
    for (size_t i = 0; !pointer.is_file && i < pointer.route.links.count; i++)
        facts_add_name(survey, control, pointer.route.links.at[i]);
    if (!found && pointer.route.refused && facts_wanted(survey, REASON_GIT_CONTROL))
        survey_hooks_missed(survey, pointer.route.real, "cannot be read");
    path_route_free(&pointer.route);
    return added;
}
