#include "policy/files/rank.h"

#include <string.h>

#include "policy/files/origin.h"

/* What lies in such a folder was not surveyed, so nothing in it can be shown safely. */
static bool is_unsearched(const struct entry *guard)
{
    return guard->reason == REASON_LOCKED || guard->reason == REASON_TOO_DEEP;
}

/* Whether a guard holds against a grant at `path`, which lies within the guard. */
static bool outranks(const struct entry *guard, const struct entry *grant, const char *path)
{
    const size_t named = grant->named_length > 0 ? grant->named_length : strlen(path);
    const bool same = strlen(guard->path) == named;
    const enum rank rank = access_rank(guard->reason);

    /* A mirror file is meant to come from the config folder, and to replace a credential. */
    if (grant->reason == REASON_MIRROR && rank != RANK_LINE)
        return false;
    /* What may be a credential is filtered out of the copy. */
    if (grant->reason == REASON_SETTINGS && guard->reason == REASON_CREDENTIAL)
        return false;
    if (rank == RANK_OWN || is_unsearched(guard))
        return grant->reason != REASON_STATE && grant->reason != REASON_GIT_COPIES &&
               grant->reason != REASON_POSTERN;
    if (guard->reason == REASON_UNNEEDED)
        return false;
    /* A folder that is shown part by part ranks as the whole would: a deeper guard wins. */
    if (strlen(guard->path) > named)
        return true;
    if (rank == RANK_DEFAULT)
        return same ? grant->origin.layer == LAYER_DEFAULT
                    : guard->access == ACCESS_FORBID || access_is_for_git(grant->reason);
    if (grant->reason == REASON_POSTERN)
        return false;
    if (guard->origin.layer == LAYER_SYSTEM && grant->origin.layer != LAYER_SYSTEM)
        return true;
    /* Hiding the folder that holds all projects still leaves the one that is worked on. */
    if (grant->reason == REASON_WORKSPACE && guard->access == ACCESS_HIDE)
        return same;
    return guard->origin.layer > grant->origin.layer ||
           (guard->origin.layer == grant->origin.layer && same);
}

static void warn_of_overruled(struct view *view, const struct entry *guard,
                              const struct entry *grant)
{
    const char *home = view->manifest->home;
    AUTO_BUFFER struct buffer text = {0};

    path_show(&text, grant->path, home);
    buffer_printf(&text, " stays %s, ", guard->access == ACCESS_PROTECT ? "read-only" : "hidden");
    if (is_unsearched(guard)) {
        buffer_add_text(&text, "since ");
        path_show(&text, guard->path, home);
        buffer_printf(&text, " cannot be searched: %s",
                      guard->reason == REASON_LOCKED ? "open it with chmod u+rx"
                                                     : "move it to a shorter path");
    } else if (access_rank(guard->reason) == RANK_LINE) {
        buffer_add_text(&text, "by ");
        origin_show(view->policy, guard->origin, &text);
    } else {
        buffer_printf(&text, "since %s",
                      guard->access == ACCESS_FORBID ? access_reason_text(guard->reason)
                                                     : "postern itself depends on it");
    }
    view->warnings.failed |= text.failed;
    origin_warn(view->policy, grant->origin, &view->warnings, buffer_text(&text));
}

static void hold_against(struct view *view, const struct entry *guard, struct entry *grant)
{
    /* A copy of a hidden file would show it under another name. */
    const bool copies_guarded =
        grant->access == ACCESS_COPY && path_within(grant->source, guard->path);
    const char *path = copies_guarded ? grant->source : grant->path;

    if (!path_within(path, guard->path) || !outranks(guard, grant, path))
        return;
    if (guard->access == ACCESS_HIDE || guard->access == ACCESS_FORBID)
        grant->access = ACCESS_NONE;
    else if (guard->access == ACCESS_PROTECT && grant->access == ACCESS_WRITE)
        grant->access = ACCESS_READ;
    else
        return;
    if (grant->origin.layer != LAYER_DEFAULT && grant->type != S_IFLNK &&
        (grant->named_length == 0 || strlen(guard->path) <= grant->named_length))
        warn_of_overruled(view, guard, grant);
}

/* Naming a folder of the workspace, such as one of test keys, also lifts what was found in it. */
static void lift(const struct view *view, const struct entry *grant, struct entry *guard)
{
    const bool found_beneath = guard->reason == REASON_WORKSPACE_CREDENTIAL &&
                               path_within(guard->path, grant->path) &&
                               path_beneath(grant->path, view->policy->places.workspace);

    if (guard->access == ACCESS_BLOCK || (!found_beneath && strcmp(guard->path, grant->path) != 0))
        return;
    if (grant->access == ACCESS_WRITE) {
        guard->access = ACCESS_NONE;
    } else if (guard->access == ACCESS_HIDE) {
        guard->access = ACCESS_PROTECT;
        guard->origin = grant->origin;
    }
}

void rank_entries(struct view *view, struct entry *entries, size_t count)
{
    struct entry *const end = entries + count;

    for (struct entry *grant = entries; grant < end; grant++) {
        for (struct entry *guard = entries; access_is_grant(grant->access) && guard < end;
             guard++) {
            if (access_is_guard(guard->access))
                hold_against(view, guard, grant);
        }
    }
    for (const struct entry *grant = entries; grant < end; grant++) {
        if (!access_is_grant(grant->access) || grant->access == ACCESS_LINK ||
            grant->origin.layer == LAYER_DEFAULT)
            continue;
        for (struct entry *guard = entries; guard < end; guard++) {
            if (access_is_guard(guard->access))
                lift(view, grant, guard);
        }
    }
}
