#include "launcher/linux/files/carve.h"

#include "policy/files/origin.h"

/* The outermost writable entry over this one, from which Landlock's rights would flow down. */
static const struct entry *writable_above(const struct entry *entry)
{
    const struct entry *found = NULL;

    for (const struct entry *above = entry->above; above != NULL; above = above->above) {
        if (above->access == ACCESS_WRITE)
            found = above;
    }
    return found;
}

/* Whether the sandbox gets something else in place of the host's folder, as with a draft. */
static bool replaces_host(const struct entry *entry)
{
    return access_is_private(entry->access) ||
           (entry->source != NULL && access_shows_host(entry->access));
}

bool carve_excludes(const struct entry *entry)
{
    const struct entry *writable = writable_above(entry);

    if (entry->redundant || entry->access == ACCESS_BLOCK)
        return false;
    if (writable == NULL)
        return replaces_host(entry) || entry->access == ACCESS_HIDE ||
               access_replaces(entry->access);
    if (writable->above != NULL)
        return false;
    /* All of / is writable, as in `network` mode, where /run is only private to hold mounts. */
    if (entry->access == ACCESS_RUN)
        return entry->required;
    return entry->required || replaces_host(entry) || entry->access == ACCESS_READ;
}

static bool refuse(const struct view *view, const struct entry *entry, struct fault *fault)
{
    static const char cause[] =
        "the fallback isolation cannot guard a path inside a writable folder";

    if (entry->origin.layer != LAYER_DEFAULT)
        return origin_refuse(view->policy, entry->origin, fault,
                             "cannot %s %s: %s. Move it or remove the line; \"postern doctor\" "
                             "says how to get full isolation",
                             entry->access == ACCESS_PROTECT ? "protect" : "hide", entry->path,
                             cause);
    return fault_set(fault,
                     "cannot keep %s from the sandbox: %s. Move it out of %s; \"postern doctor\" "
                     "says how to get full isolation",
                     entry->path, cause, writable_above(entry)->path);
}

/* The patterns may match nothing now, but what they are meant for could not be covered later. */
static bool check_patterns(const struct policy *policy, const struct items *items,
                           struct fault *fault)
{
    for (size_t i = 0; i < items->count; i++) {
        if (items->at[i].text[0] != '/')
            return origin_refuse(
                policy, items->at[i].origin, fault,
                "cannot hide or protect %s: the fallback isolation cannot guard a path inside the "
                "workspace. Remove the line; \"postern doctor\" says how to get full isolation",
                items->at[i].text);
    }
    return true;
}

static bool cannot_do_without(const struct entry *entry)
{
    return entry->required || (entry->source != NULL && replaces_host(entry)) ||
           (entry->reason == REASON_CREDENTIAL && entry->type != 0);
}

bool carve_fits(const struct view *view, struct list *weaker, struct fault *fault)
{
    const struct policy *policy = view->policy;
    const char *workspace = policy->places.workspace;
    const bool in_place =
        workspace != NULL && view->manifest->draft == NULL && view_allows(view, workspace, true);

    if (in_place && (!check_patterns(policy, &policy->filesystem.hide, fault) ||
                     !check_patterns(policy, &policy->filesystem.protect, fault)))
        return false;
    VIEW_EACH (entry, view) {
        if ((access_is_guard(entry->access) || replaces_host(entry)) && !entry->redundant &&
            !carve_excludes(entry) && writable_above(entry) != NULL && cannot_do_without(entry))
            return refuse(view, entry, fault);
    }
    if (policy->sandbox.mode == MODE_NETWORK) {
        list_printf(weaker,
                    "nothing new can be made in the folders above postern's own, such as ~");
        return true;
    }
    if (in_place)
        list_printf(weaker, "in the workspace .env is not hidden and .git is not protected");
    list_printf(weaker, "/tmp and /dev/shm are closed (TMPDIR is private)");
    return true;
}
