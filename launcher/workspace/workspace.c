#include "launcher/workspace/workspace.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/workspace/git/home.h"
#include "launcher/workspace/git/leftovers.h"
#include "launcher/workspace/home.h"
#include "launcher/workspace/report.h"
#include "launcher/workspace/store.h"
#include "launcher/workspace/strays.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/files/explain.h"

bool workspace_build_view(struct workspace *workspace, struct fault *fault)
{
    struct view *view = view_build(workspace->survey.policy, &workspace->survey.manifest, fault);

    if (view == NULL)
        return false;
    workspace->view = view;
    if (workspace->plain_view == NULL)
        workspace->plain_view = view;
    git_home_warn(workspace);
    return true;
}

struct workspace *workspace_open(const struct policy *policy, struct fault *fault)
{
    struct workspace *workspace = calloc(1, sizeof(*workspace));

    if (workspace == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    workspace->lock = workspace->configs.folder = -1;
    if (!survey_run(&workspace->survey, policy, fault) || !workspace_build_view(workspace, fault))
        workspace_release(&workspace);
    return workspace;
}

bool workspace_use_draft(struct workspace *workspace, const char *folder, struct fault *fault)
{
    workspace->survey.manifest.draft = folder;
    return workspace_build_view(workspace, fault);
}

bool workspace_prepare(struct workspace *workspace, struct fault *fault)
{
    if (store_prepare(workspace, fault) && home_prepare(workspace, fault))
        return report_move_forbidden(workspace, fault) && leftovers_note(workspace, fault) &&
               own_config_prepare(&workspace->configs, workspace->view, fault);
    return errno == ENOSYS &&
           fault_set(fault, "%s: the kernel is too old, or an outer sandbox forbids a system call",
                     fault->text);
}

void workspace_report(struct workspace *workspace)
{
    struct fault fault;

    strays_report(workspace);
    if (workspace->survey.manifest.draft != NULL)
        return;
    if (!report_move_forbidden(workspace, &fault))
        list_add(&workspace->notices, slice_of(fault.text));
    own_config_finish(&workspace->configs, &workspace->notices);
    report_news(workspace);
    store_finish(workspace);
}

void workspace_free(struct workspace *workspace)
{
    if (workspace == NULL)
        return;
    own_config_free(&workspace->configs);
    if (workspace->view != workspace->plain_view)
        view_free(workspace->view);
    view_free(workspace->plain_view);
    survey_free(&workspace->survey);
    storage_close(&workspace->lock);
    list_free(&workspace->leftovers);
    list_free(&workspace->notices);
    free(workspace);
}

void workspace_release(struct workspace **workspace)
{
    workspace_free(*workspace);
    *workspace = NULL;
}

bool workspace_could_write(const struct workspace *workspace, const char *path)
{
    VIEW_EACH (entry, workspace->view) {
        AUTO_ROUTE struct route route = {0};
        if (entry->reason == REASON_REPOSITORY && entry->access == ACCESS_WRITE &&
            (!path_resolve("/", path, &route) || path_within(route.real, entry->path)))
            return true;
    }
    return reach_could_write(&workspace->survey.reach, path);
}

static bool is_seen(const void *view, const char *link)
{
    const struct entry *entry = view_find(view, link);

    return access_shows_host(entry->access) || entry->access == ACCESS_LINK;
}

bool workspace_check(const struct view *view, const char *path, bool write, bool from_inside,
                     struct buffer *text)
{
    AUTO_ROUTE struct route route = {.may_follow = from_inside ? is_seen : NULL, .context = view};
    AUTO_BUFFER struct buffer typed = {0};
    char here[PATH_MAX] = "/";
    struct fault fault;

    buffer_add_text(&typed, path);
    if (!naming_accept(&typed, &fault)) {
        buffer_add_text(text, "refused: ");
        buffer_add_visible(text, slice_of(fault.text));
        buffer_add_byte(text, '\n');
        return false;
    }
    path = typed.failed ? path : buffer_text(&typed);
    if ((!path_is_absolute(path) && getcwd(here, sizeof(here)) == NULL) ||
        !path_resolve(here, path, &route)) {
        buffer_printf(text, "refused: cannot follow that path: %s\n", strerror(errno));
        return false;
    }
    return explain_route(view, &route, write, text);
}
