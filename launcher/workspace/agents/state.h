/*
 * One agent's folders, and the steps that fill them. Under postern's state folder:
 *
 *   states/@NAME/ID/       the agent's folder for one workspace; a sandbox can write it
 *   states/@NAME/login/    the login files of all workspaces; a sandbox can write it
 *   states/@NAME/ID.json   the record of what postern put in the first
 *
 * So below `root` and `login` no link is ever followed.
 */
#pragma once

#include "launcher/workspace/workspace.h"
#include "policy/agents/agent.h"

enum {
    STATE_DOCUMENT_MAX = 64 << 20,
    STATE_DEPTH_MAX = 32,
};

#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

struct agent_state {
    const struct agent *agent;
    struct workspace *workspace;
    const struct policy *policy;
    const char *project;                   /* the workspace's path, or home if there is none */
    const struct list *passed, *stand_ins; /* the variables that go in; only during the launch */

    char root_path[PATH_MAX], login_path[PATH_MAX];
    char subfolder[NAME_MAX + 1]; /* the agent's first folder within the root; often "" */
    int top, root, login;         /* `top` holds the other two */
    int in_use;                   /* has a shared lock for as long as the run lasts */
    json_t *old_record;           /* NULL at the first launch in this workspace */
    json_t *record;
    size_t notice_count;
};

/* The path from the root of a preset's name for a file. False with errno set. */
bool state_inner_path(const struct agent_state *state, struct slice file, char out[PATH_MAX]);

/* The path of the user's own such file; of the agent's first folder for an empty name. */
bool state_real_path(const struct agent_state *state, struct slice file, char out[PATH_MAX]);

/* Reads a regular file. False with errno set. */
bool state_read(int folder, const char *path, struct buffer *out);

/* NULL if it is missing, or is not an object in JSON or TOML. */
json_t *state_read_document(int folder, const char *path);
bool state_write_document(int folder, const char *path, json_t *document);

/* A descriptor of the folder that holds `path`, or -1. */
int state_open_parent(int folder, const char *path);

/* The object of that name in the new record, made if need be; and in the old one, or NULL. */
json_t *state_part(const struct agent_state *state, const char *name);
json_t *state_old_part(const struct agent_state *state, const char *name);

/* Adds a line for the user, unless the last launch here had the same one. */
void state_tell(struct agent_state *state, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Renames what is at `path` in the root, and says so. */
void state_move_aside(struct agent_state *state, const char *path, const char *why);

/* migrate.c: takes this workspace's share of the one folder that `state = NAME` gives. */
bool migrate_state(struct agent_state *state, struct fault *fault);

/* setup.c: copies the user's files. Adds to `documents` the settings files, by their inner path. */
bool setup_copy(struct agent_state *state, json_t *documents, struct fault *fault);

/* Replaces a file, which then counts as edited inside only if it did before. */
bool setup_rewrite(struct agent_state *state, const char *inner, struct slice content);

/* notice.c: tells the model where it is. */
bool notice_add(struct agent_state *state, struct fault *fault);

/* settings.c: reads one of the user's settings files, or one member of it, into `documents`. */
bool settings_take(struct agent_state *state, json_t *documents, const char *inner,
                   const char *real, struct slice member, struct fault *fault);

/* Merges `documents` and the preset's own settings into the agent's files. */
bool settings_apply(struct agent_state *state, json_t *documents, struct fault *fault);

/* Takes the credentials out, and points paths in the real folder at the copy. */
bool settings_adapt(struct agent_state *state, const char *real, json_t *document, bool is_cached);

/* login.c: brings this folder's login and the shared one into step. */
bool login_exchange(struct agent_state *state, bool run_has_ended, struct fault *fault);
