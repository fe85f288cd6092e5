#include "policy/files/carve.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The outermost writable entry over this one, from which Landlock's rights would flow down. */
static const struct entry *writable_above(const struct entry *entry)
{
    const struct entry *found = NULL;

    for (const struct entry *above = entry->above; above != NULL; above = above->above) {
        if (above->kind == ENTRY_WRITE)
            found = above;
    }
    return found;
}

bool carve_excludes(const struct entry *entry)
{
    const struct entry *writable = writable_above(entry);

    if (entry->idle || entry->kind == ENTRY_BLOCK)
        return false;
    if (writable == NULL)
        return !entry_shows_host(entry) && entry->kind != ENTRY_LINK && entry->kind != ENTRY_COPY;
    if (writable->above != NULL)
        return false;
    /* All of / is writable, as in `network` mode, where /run is only private to hold mounts. */
    if (entry_is_private(entry))
        return entry->kind != ENTRY_RUN || entry->stands_in;
    /* A name that is missing from the system folder stays missing. */
    return entry->reason == REASON_SYSTEM ? entry->kind != ENTRY_WRITE && entry->kind != ENTRY_LINK
                                          : entry_is_guard(entry) && entry_is_demanded(entry);
}

bool carve_may_write(const struct plan *plan, const char *real)
{
    const struct entry *entry = layout_find(plan, real, false);

    /* Where a guard is not enforced, the rights are those of what lies above it. */
    while (entry_is_guard(entry) && !carve_excludes(entry) && entry->above != NULL)
        entry = entry->above;
    if (entry->kind != ENTRY_WRITE && (carve_excludes(entry) || writable_above(entry) == NULL))
        return false;
    for (size_t i = 0; i < plan->count; i++) {
        if (path_within(plan->entries[i].path, real) && carve_excludes(&plan->entries[i]))
            return false;
    }
    return entry->kind == ENTRY_WRITE || entry->kind == ENTRY_RUN;
}

static void add_once(struct list *list, const char *text)
{
    if (!list_has(list, text))
        list_add(list, slice_of(text));
}

static bool refuse(const struct plan *plan, const struct entry *entry, struct fault *fault)
{
    static const char cause[] =
        "the fallback isolation cannot guard a path inside a writable folder";

    if (entry->reason == REASON_LINE)
        return layout_refuse(plan, entry->origin, fault,
                             "cannot %s %s: %s. Move it or remove the line; \"postern doctor\" "
                             "says how to get full isolation",
                             entry->kind == ENTRY_HIDE ? "hide" : "protect", entry->path, cause);
    return fault_set(fault,
                     "cannot keep %s from the sandbox: %s. Move it out of %s; \"postern doctor\" "
                     "says how to get full isolation",
                     entry->path, cause, writable_above(entry)->path);
}

/* The patterns may match nothing now, but what they are meant for could not be covered later. */
static bool check_patterns(const struct plan *plan, const struct items *items, struct fault *fault)
{
    for (size_t i = 0; plan->policy->places.workspace != NULL && i < items->count; i++) {
        if (items->at[i].text[0] != '/')
            return layout_refuse(
                plan, items->at[i].origin, fault,
                "cannot hide or protect %s: the fallback isolation cannot guard a path inside the "
                "workspace. Remove the line; \"postern doctor\" says how to get full isolation",
                items->at[i].text);
    }
    return true;
}

bool plan_fits_fallback(const struct plan *plan, struct list *weaker, struct fault *fault)
{
    const struct policy *policy = plan->policy;

    if (!check_patterns(plan, &policy->filesystem.hide, fault) ||
        !check_patterns(plan, &policy->filesystem.protect, fault))
        return false;
    for (size_t i = 0; i < plan->count; i++) {
        const struct entry *entry = &plan->entries[i];
        if (!(entry_is_guard(entry) || entry_is_private(entry)) || entry->idle ||
            entry->kind == ENTRY_BLOCK || carve_excludes(entry) || writable_above(entry) == NULL)
            continue;
        if (entry_is_demanded(entry) || entry->kind == ENTRY_HOME ||
            (entry->reason == REASON_CREDENTIAL && entry->type != 0))
            return refuse(plan, entry, fault);
    }
    if (policy->sandbox.mode == MODE_NETWORK) {
        add_once(weaker, "nothing new can be made in the folders above postern's own, such as ~");
        return true;
    }
    if (policy->places.workspace != NULL)
        add_once(weaker, "in the workspace .env is not hidden and .git is not protected");
    add_once(weaker, "/tmp and /dev/shm are closed (TMPDIR is private)");
    return true;
}
