#include "launcher/workspace/agents/agents.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "launcher/workspace/agents/state.h"
#include "policy/base/clock.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"
#include "policy/files/environment.h"

/* In an agent's root. The script leaves the mark for a real command; only then is the user told. */
#define BWRAP_FOLDER ".postern/bin"
#define BWRAP_MARK ".postern/bwrap-used"

enum {
    LOCK_WAIT_MS = 60000,
    LOCK_PAUSE_US = 5000,
};

struct agents {
    size_t count;
    struct agent_state at[];
};

/* A file system without locks only loses the guard against two launches at one moment. */
static bool take_lock(const struct agent_state *state, struct fault *fault)
{
    const int64_t deadline = clock_now_ms() + clock_limit("AGENT", LOCK_WAIT_MS);

    while (flock(state->top, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (clock_now_ms() > deadline)
            return fault_set(fault,
                             "another postern keeps its state locked: let it go on, or end it");
        (void)usleep(LOCK_PAUSE_US);
    }
    return true;
}

static void name_own_file(const struct agent_state *state, const char *ending, char out[PATH_MAX])
{
    (void)snprintf(out, PATH_MAX, "%.*s%s", NAME_MAX, path_name(state->root_path), ending);
}

static bool open_folders(struct agent_state *state, struct fault *fault)
{
    struct slice variable, folder;
    char path[PATH_MAX];

    /* With no variable to move it, the root stands for a home. */
    agent_split_variable(state->agent, &variable, &folder);
    (void)slice_copy(variable.length > 0 ? folder : slice_of(state->agent->folders.at[0].text + 2),
                     state->subfolder, sizeof(state->subfolder));
    if (!survey_agent_folders(&state->workspace->survey, state->agent, state->root_path,
                              state->login_path))
        return fault_errno(fault, "cannot name its state folder");
    (void)slice_copy(slice_of(state->root_path), path, sizeof(path));
    (void)path_up(path);
    state->top = tree_open_file(AT_FDCWD, path);
    state->root = tree_open_host(state->root_path);
    state->login = tree_open_host(state->login_path);
    name_own_file(state, ".lock", path);
    state->in_use = openat(state->top, path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (state->top < 0 || state->root < 0 || state->login < 0 || state->in_use < 0)
        return fault_errno(fault, "cannot open %s", state->root_path);
    tree_unlock(state->root);
    return true;
}

static void read_record(struct agent_state *state)
{
    char name[PATH_MAX];

    name_own_file(state, ".json", name);
    json_decref(state->old_record);
    json_decref(state->record);
    state->old_record = state_read_document(state->top, name);
    state->record = json_object();
}

static bool write_record(const struct agent_state *state, struct fault *fault)
{
    char name[PATH_MAX];

    name_own_file(state, ".json", name);
    return json_equal(state->old_record, state->record) ||
           state_write_document(state->top, name, state->record) ||
           fault_errno(fault, "cannot write %s.json", state->root_path);
}

/* -1 in a mode that has no private home. */
static int open_private_home(const struct agent_state *state)
{
    VIEW_EACH (entry, state->workspace->view)
        if (entry->access == ACCESS_HOME && entry->source != NULL)
            return tree_open_host(entry->source);
    return -1;
}

/* Where the agent's folder of that index is kept, from the root. */
static const char *inner_folder(const struct agent_state *state, size_t index)
{
    return index == 0 ? state->subfolder : state->agent->folders.at[index].text + 2;
}

/* What a run without the preset left in the private home moves along, if nothing is in its way. */
static void adopt_folder(struct agent_state *state, int home, const char *name, const char *inner)
{
    AUTO_CLOSE int parent = state_open_parent(home, name);
    char aside[NAME_MAX + 1];
    struct stat status;

    if (parent < 0 || fstatat(parent, path_name(name), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        tree_remove_empty(parent, path_name(name)))
        return;

    AUTO_CLOSE int new_parent = inner[0] != '\0' ? state_open_parent(state->root, inner) : -1;
    if (renameat(parent, path_name(name), new_parent, path_name(inner)) != 0 &&
        tree_move_aside(parent, path_name(name), aside))
        state_tell(state, "~/%s in the private home, from a run without the preset, is kept as %s",
                   name, aside);
}

/* Hooks and instructions name the folder by its usual path, and some agents know no other. */
static bool link_from_home(struct agent_state *state, struct fault *fault)
{
    AUTO_CLOSE int home = open_private_home(state);
    char target[PATH_MAX];

    for (size_t i = 0; home >= 0 && i < state->agent->folders.count; i++) {
        const char *name = state->agent->folders.at[i].text + 2;
        const char *inner = inner_folder(state, i);
        AUTO_CLOSE int folder =
            inner[0] != '\0' ? tree_make(state->root, inner, true) : dup(state->root);
        struct stat status;

        if (tree_stat(home, name, &status) && !S_ISLNK(status.st_mode))
            adopt_folder(state, home, name, inner);
        if (folder < 0 || !path_join(target, state->root_path, inner) ||
            !tree_link(home, name, target))
            return fault_errno(fault, "cannot link ~/%s in the private home", name);
    }
    return true;
}

/* A later run without the preset would find the links leading nowhere. */
static void unlink_from_home(const struct agent_state *state)
{
    AUTO_CLOSE int home = open_private_home(state);
    char target[PATH_MAX];

    for (size_t i = 0; home >= 0 && i < state->agent->folders.count; i++) {
        const char *name = state->agent->folders.at[i].text + 2;
        AUTO_CLOSE int parent = state_open_parent(home, name);
        const ssize_t length = readlinkat(parent, path_name(name), target, sizeof(target));
        if (length > 0 && slice_starts((struct slice){target, (size_t)length}, state->root_path))
            (void)unlinkat(parent, path_name(name), 0);
    }
}

/* An isolation that cannot put a draft in the workspace's place shows it where it is. */
static void add_workspace_word(const struct agent_state *state, struct buffer *script)
{
    const char *draft = state->workspace->survey.manifest.draft;

    if (draft != NULL) {
        buffer_add_text(script, "\"$(cd -P ");
        buffer_add_shell_word(script, draft);
        buffer_add_text(script, " 2>/dev/null && pwd || printf %s ");
    }
    buffer_add_shell_word(script, state->project);
    buffer_add_text(script, draft != NULL ? ")\"" : "");
}

/* The real bubblewrap needs a user namespace, which no sandbox may make. */
static bool replace_bwrap(const struct agent_state *state, struct list *variables,
                          struct fault *fault)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *path = list_variable(variables, "PATH");
    char mark[PATH_MAX];

    if (!path_join(mark, state->root_path, BWRAP_MARK))
        return fault_errno(fault, "cannot write in %s", state->root_path);
    buffer_add_text(&text, "#!/bin/sh\n"
                           "case $* in *bin/true | --help | *--version) ;; *) true 2>/dev/null >>");
    buffer_add_shell_word(&text, mark);
    buffer_add_text(&text, " ;; esac\nexec ");
    buffer_add_shell_word(&text, state->workspace->survey.manifest.program);
    buffer_add_text(&text, " bwrap ");
    add_workspace_word(state, &text);
    buffer_add_text(&text, " \"$@\"\n");
    if (text.failed || !tree_write(state->root, BWRAP_FOLDER "/bwrap", buffer_slice(&text), 0700))
        return fault_errno(fault, "cannot write in %s", state->root_path);
    if (path == NULL)
        path = list_variable(state->passed, "PATH");
    buffer_truncate(&text, 0);
    buffer_printf(&text, "%s/" BWRAP_FOLDER ":%s", state->root_path,
                  path != NULL ? path : environment_path());
    list_set_variable(variables, "PATH", buffer_text(&text));
    return !text.failed || fault_memory(fault);
}

static void tell_of_bwrap(const struct agent_state *state)
{
    static const char told[] = "told-of-bwrap";
    struct stat mark;

    if (!tree_stat(state->root, BWRAP_MARK, &mark) || faccessat(state->top, told, F_OK, 0) == 0)
        return;
    list_printf(&state->workspace->notices,
                "%s: its own sandbox cannot start inside postern, so postern's rules replace it; "
                "its approvals and a read-only mode still hold (this is said once)",
                state->agent->name);
    (void)tree_write(state->top, told, slice_of(""), 0600);
}

static void set_variables(const struct agent_state *state, struct list *variables)
{
    char name[NAME_MAX + 1];
    struct slice variable, folder;

    agent_split_variable(state->agent, &variable, &folder);
    if (variable.length > 0 && slice_copy(variable, name, sizeof(name)))
        list_set_variable(variables, name, state->root_path);
    if (state->agent->login_variable != NULL)
        list_set_variable(variables, state->agent->login_variable, state->login_path);
}

static bool prepare(struct agent_state *state, struct list *variables, struct fault *fault)
{
    AUTO_JSON json_t *documents = json_object();

    if (!open_folders(state, fault) || !take_lock(state, fault))
        return false;
    (void)flock(state->in_use, LOCK_SH | LOCK_NB);
    read_record(state);
    set_variables(state, variables);

    const bool is_ready =
        link_from_home(state, fault) &&
        (state->old_record != NULL || migrate_state(state, fault)) &&
        setup_copy(state, documents, fault) && settings_apply(state, documents, fault) &&
        notice_add(state, fault) && login_exchange(state, false, fault) &&
        (!state->agent->replaces_bwrap || replace_bwrap(state, variables, fault)) &&
        write_record(state, fault);
    (void)flock(state->top, LOCK_UN);
    return is_ready;
}

/* Another run in this workspace may have rewritten the record since the launch. */
static bool share_login(struct agent_state *state, struct fault *fault)
{
    read_record(state);
    if (state->old_record == NULL)
        return true; /* `postern clean` has removed the state */
    json_decref(state->record);
    state->record = json_deep_copy(state->old_record);
    return (state->record != NULL || fault_memory(fault)) && login_exchange(state, true, fault) &&
           write_record(state, fault);
}

static void close_state(struct agent_state *state, bool has_run)
{
    struct fault fault;

    if (has_run && (!take_lock(state, &fault) || !share_login(state, &fault)))
        list_printf(&state->workspace->notices, "%s: %s", state->agent->name, fault.text);
    if (has_run)
        tell_of_bwrap(state);
    if (flock(state->in_use, LOCK_EX | LOCK_NB) == 0)
        unlink_from_home(state);
    storage_close(&state->in_use);
    storage_close(&state->login);
    storage_close(&state->root);
    storage_close(&state->top);
    json_decref(state->old_record);
    json_decref(state->record);
}

static void close_all(struct agents *agents, bool has_run)
{
    for (size_t i = 0; agents != NULL && i < agents->count; i++)
        close_state(&agents->at[i], has_run);
    free(agents);
}

struct agents *agents_prepare(struct workspace *workspace, struct list *variables,
                              struct fault *fault)
{
    const struct policy *policy = workspace->survey.policy;
    struct agents *agents =
        calloc(1, sizeof(*agents) + policy->agent_count * sizeof(agents->at[0]));
    AUTO_LIST struct list passed = {0};
    bool is_ready = agents != NULL || fault_memory(fault);

    if (policy->agent_count > 0)
        environment_filter(policy, environ, &passed, NULL);
    while (is_ready && agents->count < policy->agent_count) {
        struct agent_state *state = &agents->at[agents->count];
        *state = (struct agent_state){
            .agent = &policy->agents[agents->count++],
            .workspace = workspace,
            .policy = policy,
            .project = policy->places.workspace != NULL ? policy->places.workspace
                                                        : workspace->survey.reach.home,
            .passed = &passed,
            .stand_ins = variables,
            .top = -1,
            .root = -1,
            .login = -1,
            .in_use = -1,
        };
        is_ready = prepare(state, variables, fault) ||
                   fault_set(fault, "%s: %s", state->agent->name, fault->text);
        state->passed = state->stand_ins = NULL;
    }
    if (is_ready && (!(passed.failed || variables->failed) || fault_memory(fault)))
        return agents;
    close_all(agents, false);
    return NULL;
}

void agents_finish(struct agents *agents)
{
    close_all(agents, true);
}
