/*
 * Copies the user's instructions, skills and commands into the agent's folder. The record has a
 * stamp of each original and of its copy, so a launch reads only the files that have changed, and
 * an edit made inside lasts until its original changes.
 */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "launcher/workspace/agents/state.h"
#include "policy/agents/credentials.h"
#include "policy/agents/document.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

enum {
    SETUP_NAMES_MAX = 50000,
    SETUP_BYTES_MAX = 1 << 30,
    STAMP_SIZE = 96,
};

struct walk {
    struct agent_state *state;
    json_t *files;    /* the new record's: inner path to [original's stamp, copy's stamp] */
    const char *item; /* the last name of the set-up line's match, such as "skills" */
    size_t name_count;
    uint64_t byte_count;
    struct fault *fault;
};

/* One name of the set-up. */
struct node {
    const char *real;  /* where it is, with no link in it but for its last name */
    const char *inner; /* where its copy goes */
    const char *top;   /* the real folder that the user's line or the user's link named */
    size_t depth;
};

static void make_stamp(const struct stat *status, char out[STAMP_SIZE])
{
    (void)snprintf(out, STAMP_SIZE, "%ju.%jd.%jd.%ld", (uintmax_t)status->st_ino,
                   (intmax_t)status->st_size, (intmax_t)status->st_ctim.tv_sec,
                   status->st_ctim.tv_nsec);
}

/* Empty if nothing is there. */
static void stamp_copy(const struct agent_state *state, const char *inner, char out[STAMP_SIZE])
{
    struct stat status;

    out[0] = '\0';
    if (tree_stat(state->root, inner, &status))
        make_stamp(&status, out);
}

static bool has_stamp(json_t *stamps, size_t index, const char *stamp)
{
    const char *recorded = json_string_value(json_array_get(stamps, index));

    return recorded != NULL && strcmp(recorded, stamp) == 0;
}

static bool add_to_total(struct walk *walk, size_t names, uint64_t bytes, const char *real)
{
    walk->name_count += names;
    walk->byte_count += bytes;
    return (walk->name_count <= SETUP_NAMES_MAX && walk->byte_count <= SETUP_BYTES_MAX) ||
           fault_set(walk->fault,
                     "a set-up may have %d names and 1 GiB, and %s is past that: leave a folder "
                     "out with a hide line",
                     SETUP_NAMES_MAX, real);
}

/* Always true: the walk goes on. */
static bool leave_out(struct agent_state *state, const char *real, const char *why)
{
    AUTO_BUFFER struct buffer shown = {0};

    path_show(&shown, real, state->policy->places.home);
    state_tell(state, "left out %s, which %s", buffer_text(&shown), why);
    return true;
}

/* Leaves `out` empty if the content can be copied as it is. */
static bool remove_credentials(struct agent_state *state, const char *real, struct slice content,
                               struct buffer *out)
{
    struct fault ignored;

    if (slice_has(content, '\0') || strstr(real, "/node_modules/") != NULL)
        return true;

    AUTO_JSON json_t *document =
        document_is_named(real) ? document_read(real, content, &ignored) : NULL;
    AUTO_JSON json_t *original = json_deep_copy(document);
    if (document != NULL && !settings_adapt(state, real, document, true))
        return false;
    if (document != NULL && !json_equal(document, original)) {
        document_write(real, document, out);
    } else if (credentials_remove_from_text(content, out)) {
        AUTO_BUFFER struct buffer shown = {0};
        path_show(&shown, real, state->policy->places.home);
        state_tell(state, "left out a credential in %s", buffer_text(&shown));
    }
    return !out->failed;
}

/* `is_edited`: what is there was made or changed inside. */
static bool write_copy(struct agent_state *state, const char *inner, struct slice content,
                       mode_t mode, bool is_edited)
{
    AUTO_BUFFER struct buffer present = {0};

    if (is_edited &&
        (!state_read(state->root, inner, &present) || present.length != content.length ||
         memcmp(buffer_text(&present), content.at, content.length) != 0))
        state_move_aside(state, inner, "was changed both inside and outside");
    return tree_write(state->root, inner, content, (mode & S_IXUSR) != 0 ? 0700 : 0600);
}

static bool copy_file(struct walk *walk, const char *real, const char *inner)
{
    struct agent_state *state = walk->state;
    AUTO_WIPE struct buffer content = {0};
    AUTO_BUFFER struct buffer cleaned = {0};
    json_t *old = json_object_get(state_old_part(state, "files"), inner);
    char original[STAMP_SIZE], copy[STAMP_SIZE];
    struct stat status;

    if (lstat(real, &status) != 0)
        return true;
    if (status.st_size > STATE_DOCUMENT_MAX)
        return leave_out(state, real, "has more than 64 MiB");
    if (!add_to_total(walk, 0, (uint64_t)status.st_size, real))
        return false;
    make_stamp(&status, original);
    stamp_copy(state, inner, copy);
    if (has_stamp(old, 0, original) && copy[0] != '\0')
        return json_object_set(walk->files, inner, old) == 0 || fault_memory(walk->fault);
    if (!state_read(AT_FDCWD, real, &content))
        return leave_out(state, real, "cannot be read");
    if (strstr(real, "/node_modules/") == NULL &&
        credentials_has_private_key(buffer_slice(&content)))
        return leave_out(state, real, "holds a private key");
    if (!remove_credentials(state, real, buffer_slice(&content), &cleaned))
        return fault_memory(walk->fault);
    if (!write_copy(state, inner, buffer_slice(cleaned.length > 0 ? &cleaned : &content),
                    status.st_mode, copy[0] != '\0' && !has_stamp(old, 1, copy)))
        return fault_errno(walk->fault, "cannot write %s/%s", state->root_path, inner);
    stamp_copy(state, inner, copy);
    return json_object_set_new(walk->files, inner, json_pack("[ss]", original, copy)) == 0 ||
           fault_memory(walk->fault);
}

static bool is_markdown(const char *path)
{
    return slice_ends(slice_of(path), ".md");
}

/*
 * An agent's real folder is hidden for the sake of its login and history. Links between the
 * instructions or the skills of two agents are common, and lead to neither.
 */
static bool is_hidden(const struct walk *walk, const char *real, bool is_linked)
{
    const struct entry *entry = view_find(walk->state->workspace->view, real);

    if (entry->access != ACCESS_HIDE)
        return false;
    if (entry->reason != REASON_CREDENTIAL)
        return true;

    struct slice rest = slice_of(path_after(real, entry->path));
    struct slice first;
    (void)slice_cut(&rest, '/', &first);
    return is_linked && !is_markdown(real) && !slice_is(first, walk->item) &&
           strcmp(path_name(real), walk->item) != 0;
}

/* Why a link is not followed, or NULL. One deep in a skill may be its author's, not the user's. */
static const char *judge_link(const struct walk *walk, const struct node *node,
                              const struct route *route)
{
    const struct workspace *workspace = walk->state->workspace;
    const char *in_item = strstr(node->inner, walk->item);

    if (reach_doubtful_link(&workspace->survey.reach, route) != NULL)
        return "leads through a link that a sandbox could have made";
    if (path_within(node->real, route->real) && strcmp(node->real, route->real) != 0)
        return "is a link to a folder above it";
    if (node->depth > 1 && !path_within(route->real, node->top) && !is_markdown(route->real) &&
        !view_allows(workspace->view, route->real, false) &&
        !(in_item != NULL && slice_ends(slice_of(route->real), in_item)))
        return "is a link to a file that no read line shows";
    return NULL;
}

static bool visit(struct walk *walk, struct node node, const struct route *route, bool is_linked);

static bool visit_folder(struct walk *walk, struct node node)
{
    AUTO_LIST struct list children = {0};
    char inner[PATH_MAX];

    path_list_children(node.real, &children);
    for (size_t i = 0; i < children.count; i++) {
        AUTO_ROUTE struct route route = {0};
        const char *name = path_name(children.at[i]);
        const struct node child = {children.at[i], inner, node.top, node.depth + 1};
        if (strcmp(name, ".git") == 0 || !path_resolve(node.real, name, &route))
            continue;
        if (node.depth == STATE_DEPTH_MAX || !path_join(inner, node.inner, name))
            return leave_out(walk->state, node.real, "lies too deep");
        if (!visit(walk, child, &route,
                   route.links.count > 0 && !path_within(route.real, node.top)))
            return false;
    }
    return !children.failed || fault_memory(walk->fault);
}

/* Why a name of the set-up does not come in, or NULL. */
static const char *judge(const struct walk *walk, const struct node *node,
                         const struct route *route, bool is_linked)
{
    AUTO_JSON json_t *name = json_string(node->inner);

    if (name == NULL)
        return "has a name that is not UTF-8";
    if (known_is_credential_name(path_name(node->real)) ||
        known_is_credential_name(path_name(route->real)))
        return "is a credential";
    if (is_hidden(walk, route->real, is_linked))
        return "is hidden";
    return route->links.count > 0 ? judge_link(walk, node, route) : NULL;
}

static bool visit(struct walk *walk, struct node node, const struct route *route, bool is_linked)
{
    if (!add_to_total(walk, 1, 0, node.real))
        return false;
    if (route->type != S_IFREG && route->type != S_IFDIR)
        return true;

    const char *why = judge(walk, &node, route, is_linked);
    if (why != NULL)
        return leave_out(walk->state, node.real, why);
    if (route->type == S_IFREG)
        return copy_file(walk, route->real, node.inner);
    if (node.depth == 0 || is_linked)
        node.top = route->real;
    node.real = route->real;
    return visit_folder(walk, node);
}

/* `path` matches a set-up line, and `inner` is its place in the agent's folder. */
static bool take_match(struct walk *walk, json_t *documents, const char *path, const char *inner,
                       struct slice member)
{
    AUTO_ROUTE struct route route = {0};
    const struct node node = {path, inner, path, 0};
    struct stat status;

    walk->item = path_name(path);
    if (!path_resolve("/", path, &route) || lstat(path, &status) != 0)
        return true;
    if (route.type != S_IFREG || !document_is_named(inner))
        return visit(walk, node, &route, S_ISLNK(status.st_mode));

    const char *why = judge(walk, &node, &route, S_ISLNK(status.st_mode));
    return why != NULL
               ? leave_out(walk->state, path, why)
               : settings_take(walk->state, documents, inner, route.real, member, walk->fault);
}

/* Only the last name of a line may have wildcards, so nothing in the folder's own path is one. */
static bool take_line(struct walk *walk, json_t *documents, const char *line)
{
    AUTO_LIST struct list siblings = {0};
    struct agent_name name;
    char real[PATH_MAX], inner[PATH_MAX], pattern[NAME_MAX + 1];

    if (!agent_split_name(slice_of(line), &name) ||
        !state_real_path(walk->state, name.file, real) ||
        !state_inner_path(walk->state, name.file, inner))
        return fault_errno(walk->fault, "cannot look for %s", line);
    if (!path_has_wildcards(path_name(real)))
        return take_match(walk, documents, real, inner, name.member);

    const size_t start = (size_t)(path_name(inner) - inner);
    (void)slice_copy(slice_of(path_name(real)), pattern, sizeof(pattern));
    (void)path_up(real);
    path_list_children(real, &siblings);
    for (size_t i = 0; i < siblings.count; i++) {
        const char *sibling = path_name(siblings.at[i]);
        if (fnmatch(pattern, sibling, FNM_PERIOD) == 0 &&
            slice_copy(slice_of(sibling), inner + start, sizeof(inner) - start) &&
            !take_match(walk, documents, siblings.at[i], inner, name.member))
            return false;
    }
    return !siblings.failed || fault_memory(walk->fault);
}

/* Also removes the folders above it that this leaves empty. */
static void remove_copy(const struct agent_state *state, const char *inner)
{
    char path[PATH_MAX];

    (void)slice_copy(slice_of(inner), path, sizeof(path));
    for (int flags = 0;; flags = AT_REMOVEDIR) {
        AUTO_CLOSE int parent = state_open_parent(state->root, path);
        char *slash = strrchr(path, '/');
        if (parent < 0 || unlinkat(parent, path_name(path), flags) != 0 || slash == NULL)
            return;
        *slash = '\0';
    }
}

static void remove_stale_copies(struct agent_state *state, json_t *files)
{
    const char *inner = NULL;
    json_t *stamps = NULL;
    char copy[STAMP_SIZE];

    json_object_foreach(state_old_part(state, "files"), inner, stamps)
    {
        if (json_object_get(files, inner) != NULL)
            continue;
        stamp_copy(state, inner, copy);
        if (has_stamp(stamps, 1, copy))
            remove_copy(state, inner);
        else if (copy[0] != '\0')
            state_move_aside(state, inner, "was changed inside and is gone outside");
    }
}

bool setup_copy(struct agent_state *state, json_t *documents, struct fault *fault)
{
    const struct items *lines = &state->agent->setup;
    struct walk walk = {.state = state, .files = state_part(state, "files"), .fault = fault};

    for (size_t i = 0; i < lines->count; i++)
        if (!take_line(&walk, documents, lines->at[i].text))
            return false;
    remove_stale_copies(state, walk.files);
    return true;
}

bool setup_rewrite(struct agent_state *state, const char *inner, struct slice content)
{
    json_t *stamps = json_object_get(state_part(state, "files"), inner);
    char copy[STAMP_SIZE];

    stamp_copy(state, inner, copy);
    const bool is_unedited = has_stamp(stamps, 1, copy);
    if (!tree_write(state->root, inner, content, 0600))
        return false;
    stamp_copy(state, inner, copy);
    return !is_unedited || json_array_set_new(stamps, 1, json_string(copy)) == 0;
}
