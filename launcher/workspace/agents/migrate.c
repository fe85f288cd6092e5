/*
 * The presets once gave an agent one folder for all workspaces, states/NAME. At its first launch a
 * workspace gets a copy of that, without the history of the others. The old folder stays as it is:
 * other workspaces still need it, and so may a `state` line of the user's.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "launcher/workspace/agents/state.h"
#include "policy/agents/document.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

/* In the agent's top folder. Once it is there, the old login is stale. */
#define LOGIN_TAKEN "migrated"

enum {
    HEAD_MAX = 4 << 20, /* of a transcript, in which its folder is looked for */
    CHUNK_SIZE = 1 << 16,
};

struct migration {
    struct agent_state *state;
    int old;
    bool takes_login;
    struct fault *fault;
};

/* The names in a folder below `old`, as paths from there. */
static bool list_names(int old, const char *path, struct list *paths)
{
    AUTO_CLOSE int fd = tree_open_file(old, path[0] != '\0' ? path : ".");
    DIR *folder = fd >= 0 ? fdopendir(fd) : NULL;

    if (folder == NULL)
        return false;
    (void)storage_take(&fd);
    for (const struct dirent *item = readdir(folder); item != NULL; item = readdir(folder))
        if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
            list_printf(paths, "%s%s%s", path, path[0] != '\0' ? "/" : "", item->d_name);
    (void)closedir(folder);
    return !paths->failed;
}

/* The item whose file matches `path`, or NULL. */
static const char *find_item(const struct agent_state *state, const struct items *items,
                             const char *path, struct agent_name *name)
{
    char pattern[PATH_MAX];

    for (size_t i = 0; i < items->count; i++)
        if (agent_split_name(slice_of(items->at[i].text), name) &&
            state_inner_path(state, name->file, pattern) &&
            fnmatch(pattern, path, FNM_PATHNAME) == 0)
            return items->at[i].text;
    return NULL;
}

static bool is_ours(const struct agent_state *state, const char *folder)
{
    return state->policy->places.workspace != NULL ? path_within(folder, state->project)
                                                   : strcmp(folder, state->project) == 0;
}

/* The folder that a transcript was made in: its first "cwd", or all of a file that is one path. */
static json_t *read_owner(int old, const char *path)
{
    static const char mark[] = "\"cwd\":";
    AUTO_CLOSE int fd = tree_open_file(old, path);
    AUTO_BUFFER struct buffer head = {0};

    if (fd < 0 || (!storage_read_fd(fd, HEAD_MAX, &head) && errno != EFBIG))
        return NULL;

    const char *text = buffer_text(&head);
    const char *at = strstr(text, mark);
    if (at != NULL)
        return json_loads(at + strlen(mark), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL);
    return path_is_absolute(text) ? json_stringn(text, strcspn(text, "\n")) : NULL;
}

/* Whether a name is the workspace's path with a dash for each mark, as in -home-ada-project. */
static bool is_named_after(const char *name, const char *project)
{
    for (; *project != '\0'; name++, project++)
        if (*name != *project && (*name != '-' || strchr("/._ ", *project) == NULL))
            return false;
    return *name == '\0';
}

static bool belongs_here(const struct migration *migration, const char *path)
{
    AUTO_LIST struct list files = {0};

    if (!list_names(migration->old, path, &files))
        list_add(&files, slice_of(path));
    for (size_t i = 0; i < files.count; i++) {
        AUTO_JSON json_t *owner = read_owner(migration->old, files.at[i]);
        if (json_is_string(owner))
            return is_ours(migration->state, json_string_value(owner));
    }
    return is_named_after(path_name(path), migration->state->project);
}

/* For a list of prompts from all workspaces: copies the lines that name this one. */
static bool copy_own_lines(const struct migration *migration, const char *path)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer quoted = {0};
    AUTO_BUFFER struct buffer kept = {0};
    struct slice line;

    if (!state_read(migration->old, path, &text))
        return true;
    buffer_printf(&quoted, ":\"%s\"", migration->state->project);
    for (struct slice rest = buffer_slice(&text); rest.length > 0 && !quoted.failed;) {
        (void)slice_cut(&rest, '\n', &line);
        if (memmem(line.at, line.length, quoted.at, quoted.length) != NULL)
            buffer_printf(&kept, "%.*s\n", SLICE_ARGS(line));
    }
    return !quoted.failed && !kept.failed &&
           (kept.length == 0 ||
            tree_write(migration->state->root, path, buffer_slice(&kept), 0600));
}

/* For a settings file in which `member` has an entry for each workspace. */
static bool copy_own_members(const struct migration *migration, const char *path,
                             struct slice member)
{
    AUTO_JSON json_t *document = state_read_document(migration->old, path);
    json_t *entries = document_get(document, member, migration->state->project);
    const char *folder = NULL;
    json_t *value = NULL;
    void *next = NULL;

    json_object_foreach_safe(entries, next, folder, value)
    {
        if (!is_ours(migration->state, folder))
            (void)json_object_del(entries, folder);
    }
    return document == NULL || state_write_document(migration->state->root, path, document);
}

/* The time is kept, since agents list their sessions by it. */
static bool copy_file(const struct migration *migration, const char *path,
                      const struct stat *status)
{
    const int root = migration->state->root;
    AUTO_CLOSE int from = tree_open_file(migration->old, path);
    char chunk[CHUNK_SIZE] UNZEROED;

    if (from < 0)
        return errno == EACCES || errno == ENOENT;
    if (!tree_write(root, path, slice_of(""), (status->st_mode & S_IRWXU) | S_IRUSR | S_IWUSR))
        return false;

    AUTO_CLOSE int parent = state_open_parent(root, path);
    AUTO_CLOSE int to =
        openat(parent, path_name(path), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    ssize_t got = 1;
    for (off_t left = status->st_size; to >= 0 && left > 0 && got > 0; left -= got) {
        got = read(from, chunk, sizeof(chunk));
        if (got < 0 || !storage_write_fd(to, (struct slice){chunk, (size_t)got}))
            return false;
    }
    return to >= 0 && futimens(to, (struct timespec[]){status->st_atim, status->st_mtim}) == 0;
}

/* The link is made again as it is. Only a sandbox will follow it, within its own view. */
static bool copy_link(const struct migration *migration, const char *path)
{
    char name[PATH_MAX], target[PATH_MAX] = "";

    (void)slice_copy((struct slice){path, (size_t)(path_name(path) - path)}, name, sizeof(name));

    AUTO_CLOSE int folder = tree_open(migration->old, name);
    return folder >= 0 && readlinkat(folder, path_name(path), target, sizeof(target) - 1) > 0 &&
           tree_link(migration->state->root, path, target);
}

static bool copy_folder(const struct migration *migration, const char *path, size_t depth);

static bool copy_name(const struct migration *migration, const char *path, size_t depth)
{
    const struct agent_state *state = migration->state;
    struct agent_name name;
    struct stat status;
    bool is_done = true;

    if (!tree_stat(migration->old, path, &status) ||
        (!migration->takes_login && find_item(state, &state->agent->login, path, &name) != NULL &&
         name.member.length == 0))
        return true;

    const bool is_history = find_item(state, &state->agent->history, path, &name) != NULL;
    if (is_history && name.member.length > 0)
        is_done = copy_own_members(migration, path, name.member);
    else if (is_history && !slice_has(name.file, '*') && slice_ends(name.file, ".jsonl"))
        is_done = copy_own_lines(migration, path);
    else if (is_history && !(slice_has(name.file, '/') && belongs_here(migration, path)))
        return true;
    else if (S_ISDIR(status.st_mode))
        return copy_folder(migration, path, depth + 1);
    else if (S_ISLNK(status.st_mode))
        is_done = copy_link(migration, path);
    else if (S_ISREG(status.st_mode))
        is_done = copy_file(migration, path, &status);
    return is_done ||
           fault_errno(migration->fault, "cannot copy %s into %s", path, state->root_path);
}

static bool copy_folder(const struct migration *migration, const char *path, size_t depth)
{
    AUTO_LIST struct list paths = {0};

    if (depth > STATE_DEPTH_MAX || !list_names(migration->old, path, &paths))
        state_tell(migration->state, "cannot read %s in the earlier state folder, where it stays",
                   path[0] != '\0' ? path : "anything");
    for (size_t i = 0; i < paths.count; i++)
        if (!copy_name(migration, paths.at[i], depth))
            return false;
    return true;
}

bool migrate_state(struct agent_state *state, struct fault *fault)
{
    AUTO_CLOSE int states = tree_open(state->top, "..");
    AUTO_CLOSE int old = tree_open_file(states, state->agent->name);
    const struct migration migration = {state, old,
                                        faccessat(state->top, LOGIN_TAKEN, F_OK, 0) != 0, fault};

    if (old < 0)
        return errno == ENOENT || fault_errno(fault, "cannot open the earlier state folder");
    /* The login is shared before the mark is made, so that no crash can lose it. */
    return copy_folder(&migration, "", 0) && login_exchange(state, false, fault) &&
           (tree_write(state->top, LOGIN_TAKEN, slice_of(""), 0600) ||
            fault_errno(fault, "cannot write beside %s", state->root_path));
}
