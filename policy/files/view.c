/*
 * Builds the view in three passes: each fact asks for an access, grants and guards that disagree
 * are ranked, and what is left is nested into a tree without the entries that change nothing.
 */
#include "policy/files/view.h"

#include <stdlib.h>
#include <string.h>

#include "policy/files/known.h"
#include "policy/files/origin.h"
#include "policy/files/rank.h"

static struct entry entry_for(const struct view *view, const struct fact *fact)
{
    const struct policy *policy = view->policy;
    const char *target = fact->role == FACT_LINK ? fact->source : fact->path;
    struct entry entry = {.path = fact->path,
                          .access = access_for(policy, fact->reason),
                          .reason = fact->reason,
                          .origin = fact->origin,
                          .type = fact->type,
                          .named_length = fact->named_length};

    if (fact->reason == REASON_TOOLCHAIN && policy->sandbox.mode == MODE_STRICT &&
        path_within(target, view->manifest->home))
        entry.access = ACCESS_NONE;
    if (entry.access == ACCESS_NONE)
        return entry;
    entry.required = access_is_guard(entry.access) &&
                     (access_rank(fact->reason) != RANK_DEFAULT || fact->reason == REASON_KERNEL ||
                      fact->reason == REASON_UNNEEDED);
    if (fact->role == FACT_LINK) {
        entry.access = access_is_guard(entry.access) ? ACCESS_PROTECT : ACCESS_LINK;
    } else if (fact->role == FACT_LOCKED) {
        entry.access = ACCESS_HIDE;
        entry.reason = REASON_LOCKED;
    } else if (entry.access == ACCESS_HOME || entry.access == ACCESS_COPY ||
               access_replaces(entry.access)) {
        entry.source = fact->source;
    }
    return entry;
}

/* `read_only` ranks as a protect line in its layer. */
static struct entry read_only_entry(const struct policy *policy)
{
    const bool wanted = policy->filesystem.read_only && policy->places.workspace != NULL;

    return (struct entry){.path = wanted ? policy->places.workspace : "/",
                          .access = wanted ? ACCESS_PROTECT : ACCESS_NONE,
                          .reason = REASON_PROTECT_LINE,
                          .origin = policy->filesystem.read_only_origin,
                          .type = S_IFDIR,
                          .required = true};
}

/* A draft has no hidden files, and nothing outside runs code from it, so it needs few guards. */
static void move_into_draft(struct view *view, struct entry *entry)
{
    const char *workspace = view->policy->places.workspace;

    if (entry->reason == REASON_REPOSITORY && entry->access == ACCESS_WRITE)
        entry->access = ACCESS_READ;
    if (entry->reason == REASON_GIT_COPIES || entry->reason == REASON_GIT_LFS)
        entry->access = ACCESS_NONE;
    if (!path_within(entry->path, workspace))
        return;
    if (access_is_guard(entry->access) && entry->reason != REASON_PROTECT_LINE) {
        entry->access = ACCESS_NONE;
    } else if (access_is_grant(entry->access) && access_shows_host(entry->access)) {
        list_printf(&view->sources, "%s%s", view->manifest->draft, entry->path + strlen(workspace));
        entry->source = view->sources.failed ? NULL : view->sources.at[view->sources.count - 1];
    }
}

/* Of entries that do the same, the one that is hardest to lift comes first, and stays. */
static int compare_entries(const void *first, const void *second)
{
    const struct entry *left = first;
    const struct entry *right = second;
    const int order = path_compare(left->path, right->path);

    if (order != 0)
        return order;
    if (left->access != right->access)
        return (int)left->access - (int)right->access;
    if (access_rank(left->reason) != access_rank(right->reason))
        return (int)access_rank(right->reason) - (int)access_rank(left->reason);
    if (left->reason != right->reason)
        return (int)right->reason - (int)left->reason;
    if (left->origin.layer != right->origin.layer)
        return (int)left->origin.layer - (int)right->origin.layer;
    return (left->origin.line > right->origin.line) - (left->origin.line < right->origin.line);
}

static bool changes_something(const struct view *view, const struct entry *entry)
{
    const struct entry *above = entry->above;
    const bool same = path_compare(entry->path, above->path) == 0;
    const bool shown = access_shows_host(above->access);

    if (entry->source != NULL && access_shows_host(entry->access) &&
        !path_within(above->path, view->policy->places.workspace))
        return true; /* the top of a draft */
    switch (entry->access) {
    case ACCESS_COPY:
        return above->access == ACCESS_HOME;
    case ACCESS_LINK:
        return !shown && !same && above->access != ACCESS_PROCESSES;
    case ACCESS_READ:
        return !shown &&
               (!same || above->access == ACCESS_COPY || entry->origin.layer != LAYER_DEFAULT);
    case ACCESS_OVERLAY:
        return shown && above->access != ACCESS_WRITE;
    case ACCESS_SOCKET:
        return !shown;
    case ACCESS_WRITE:
        return above->access != ACCESS_WRITE;
    case ACCESS_FORBID:
    case ACCESS_PROTECT:
        return above->access == ACCESS_WRITE;
    case ACCESS_HIDE:
        /* In a private home too, so that editing the policy from inside fails in plain sight. */
        return (shown &&
                !(same && entry->reason == REASON_UNNEEDED && access_is_grant(above->access))) ||
               (entry->reason == REASON_OWN_FOLDER && above->access == ACCESS_HOME);
    case ACCESS_REPLACE:
    case ACCESS_REPLACE_WRITABLE:
        return same && (above->access == ACCESS_PROTECT || above->access == ACCESS_HIDE);
    case ACCESS_REPLACE_BY_LINK:
        return same && above->access == ACCESS_PROTECT && !above->required;
    case ACCESS_BLOCK:
        /* A block is a courtesy that is not renewed, so it must not replace what is. */
        return shown &&
               !(same && (above->access == ACCESS_PROTECT || above->reason == REASON_HOST_RUN));
    default:
        return !same || above->access != entry->access;
    }
}

/* A private /proc or /dev has files like the host's, on which no guard is put. */
static bool guards_in_vain(struct view *view, const struct entry *entry)
{
    const struct entry *above = entry->above;
    const bool in_devices =
        above->access == ACCESS_DEVICES &&
        (path_compare(entry->path, above->path) == 0 || known_has(known_devices, entry->path));

    if (!access_is_guard(entry->access) || (above->access != ACCESS_PROCESSES && !in_devices))
        return false;
    if (access_rank(entry->reason) == RANK_LINE)
        origin_warn(view->policy, entry->origin, &view->warnings,
                    in_devices
                        ? "this line guards nothing in /dev, since the sandbox has its own"
                        : "this line guards nothing in /proc, since the sandbox has its own");
    return true;
}

/* Adds an entry after the last one, or in its place if both have one path. */
static void nest(struct view *view, struct entry entry)
{
    struct entry *last = &view->entries[view->count - 1];
    const bool same = path_compare(entry.path, last->path) == 0;

    entry.above = last->redundant ? last->above : last;
    while (!path_within(entry.path, entry.above->path))
        entry.above = entry.above->above;
    if (guards_in_vain(view, &entry))
        return;
    /* Such as known_hosts, where the real home is shown and ~/.ssh is hidden in it. */
    if (entry.access == ACCESS_COPY && entry.reason != REASON_SETTINGS &&
        entry.above->access == ACCESS_HIDE && strcmp(entry.path, entry.source) == 0) {
        entry.access = ACCESS_READ;
        entry.source = NULL;
    }
    entry.redundant = !changes_something(view, &entry);
    /* Whatever does the work of a required guard is required too. */
    if (entry.redundant && entry.required && !access_is_grant(entry.above->access))
        view->entries[entry.above - view->entries].required = true;
    entry.required |= same && last->required && access_is_guard(entry.access);

    const bool explains = entry.access == ACCESS_HIDE ||
                          (entry.access == ACCESS_WRITE && entry.reason == REASON_WORKSPACE);
    if (entry.redundant && (same || !explains))
        return;
    if (same && access_replaces(entry.access)) {
        entry.origin = last->origin;
        entry.replaced = last->access;
    }
    if (same)
        entry.above = last->above;
    view->entries[same ? view->count - 1 : view->count++] = entry;
}

/* Drops the entries that lost their rank. False if the sandbox cannot do without one. */
static bool keep_ranked(struct view *view, struct entry *asked, size_t *count, struct fault *fault)
{
    size_t kept = 0;

    for (struct entry *entry = asked; entry < asked + *count; entry++) {
        if (entry->access == ACCESS_NONE && entry->reason == REASON_WORKSPACE)
            return fault_set(fault,
                             "the workspace %s is hidden by the policy: work elsewhere, or name "
                             "another with --workspace",
                             entry->path);
        if (entry->access == ACCESS_HIDE && strcmp(entry->path, "/") == 0)
            return origin_refuse(view->policy, entry->origin, fault,
                                 "cannot hide /: nothing would run");
        if (view->manifest->draft != NULL)
            move_into_draft(view, entry);
        if (entry->access == ACCESS_SOCKET)
            list_add(&view->sockets, slice_of(entry->path));
        if (entry->access != ACCESS_NONE)
            asked[kept++] = *entry;
    }
    *count = kept;
    return true;
}

static void warn_of_writable_git(struct view *view)
{
    const struct manifest *manifest = view->manifest;

    for (size_t i = 0; i < manifest->count && manifest->draft == NULL; i++) {
        const struct fact *fact = &manifest->facts[i];
        view->git_writable |= fact->reason == REASON_GIT && view_allows(view, fact->path, true);
    }
    if (view->git_writable)
        list_add(
            &view->warnings,
            slice_of("git is writable, which is weaker: hooks and config stay guarded, but "
                     "the command can rewrite history and leave state that git acts on later"));
}

static bool fill(struct view *view, struct entry *asked, struct fault *fault)
{
    const struct manifest *manifest = view->manifest;
    size_t count = manifest->count + 1;

    for (size_t i = 0; i < manifest->warnings.count; i++)
        list_add(&view->warnings, slice_of(manifest->warnings.at[i]));
    for (size_t i = 0; i < manifest->count; i++)
        asked[i] = entry_for(view, &manifest->facts[i]);
    asked[manifest->count] = read_only_entry(view->policy);
    rank_entries(view, asked, count);
    if (!keep_ranked(view, asked, &count, fault))
        return false;
    qsort(asked, count, sizeof(*asked), compare_entries);
    view->entries[view->count++] = asked[0];
    for (size_t i = 1; i < count; i++)
        nest(view, asked[i]);
    warn_of_writable_git(view);
    return !(view->sockets.failed || view->warnings.failed || view->sources.failed) ||
           fault_memory(fault);
}

struct view *view_build(const struct policy *policy, const struct manifest *manifest,
                        struct fault *fault)
{
    struct view *view = malloc(sizeof(*view));
    struct entry *asked = calloc(manifest->count + 1, sizeof(*asked));

    if (view != NULL)
        *view = (struct view){.policy = policy,
                              .manifest = manifest,
                              .entries = calloc(manifest->count + 1, sizeof(*view->entries))};

    const bool built = view != NULL && view->entries != NULL && asked != NULL
                           ? fill(view, asked, fault)
                           : fault_memory(fault);
    free(asked);
    if (built)
        return view;
    view_free(view);
    return NULL;
}

void view_free(struct view *view)
{
    if (view == NULL)
        return;
    free(view->entries);
    list_free(&view->sockets);
    list_free(&view->warnings);
    list_free(&view->sources);
    free(view);
}

static int compare_to_entry(const void *path, const void *entry)
{
    return path_compare(path, ((const struct entry *)entry)->path);
}

const struct entry *view_find(const struct view *view, const char *real)
{
    const struct entry *found = NULL;
    char path[PATH_MAX];

    (void)slice_copy(slice_of(real), path, sizeof(path));
    do
        found = bsearch(path, view->entries, view->count, sizeof(*found), compare_to_entry);
    while (found == NULL && path_up(path));
    return found != NULL ? found : &view->entries[0];
}

bool view_allows(const struct view *view, const char *real, bool write)
{
    const struct entry *entry = view_find(view, real);

    if (entry->access == ACCESS_DEVICES)
        return known_has(known_devices, real);
    if (write || entry->reason == REASON_SETTINGS || entry->reason == REASON_MIRROR)
        return entry->access == ACCESS_WRITE;
    return access_shows_host(entry->access) || entry->access == ACCESS_COPY ||
           entry->access == ACCESS_PROCESSES || entry->access == ACCESS_REPLACE_WRITABLE ||
           entry->access == ACCESS_REPLACE_BY_LINK;
}

bool view_has_children(const struct view *view, const struct entry *entry)
{
    for (const struct entry *next = entry + 1;
         next < view->entries + view->count && path_within(next->path, entry->path); next++) {
        if (!next->redundant)
            return true;
    }
    return false;
}
