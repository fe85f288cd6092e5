/* Surveys the hooks and config that git's settings and links move, often into the work tree. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/workspace/survey/steps.h"

enum {
    INCLUDES_MAX = 32
};

static const struct fact control = {.reason = REASON_GIT_CONTROL};

/* The files that git takes one repository's settings from, as far as they have been found. */
struct settings {
    struct survey *survey;
    const char *work_tree;
    struct list files;
};

void survey_hooks_missed(struct survey *survey, const char *path, const char *why)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text,
                  "%s %s, so the hooks and files that git finds through it are not protected: name "
                  "them in a protect line",
                  path, why);
    if (list_has(&survey->manifest.warnings, buffer_text(&text)))
        return;
    /* Each stands for a path that was to be protected, and a sandbox can name any number. */
    if (survey->manifest.warnings.count >= MANIFEST_FACTS_MAX)
        survey->manifest.overfull = survey->manifest.failed = true;
    else
        list_add(&survey->manifest.warnings, buffer_slice(&text));
}

/* A hook is often a link to a script in the work tree. Many repositories may share one folder. */
static void protect_hook_targets(struct survey *survey, const char *hooks)
{
    AUTO_LIST struct list links = {0};

    if (list_has(&survey->hook_folders, hooks))
        return;
    path_list_links(hooks, &links);
    if (links.count > 0)
        list_add(&survey->hook_folders, slice_of(hooks));
    for (size_t i = 0; i < links.count && !survey->manifest.failed; i++)
        facts_add_guard(survey, control, "/", links.at[i]);
    survey->manifest.failed |= links.failed;
}

/* As git does, takes a path from home if it starts with a tilde, and else from `base`. */
static bool locate(struct survey *survey, const char *base, const char *value, char path[PATH_MAX])
{
    if (value[0] != '~')
        return path_join(path, path_is_absolute(value) ? "" : base, value);
    if (value[1] == '/' || value[1] == '\0')
        return path_join(path, survey->reach.home, path_after(value, "~"));
    survey_hooks_missed(survey, value, "starts with a user's name");
    return false;
}

/* False if the path is the work tree or the workspace, which are there to be written. */
static bool protect_setting(const struct settings *settings, const char *path)
{
    struct survey *survey = settings->survey;
    AUTO_ROUTE struct route route = {0};

    if (path_resolve("/", path, &route) &&
        (strcmp(route.real, settings->work_tree) == 0 ||
         strcmp(route.real, survey->policy->places.workspace) == 0))
        return false;
    if (route.refused)
        survey_hooks_missed(survey, path, "cannot be read");
    facts_add_guard(survey, control, "/", path);
    return true;
}

static void protect_hooks(const struct settings *settings, const char *value)
{
    char path[PATH_MAX];

    if (!locate(settings->survey, settings->work_tree, value, path))
        return;
    while (slice_ends(slice_of(path), "/") && path_up(path))
        continue;
    if (!protect_setting(settings, path))
        survey_hooks_missed(settings->survey, path, "is both core.hooksPath and a work tree");
    protect_hook_targets(settings->survey, path);
    /* husky's stubs in .husky/_ run the scripts in .husky. */
    if (strcmp(path_name(path), "_") == 0 && path_up(path) && protect_setting(settings, path))
        protect_hook_targets(settings->survey, path);
}

static void follow_settings(struct settings *settings, const char *file, const struct list *all)
{
    char folder[PATH_MAX];
    char path[PATH_MAX];

    (void)slice_copy(slice_of(file), folder, sizeof(folder));
    (void)path_up(folder);
    /* An include counts whatever its condition, which a sandbox may be able to meet later. */
    for (size_t i = 0; i < all->count && !settings->survey->manifest.failed; i++) {
        const char *hooks = git_settings_value(all->at[i], "core.hookspath");
        const char *include = git_settings_value(all->at[i], "include*.path");
        if (hooks != NULL && hooks[0] != '\0')
            protect_hooks(settings, hooks);
        if (include != NULL && include[0] != '\0' &&
            locate(settings->survey, folder, include, path) && protect_setting(settings, path) &&
            !list_has(&settings->files, path))
            list_add(&settings->files, slice_of(path));
    }
}

/* The usual files count even where a variable replaces them, since git may be run without it. */
static void list_shared_settings(const struct survey *survey, struct list *files)
{
    static const char *const variables[] = {"GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"};
    const char *moved = getenv("XDG_CONFIG_HOME");

    list_add(files, slice_of("/etc/gitconfig"));
    list_add(files, slice_of("/opt/homebrew/etc/gitconfig"));
    list_add(files, slice_of("/usr/local/etc/gitconfig"));
    list_printf(files, "%s/.gitconfig", survey->reach.home);
    if (moved != NULL && path_is_absolute(moved))
        list_printf(files, "%s/git/config", moved);
    else
        list_printf(files, "%s/.config/git/config", survey->reach.home);
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *file = getenv(variables[i]);
        if (file != NULL && path_is_absolute(file))
            list_add(files, slice_of(file));
    }
}

/* A global config is often a link into a repository of dotfiles. */
static void protect_if_in_workspace(struct survey *survey, const char *file)
{
    AUTO_ROUTE struct route route = {0};

    if (path_resolve("/", file, &route) &&
        path_beneath(route.real, survey->policy->places.workspace))
        facts_add_route(survey, control, &route);
}

bool survey_git_config(struct survey *survey, const char *file, struct buffer *config,
                       struct list *settings)
{
    static const char *const words[] = {"hookspath",    "include",        "worktree",
                                        "excludesfile", "attributesfile", "template"};
    AUTO_ROUTE struct route route = {0};
    struct fault fault;
    bool matters = false;

    if (!path_resolve("/", file, &route) || (route.type != S_IFREG && !route.refused))
        return false;
    if (!git_settings_read(route.real, config)) {
        survey_hooks_missed(survey, file,
                            errno == EFBIG ? "is too large to read" : "cannot be read");
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(words) && !matters; i++)
        matters = git_settings_mention(buffer_slice(config), words[i]);
    if (!matters ||
        git_settings_recall(&survey->git_settings, buffer_slice(config), settings, &fault))
        return true;
    fault_format(&fault, 0, "cannot be read (%s)", fault.text);
    survey_hooks_missed(survey, file, fault.text);
    return true;
}

static void protect_settings(struct survey *survey, const char *repository, const char *git_folder,
                             const char *work_tree)
{
    struct settings settings = {.survey = survey, .work_tree = work_tree};

    list_printf(&settings.files, "%s/config", repository);
    list_printf(&settings.files, "%s/config.worktree", git_folder);
    list_shared_settings(survey, &settings.files);

    const size_t fixed = settings.files.count;
    const size_t most = fixed + INCLUDES_MAX;
    for (size_t i = 0; i < settings.files.count && i < most; i++) {
        AUTO_BUFFER struct buffer config = {0};
        const char *file = settings.files.at[i];
        AUTO_LIST struct list all = {0};
        if (!survey_git_config(survey, file, &config, &all))
            continue;
        follow_settings(&settings, file, &all);
        if (i > 0 && i < fixed)
            protect_if_in_workspace(survey, file);
        if (i == 0 && git_settings_hold_credential(buffer_slice(&config)))
            list_printf(&survey->manifest.warnings,
                        "%s holds a credential, and git needs that file readable inside: move "
                        "the credential to a credential helper",
                        file);
    }
    if (settings.files.count > most)
        survey_hooks_missed(survey, settings.files.at[most], "is one included file too many");
    survey->manifest.failed |= settings.files.failed;
    list_free(&settings.files);
}

void survey_hooks(struct survey *survey, const char *repository, const char *git_folder,
                  const char *work_tree)
{
    char hooks[PATH_MAX];

    protect_settings(survey, repository, git_folder, work_tree);
    if (path_join(hooks, repository, "hooks"))
        protect_hook_targets(survey, hooks);
}
