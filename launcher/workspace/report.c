#include "launcher/workspace/report.h"

#include <errno.h>
#include <string.h>

#include "launcher/workspace/git/leftovers.h"
#include "launcher/workspace/git/worktrees.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"
#include "policy/files/forbidden.h"

enum {
    NAMES_TOLD_MAX = 10
};

bool report_move_forbidden(struct workspace *workspace, struct fault *fault)
{
    AUTO_CLOSE int root = tree_open_host("/");
    bool all = true;

    /* One that cannot be moved must not shield the rest. */
    VIEW_EACH (entry, workspace->view) {
        if (entry->access == ACCESS_FORBID)
            all &= forbidden_move_aside(root, entry->path, entry->path, &workspace->notices, fault);
    }
    return all;
}

/* Such as a core.hooksPath, a git include or the target of a link, where there was nothing yet. */
static void list_new_protected(const struct view *view, struct list *names)
{
    const char *workspace = view->policy->places.workspace;
    struct stat status;

    VIEW_EACH (entry, view) {
        if (entry->access != ACCESS_PROTECT || entry->type != 0 ||
            (lstat(entry->path, &status) != 0 && errno != EACCES))
            continue;
        const bool inside = workspace != NULL && path_beneath(entry->path, workspace);
        const char *name = inside ? path_after(entry->path, workspace) : entry->path;
        if (!list_has(names, name))
            list_add(names, slice_of(name));
    }
}

static void tell(struct list *notices, const struct list *names, const char *each, const char *rest)
{
    for (size_t i = 0; i < names->count && i < NAMES_TOLD_MAX; i++)
        list_printf(notices, "%.500s %s: look at it first", names->at[i], each);
    if (names->count > NAMES_TOLD_MAX)
        list_printf(notices, "%zu more %s", names->count - NAMES_TOLD_MAX, rest);
}

void report_news(struct workspace *workspace)
{
    struct list *notices = &workspace->notices;
    struct survey_news news = {0};
    AUTO_LIST struct list names = {0}, obeyed = {0};

    if (!survey_find_news(&workspace->survey, &news) && errno != ENOENT)
        list_printf(notices, "cannot look for new files in the workspace: %s", strerror(errno));
    if (news.outgrown)
        list_add(notices, slice_of("the workspace can no longer be searched to its end, so new "
                                   "files that tools outside run code from may have been missed"));
    list_new_protected(workspace->view, &news.names);
    worktrees_check(workspace, &news.names, &names);
    leftovers_check(workspace, &obeyed);
    tell(notices, &obeyed, "is new or has changed, and git outside obeys it",
         "files that git obeys are new or have changed");
    tell(notices, &news.edited, "has changed, and tools outside may run code from it",
         "such files have changed");
    tell(notices, &names, "is new, and tools outside may run code from it", "such files are new");
    tell(notices, &news.unsearched,
         "is now locked or too deep, and may hold new files that tools outside run code from",
         "folders are now locked or too deep");
    list_free(&news.names);
    list_free(&news.edited);
    list_free(&news.unsearched);
}
