/* Protects the hooks and config that git's settings and links move, often into the work tree. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/config/storage.h"
#include "policy/files/gitconfig.h"
#include "policy/files/propose.h"

enum {
    INCLUDES_MAX = 32
};

static const struct entry control = {.kind = ENTRY_PROTECT, .reason = REASON_GIT_CONTROL};

/* The files that git takes one repository's settings from, as far as they have been found. */
struct settings {
    struct plan *plan;
    const char *work_tree;
    struct list files;
};

void propose_hooks_warning(struct plan *plan, const char *path, const char *why)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text,
                  "%s %s, so the hooks and files that git finds through it are not protected: name "
                  "them in a protect line",
                  path, why);
    if (list_has(&plan->warnings, buffer_text(&text)))
        return;
    /* Each stands for a path that was to be protected, and a sandbox can name any number. */
    if (plan->warnings.count >= LAYOUT_ENTRIES_MAX)
        plan->overfull = plan->failed = true;
    else
        list_add(&plan->warnings, buffer_slice(&text));
}

/* A hook is often a link to a script in the work tree. Many repositories may share one folder. */
static void protect_hook_targets(struct plan *plan, const char *hooks)
{
    AUTO_LIST struct list links = {0};

    if (list_has(&plan->hook_folders, hooks))
        return;
    path_list_links(hooks, &links);
    if (links.count > 0)
        list_add(&plan->hook_folders, slice_of(hooks));
    for (size_t i = 0; i < links.count && !plan->failed; i++)
        layout_guard(plan, control, "/", links.at[i]);
    plan->failed |= links.failed;
}

/* As git does, takes a path from home if it starts with a tilde, and else from `base`. */
static bool locate(struct plan *plan, const char *base, const char *value, char path[PATH_MAX])
{
    if (value[0] != '~')
        return path_join(path, value[0] == '/' ? "" : base, value);
    if (value[1] == '/' || value[1] == '\0')
        return path_join(path, plan->reach.home, path_after(value, "~"));
    propose_hooks_warning(plan, value, "starts with a user's name");
    return false;
}

/* False if the path is the work tree or the workspace, which are there to be written. */
static bool protect_setting(const struct settings *settings, const char *path)
{
    struct plan *plan = settings->plan;
    AUTO_ROUTE struct route route = {0};

    if (path_resolve("/", path, &route) &&
        (strcmp(route.real, settings->work_tree) == 0 ||
         strcmp(route.real, plan->policy->places.workspace) == 0))
        return false;
    if (route.refused)
        propose_hooks_warning(plan, path, "cannot be read");
    layout_guard(plan, control, "/", path);
    return true;
}

static void protect_hooks(const struct settings *settings, const char *value)
{
    char path[PATH_MAX];

    if (!locate(settings->plan, settings->work_tree, value, path))
        return;
    while (slice_ends(slice_of(path), "/") && path_up(path))
        continue;
    if (!protect_setting(settings, path))
        propose_hooks_warning(settings->plan, path, "is both core.hooksPath and a work tree");
    protect_hook_targets(settings->plan, path);
    /* husky's stubs in .husky/_ run the scripts in .husky. */
    if (strcmp(path_name(path), "_") == 0 && path_up(path) && protect_setting(settings, path))
        protect_hook_targets(settings->plan, path);
}

static void follow_settings(struct settings *settings, const char *file, struct slice config)
{
    AUTO_LIST struct list hooks = {0};
    AUTO_LIST struct list includes = {0};
    char folder[PATH_MAX];
    char path[PATH_MAX];

    gitconfig_values(config, "core", "hooksPath", &hooks);
    for (size_t i = 0; i < hooks.count && !settings->plan->failed; i++)
        protect_hooks(settings, hooks.at[i]);
    (void)slice_copy(slice_of(file), folder, sizeof(folder));
    (void)path_up(folder);
    gitconfig_values(config, "include", "path", &includes);
    for (size_t i = 0; i < includes.count && !settings->plan->failed; i++) {
        if (locate(settings->plan, folder, includes.at[i], path) &&
            protect_setting(settings, path) && !list_has(&settings->files, path))
            list_add(&settings->files, slice_of(path));
    }
    settings->plan->failed |= hooks.failed || includes.failed;
}

/* The usual files count even where a variable replaces them, since git may be run without it. */
static void list_shared_settings(const struct plan *plan, struct list *files)
{
    static const char *const variables[] = {"GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"};
    const char *moved = getenv("XDG_CONFIG_HOME");

    list_add(files, slice_of("/etc/gitconfig"));
    if (!layout_home_lacks(plan, ".gitconfig"))
        list_printf(files, "%s/.gitconfig", plan->reach.home);
    if (moved != NULL && moved[0] == '/')
        list_printf(files, "%s/git/config", moved);
    else
        list_printf(files, "%s/.config/git/config", plan->reach.home);
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *file = getenv(variables[i]);
        if (file != NULL && file[0] == '/')
            list_add(files, slice_of(file));
    }
}

/* A global config is often a link into a repository of dotfiles. */
static void protect_if_in_workspace(struct plan *plan, const char *file)
{
    AUTO_ROUTE struct route route = {0};

    if (path_resolve("/", file, &route) && path_beneath(route.real, plan->policy->places.workspace))
        layout_guard_route(plan, control, &route);
}

static bool read_settings(struct plan *plan, const char *file, struct buffer *config)
{
    struct fault ignored;

    if (storage_read(file, GITCONFIG_FILE_MAX, config, &ignored))
        return true;
    if (errno == EFBIG || errno == EACCES)
        propose_hooks_warning(plan, file,
                              errno == EFBIG ? "is too large to read" : "cannot be read");
    return false;
}

static void protect_settings(struct plan *plan, const char *repository, const char *git_folder,
                             const char *work_tree)
{
    struct settings settings = {.plan = plan, .work_tree = work_tree};

    list_printf(&settings.files, "%s/config", repository);
    list_printf(&settings.files, "%s/config.worktree", git_folder);
    list_shared_settings(plan, &settings.files);

    const size_t fixed = settings.files.count;
    const size_t most = fixed + INCLUDES_MAX;
    for (size_t i = 0; i < settings.files.count && i < most; i++) {
        AUTO_BUFFER struct buffer config = {0};
        const char *file = settings.files.at[i];
        if (!read_settings(plan, file, &config))
            continue;
        follow_settings(&settings, file, buffer_slice(&config));
        if (i > 0 && i < fixed)
            protect_if_in_workspace(plan, file);
        if (i == 0 && gitconfig_holds_credential(buffer_slice(&config)))
            list_printf(&plan->warnings,
                        "%s holds a credential, and git needs that file readable inside: move "
                        "the credential to a credential helper",
                        file);
    }
    if (settings.files.count > most)
        propose_hooks_warning(plan, settings.files.at[most], "is one included file too many");
    plan->failed |= settings.files.failed;
    list_free(&settings.files);
}

void propose_hooks(struct plan *plan, const char *repository, const char *git_folder,
                   const char *work_tree)
{
    char hooks[PATH_MAX];

    protect_settings(plan, repository, git_folder, work_tree);
    if (path_join(hooks, repository, "hooks"))
        protect_hook_targets(plan, hooks);
}
