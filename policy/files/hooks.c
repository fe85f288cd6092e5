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

/* As git does, takes a path from home if it starts with a tilde, and else from `base`. */
static bool protect_setting(struct plan *plan, const char *base, const char *value,
                            char path[PATH_MAX])
{
    const bool from_home = slice_starts(slice_of(value), "~/");

    if (value[0] == '/')
        base = "";
    if (!path_join(path, from_home ? plan->reach.home : base, value + (from_home ? 2 : 0)))
        return false;
    layout_guard(plan, control, "/", path);
    return true;
}

static void follow_settings(struct settings *settings, const char *file, struct slice config)
{
    AUTO_LIST struct list hooks = {0};
    AUTO_LIST struct list includes = {0};
    char folder[PATH_MAX];
    char path[PATH_MAX];

    gitconfig_values(config, "core", "hooksPath", &hooks);
    for (size_t i = 0; i < hooks.count; i++) {
        /* husky's stubs in .husky/_ run the scripts in .husky. */
        if (slice_ends(slice_of(hooks.at[i]), "/_"))
            (void)path_up(hooks.at[i]);
        if (strcmp(hooks.at[i], ".") != 0)
            (void)protect_setting(settings->plan, settings->work_tree, hooks.at[i], path);
    }
    (void)slice_copy(slice_of(file), folder, sizeof(folder));
    (void)path_up(folder);
    gitconfig_values(config, "include", "path", &includes);
    for (size_t i = 0; i < includes.count && !settings->plan->failed; i++) {
        if (protect_setting(settings->plan, folder, includes.at[i], path) &&
            !list_has(&settings->files, path))
            list_add(&settings->files, slice_of(path));
    }
    settings->plan->failed |= hooks.failed || includes.failed;
}

static void warn_of_unread(struct plan *plan, const char *file, const char *why)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text,
                  "%s %s, so the hooks and files that it names are not protected: name them in a "
                  "protect line",
                  file, why);
    if (!list_has(&plan->warnings, buffer_text(&text)))
        list_add(&plan->warnings, buffer_slice(&text));
}

static void list_global_settings(const struct plan *plan, struct list *files)
{
    const char *moved = getenv("XDG_CONFIG_HOME");

    if (!layout_home_lacks(plan, ".gitconfig"))
        list_printf(files, "%s/.gitconfig", plan->reach.home);
    if (moved != NULL && moved[0] == '/')
        list_printf(files, "%s/git/config", moved);
    else
        list_printf(files, "%s/.config/git/config", plan->reach.home);
}

static void protect_settings(struct plan *plan, const char *repository, const char *work_tree)
{
    struct settings settings = {.plan = plan, .work_tree = work_tree};
    struct fault ignored;

    list_printf(&settings.files, "%s/config", repository);
    list_global_settings(plan, &settings.files);

    const size_t most = settings.files.count + INCLUDES_MAX;
    for (size_t i = 0; i < settings.files.count && i < most; i++) {
        AUTO_BUFFER struct buffer config = {0};
        const char *file = settings.files.at[i];
        if (storage_read(file, GITCONFIG_FILE_MAX, &config, &ignored))
            follow_settings(&settings, file, buffer_slice(&config));
        else if (errno == EFBIG)
            warn_of_unread(plan, file, "is too large to read");
        if (i == 0 && gitconfig_holds_credential(buffer_slice(&config)))
            list_printf(&plan->warnings,
                        "%s holds a credential, and git needs that file readable inside: move "
                        "the credential to a credential helper",
                        file);
    }
    if (settings.files.count > most)
        warn_of_unread(plan, settings.files.at[most], "is one included file too many");
    plan->failed |= settings.files.failed;
    list_free(&settings.files);
}

/* A hook is often a link to a script in the work tree. */
static void protect_hook_targets(struct plan *plan, const char *repository)
{
    AUTO_LIST struct list links = {0};
    char hooks[PATH_MAX];

    if (path_join(hooks, repository, "hooks"))
        path_list_links(hooks, &links);
    for (size_t i = 0; i < links.count && !plan->failed; i++)
        layout_guard(plan, control, "/", links.at[i]);
    plan->failed |= links.failed;
}

void propose_hooks(struct plan *plan, const char *repository, const char *work_tree)
{
    protect_settings(plan, repository, work_tree);
    protect_hook_targets(plan, repository);
}
