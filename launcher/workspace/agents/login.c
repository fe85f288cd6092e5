/*
 * Shares an agent's login between workspaces. A login file is a link to the shared one, so a token
 * that one run refreshes is seen at once by the others. A member of a settings file cannot be
 * linked, and is copied at the start and the end of each run.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "launcher/workspace/agents/state.h"
#include "policy/agents/document.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

/* In the agent's top folder, which no sandbox can see. */
#define SHARED_MEMBERS "login.json"

static bool is_newer(struct timespec left, struct timespec right)
{
    return left.tv_sec != right.tv_sec ? left.tv_sec > right.tv_sec : left.tv_nsec > right.tv_nsec;
}

/* An agent that saves by renaming has put a file in place of the link. */
static bool share_replacement(const struct agent_state *state, int parent, const char *name,
                              const struct stat *own)
{
    struct stat shared;
    uint64_t size = 0;

    if (fstatat(state->login, name, &shared, AT_SYMLINK_NOFOLLOW) == 0) {
        if (S_ISREG(shared.st_mode) && is_newer(shared.st_mtim, own->st_mtim))
            return unlinkat(parent, name, 0) == 0;
        if (S_ISDIR(shared.st_mode) && !tree_remove(state->login, name, &size))
            return false;
    }
    return renameat(parent, name, state->login, name) == 0;
}

static bool exchange_file(const struct agent_state *state, const char *inner, bool run_has_ended)
{
    AUTO_CLOSE int parent = state_open_parent(state->root, inner);
    const char *name = path_name(inner);
    char shared[PATH_MAX];
    struct stat own;

    if (parent >= 0 && fstatat(parent, name, &own, AT_SYMLINK_NOFOLLOW) == 0) {
        if (S_ISREG(own.st_mode) && !share_replacement(state, parent, name, &own))
            return false;
    } else if (parent >= 0 && errno == ENOENT && run_has_ended) {
        /* The agent has logged out, and removed only the link. */
        if (unlinkat(state->login, name, 0) != 0 && errno != ENOENT)
            return false;
    }
    return path_join(shared, state->login_path, name) && tree_link(state->root, inner, shared);
}

static json_t *or_null(json_t *value)
{
    return value != NULL ? value : json_null();
}

/* The record has the value that both sides last agreed on, so it tells which one has changed. */
static bool exchange_member(const struct agent_state *state, json_t *shared, const char *item,
                            const char *inner, struct slice member)
{
    AUTO_JSON json_t *document = state_read_document(state->root, inner);
    json_t *own = or_null(document_get(document, member, state->project));
    json_t *agreed = json_object_get(state_old_part(state, "login"), item);
    json_t *theirs = or_null(json_object_get(shared, item));
    const bool has_changed_here =
        document != NULL && (agreed != NULL ? !json_equal(own, agreed) : json_is_null(theirs));
    json_t *value = has_changed_here ? own : theirs;

    errno = ENOMEM;
    if (json_object_set(state_part(state, "login"), item, value) != 0)
        return false;
    if (json_equal(own, theirs))
        return true;
    if (has_changed_here)
        return json_object_set(shared, item, own) == 0;
    if (document == NULL)
        document = json_object();
    return document_set(document, member, state->project, json_is_null(value) ? NULL : value) &&
           state_write_document(state->root, inner, document);
}

bool login_exchange(struct agent_state *state, bool run_has_ended, struct fault *fault)
{
    const struct items *items = &state->agent->login;
    AUTO_JSON json_t *before = state_read_document(state->top, SHARED_MEMBERS);
    AUTO_JSON json_t *shared = before != NULL ? json_deep_copy(before) : json_object();
    char inner[PATH_MAX];
    struct agent_name name;

    tree_unlock(state->root);
    tree_unlock(state->login);
    for (size_t i = 0; i < items->count; i++) {
        const char *item = items->at[i].text;
        if (!agent_split_name(slice_of(item), &name) ||
            !state_inner_path(state, name.file, inner) ||
            !(name.member.length > 0 ? exchange_member(state, shared, item, inner, name.member)
                                     : exchange_file(state, inner, run_has_ended)))
            return fault_errno(fault, "cannot share the login in %s of %s", item, state->root_path);
    }
    return json_equal(before, shared) || state_write_document(state->top, SHARED_MEMBERS, shared) ||
           fault_errno(fault, "cannot save the login beside %s", state->login_path);
}
