/* Tells the user, once a run has ended, what it left that tools outside could run. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "launcher/files/parts.h"
#include "policy/files/workspace.h"

enum {
    NAMES_TOLD_MAX = 10
};

/* Such as a core.hooksPath, a git include or the target of a link, where there was nothing yet. */
static void list_new_protected(const struct plan *plan, struct list *names)
{
    const char *workspace = plan->policy->places.workspace;
    struct stat status;

    for (const struct entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        if (entry->kind != ENTRY_PROTECT || entry->type != 0 ||
            (lstat(entry->path, &status) != 0 && errno != EACCES))
            continue;
        const bool inside = workspace != NULL && path_beneath(entry->path, workspace);
        const char *name = inside ? path_after(entry->path, workspace) : entry->path;
        if (!list_has(names, name))
            list_add(names, slice_of(name));
    }
}

static void tell(const struct site *site, const struct list *names, const char *each,
                 const char *rest)
{
    for (size_t i = 0; i < names->count && i < NAMES_TOLD_MAX; i++)
        site_notice(site, "%s %s: look at it first", names->at[i], each);
    if (names->count > NAMES_TOLD_MAX)
        site_notice(site, "%zu more %s", names->count - NAMES_TOLD_MAX, rest);
}

void report_leavings(const struct site *site)
{
    AUTO_NEWS struct workspace_news news = {0};
    struct fault fault;

    if (!patrol_move_forbidden(site, &fault))
        site_notice(site, "%s", fault.text);
    if (!workspace_find_news(site->plan, &news) && errno != ENOENT)
        site_notice(site, "cannot look for new files in the workspace: %s", strerror(errno));
    if (news.outgrown)
        site_notice(site, "the workspace can no longer be searched to its end, so new files that "
                          "tools outside run code from may have been missed");
    list_new_protected(site->plan, &news.names);
    tell(site, &news.names, "is new, and tools outside may run code from it", "such files are new");
    tell(site, &news.locked,
         "is now locked, and may hold new files that tools outside run code from",
         "folders are now locked");
}
