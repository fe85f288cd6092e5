/* Turns every entry that was proposed into the one consistent set that a sandbox gets. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "policy/files/layout.h"

static bool is_grant(const struct entry *entry)
{
    return entry->kind >= ENTRY_COPY && entry->kind <= ENTRY_WRITE;
}

/* Whether a guard holds against a grant at `path`, which lies within it. */
static bool outranks(const struct entry *guard, const struct entry *grant, const char *path)
{
    const size_t named = grant->named_length > 0 ? grant->named_length : strlen(path);
    const bool same = strlen(guard->path) == named;

    if (grant->reason == REASON_MIRROR && guard->reason != REASON_LINE)
        return false;
    if (guard->reason >= REASON_OWN_FOLDER || guard->locked)
        return grant->reason != REASON_STATE && grant->reason != REASON_PROGRAM;
    /* A folder that is shown part by part ranks as the whole would: a deeper guard wins. */
    if (strlen(guard->path) > named)
        return true;
    if (guard->reason != REASON_LINE)
        return same && grant->origin.layer == LAYER_DEFAULT;
    if (grant->reason == REASON_PROGRAM)
        return false;
    if (guard->origin.layer == LAYER_SYSTEM && grant->origin.layer != LAYER_SYSTEM)
        return true;
    /* Hiding the folder that holds all projects still leaves the one that is worked on. */
    if (grant->reason == REASON_WORKSPACE && guard->kind == ENTRY_HIDE)
        return same;
    return guard->origin.layer > grant->origin.layer ||
           (guard->origin.layer == grant->origin.layer && same);
}

static void warn_of_overruled(struct plan *plan, const struct entry *guard,
                              const struct entry *grant)
{
    AUTO_BUFFER struct buffer text = {0};

    layout_show_origin(plan, grant->origin, &text);
    buffer_add_text(&text, ": ");
    path_show(&text, grant->path, plan->reach.home);
    buffer_printf(&text, " stays %s, ", guard->kind == ENTRY_HIDE ? "hidden" : "read-only");
    if (guard->locked) {
        buffer_add_text(&text, "since ");
        path_show(&text, guard->path, plan->reach.home);
        buffer_add_text(&text, " cannot be searched: open it with chmod u+rx");
    } else if (guard->reason == REASON_LINE) {
        buffer_add_text(&text, "by ");
        layout_show_origin(plan, guard->origin, &text);
    } else {
        buffer_add_text(&text, "since postern itself depends on it");
    }
    list_add(&plan->warnings, buffer_slice(&text));
}

static void hold_against(struct plan *plan, const struct entry *guard, struct entry *grant)
{
    const bool source_within = grant->kind == ENTRY_COPY && path_within(grant->text, guard->path);
    const char *path = source_within ? grant->text : grant->path;

    if (!path_within(path, guard->path) || !outranks(guard, grant, path))
        return;
    if (guard->kind == ENTRY_HIDE)
        grant->dropped = true;
    else if (guard->kind == ENTRY_PROTECT && grant->kind == ENTRY_WRITE)
        grant->kind = ENTRY_READ;
    else
        return;
    if (grant->origin.layer != LAYER_DEFAULT && grant->kind != ENTRY_LINK &&
        (grant->named_length == 0 || strlen(guard->path) <= grant->named_length))
        warn_of_overruled(plan, guard, grant);
}

/* Naming a folder of the workspace, such as one of test keys, also lifts what was found in it. */
static void lift(const struct plan *plan, const struct entry *grant, struct entry *guard)
{
    const char *workspace = plan->policy->places.workspace;
    const bool found_beneath = guard->reason == REASON_FOUND && workspace != NULL &&
                               path_beneath(grant->path, workspace) &&
                               path_within(guard->path, grant->path);

    if (guard->kind == ENTRY_BLOCK || (!found_beneath && strcmp(guard->path, grant->path) != 0))
        return;
    if (grant->kind == ENTRY_WRITE) {
        guard->dropped = true;
    } else if (guard->kind == ENTRY_HIDE) {
        guard->kind = ENTRY_PROTECT;
        guard->origin = grant->origin;
    }
}

static void weigh_grants(struct plan *plan)
{
    struct entry *const end = plan->entries + plan->count;

    for (struct entry *grant = plan->entries; grant < end; grant++) {
        for (const struct entry *guard = plan->entries; is_grant(grant) && guard < end; guard++) {
            if (entry_is_guard(guard) && !grant->dropped)
                hold_against(plan, guard, grant);
        }
    }
    for (const struct entry *grant = plan->entries; grant < end; grant++) {
        if (!is_grant(grant) || grant->dropped || grant->kind == ENTRY_LINK ||
            grant->origin.layer == LAYER_DEFAULT)
            continue;
        for (struct entry *guard = plan->entries; guard < end; guard++) {
            if (entry_is_guard(guard))
                lift(plan, grant, guard);
        }
        if (grant->kind == ENTRY_SOCKET)
            list_add(&plan->sockets, slice_of(grant->path));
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
    if (left->kind != right->kind)
        return (int)left->kind - (int)right->kind;
    if (entry_is_demanded(left) != entry_is_demanded(right))
        return entry_is_demanded(left) ? -1 : 1;
    if (left->reason != right->reason)
        return (int)right->reason - (int)left->reason;
    return (int)left->origin.layer - (int)right->origin.layer;
}

static bool is_needed(const struct entry *entry, const struct entry *above)
{
    const bool same = strcmp(entry->path, above->path) == 0;

    switch (entry->kind) {
    case ENTRY_COPY:
        return above->kind == ENTRY_HOME;
    case ENTRY_LINK:
        return !entry_shows_host(above) && !same && above->kind != ENTRY_PROCESSES;
    case ENTRY_READ:
        return !entry_shows_host(above) &&
               (!same || above->kind == ENTRY_COPY || entry->origin.layer != LAYER_DEFAULT);
    case ENTRY_SOCKET:
        return !entry_shows_host(above);
    case ENTRY_WRITE:
        return above->kind != ENTRY_WRITE;
    case ENTRY_PROTECT:
        return above->kind == ENTRY_WRITE;
    case ENTRY_BLOCK:
        /* A block is a courtesy, neither pinned nor covered again, so it replaces no guard. */
        return entry_shows_host(above) &&
               !(same && (above->kind == ENTRY_PROTECT || above->reason == REASON_SYSTEM));
    case ENTRY_HIDE:
        /* In a private home too, so that editing the policy from inside fails in plain sight. */
        return entry_shows_host(above) ||
               (entry->reason == REASON_OWN_FOLDER && above->kind == ENTRY_HOME);
    default:
        return !same || above->kind != entry->kind;
    }
}

static bool is_demanded_guard(const struct entry *entry)
{
    return entry_is_guard(entry) && entry_is_demanded(entry);
}

/* A private /proc or /dev has files like the host's, on which no guard is put. */
static bool is_in_vain(const struct entry *entry, const struct entry *above)
{
    return entry_is_guard(entry) &&
           (above->kind == ENTRY_PROCESSES ||
            (above->kind == ENTRY_DEVICES &&
             (strcmp(entry->path, above->path) == 0 || known_has(known_devices, entry->path))));
}

static void give_up(struct plan *plan, struct entry entry, const struct entry *above)
{
    if (entry.reason == REASON_LINE)
        layout_warn(plan, entry.origin,
                    above->kind == ENTRY_PROCESSES
                        ? "this line guards nothing in /proc, since the sandbox has its own"
                        : "this line guards nothing in /dev, since the sandbox has its own");
    free(entry.path);
    free(entry.text);
}

/* Links an entry under `above`, and returns the entry that the next one may lie under. */
static const struct entry *place(struct entry *entries, size_t *count, struct entry entry,
                                 const struct entry *above)
{
    if (entry.kind == ENTRY_COPY && above->kind == ENTRY_HIDE &&
        strcmp(entry.path, entry.text) == 0)
        entry.kind = ENTRY_READ;
    entry.idle = !is_needed(&entry, above);
    entry.above = above;

    struct entry *last = &entries[*count - 1];
    const bool same = strcmp(entry.path, last->path) == 0;
    const bool explains =
        entry.kind == ENTRY_HIDE || (entry.kind == ENTRY_WRITE && entry.reason == REASON_WORKSPACE);
    /* The fallback goes without some defaults, so it must know which have more to answer for. */
    if (entry.idle && is_demanded_guard(&entry) &&
        (entry_is_guard(above) || entry_is_private(above)))
        entries[above - entries].stands_in = true;
    entry.stands_in = same && is_demanded_guard(last) && entry_is_guard(&entry);
    if (entry.idle && (!explains || same)) {
        free(entry.path);
        free(entry.text);
        return above;
    }
    if (same) {
        entry.above = last->above;
        free(last->path);
        free(last->text);
    } else {
        last = &entries[(*count)++];
    }
    *last = entry;
    return entry.idle ? above : last;
}

static void remove_dropped(struct plan *plan)
{
    size_t kept = 0;

    for (size_t i = 0; i < plan->count; i++) {
        if (plan->entries[i].dropped) {
            free(plan->entries[i].path);
            free(plan->entries[i].text);
        } else {
            plan->entries[kept++] = plan->entries[i];
        }
    }
    plan->count = kept;
}

static void identify_anchors(struct plan *plan)
{
    struct stat status;

    for (const struct entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        const struct entry *anchor = entry_is_guard(entry) ? layout_anchor(entry) : NULL;
        if (anchor != NULL && anchor->inode == 0 && lstat(anchor->path, &status) == 0) {
            plan->entries[anchor - plan->entries].device = status.st_dev;
            plan->entries[anchor - plan->entries].inode = status.st_ino;
        }
    }
}

bool layout_settle(struct plan *plan, struct fault *fault)
{
    weigh_grants(plan);
    for (size_t i = 0; i < plan->count; i++) {
        const struct entry *entry = &plan->entries[i];
        if (entry->dropped && entry->reason == REASON_WORKSPACE)
            return fault_set(fault,
                             "the workspace %s is hidden by the policy: work elsewhere, or name "
                             "another with --workspace",
                             entry->path);
        if (entry->kind == ENTRY_HIDE && strcmp(entry->path, "/") == 0)
            return layout_refuse(plan, entry->origin, fault, "cannot hide /: nothing would run");
    }
    remove_dropped(plan);
    qsort(plan->entries, plan->count, sizeof(*plan->entries), compare_entries);

    const struct entry *above = &plan->entries[0];
    size_t count = 1;
    for (size_t i = 1; i < plan->count; i++) {
        while (!path_within(plan->entries[i].path, above->path))
            above = above->above;
        if (is_in_vain(&plan->entries[i], above))
            give_up(plan, plan->entries[i], above);
        else
            above = place(plan->entries, &count, plan->entries[i], above);
    }
    plan->count = count;
    identify_anchors(plan);
    return true;
}
