#include "launcher/workspace/changes/history.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/workspace/changes/cursor.h"
#include "launcher/workspace/changes/quarantine.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

#define EMPTY_TREE_SHA1 "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
#define EMPTY_TREE_SHA256 "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"

enum {
    RUN_LOG_WAIT_MS = 10000,
    GUARDED_FILES_MAX = 20, /* past that, a guarded folder stands for its files */
};

static bool is_branch(const char *name)
{
    return slice_starts(slice_of(name), REFS_BRANCHES);
}

static bool is_head(const struct move *move)
{
    return strcmp(move->name, "HEAD") == 0;
}

static bool names_commit(const struct move *move)
{
    return move->to[0] != '\0' && !is_branch(move->to);
}

static bool is_sha256(const struct history *history)
{
    for (size_t i = 0; i < history->count; i++) {
        if (names_commit(&history->moves[i]))
            return strlen(history->moves[i].to) == REF_ID_MAX;
    }
    return strlen(history->real.head) == REF_ID_MAX;
}

const char *history_tree_of(const struct history *history, const char *id)
{
    return id[0] != '\0' ? id : is_sha256(history) ? EMPTY_TREE_SHA256 : EMPTY_TREE_SHA1;
}

static const struct move *find_move(const struct history *history, const char *name)
{
    for (size_t i = 0; i < history->count; i++) {
        if (strcmp(history->moves[i].name, name) == 0)
            return &history->moves[i];
    }
    return NULL;
}

static bool make_moves(struct history *history, struct fault *fault)
{
    history->moves = calloc(history->items.count / 3 + 1, sizeof(*history->moves));
    if (history->moves == NULL || history->items.failed)
        return fault_memory(fault);
    for (; history->count < history->items.count / 3; history->count++) {
        char *const *item = history->items.at + 3 * history->count;
        history->moves[history->count] = (struct move){item[0], item[1], item[2], .why = ""};
    }
    return true;
}

static bool is_link(int folder, const char *path)
{
    struct stat status;

    return fstatat(folder, path, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode);
}

/* False with the history's `problem` set. */
static bool read_real(struct history *history, const struct work_tree *tree)
{
    if (strcmp(history->repository, ".git") == 0 && tree->git_folder[0] != '\0') {
        buffer_add_text(&history->git_folder, tree->git_folder);
        buffer_add_text(&history->common_folder, tree->common_folder);
    } else {
        buffer_printf(&history->git_folder, "%s/%s", tree->path, history->repository);
        buffer_add(&history->common_folder, buffer_slice(&history->git_folder));
    }

    AUTO_CLOSE int folder = tree_open_host(buffer_text(&history->git_folder));
    AUTO_CLOSE int common = tree_open_host(buffer_text(&history->common_folder));
    if (work_tree_rule(tree, history->repository, S_IFDIR) >= RULE_PROTECTED)
        buffer_add_text(&history->problem, "it is hidden or protected, so postern never writes it");
    else if (!refs_read(folder, common, &history->real))
        buffer_printf(&history->problem, "the real one cannot be read: %s", strerror(errno));
    else if (!history->real.exists || faccessat(common, "commondir", F_OK, 0) == 0)
        buffer_add_text(&history->problem, "the workspace has no such repository, and postern "
                                           "makes none: run git init there, then apply again");
    else if (history->real.has_links || is_link(common, "objects") ||
             is_link(common, "objects/pack") || is_link(folder, "index") ||
             is_link(folder, "HEAD") || is_link(folder, "logs") || is_link(folder, "logs/HEAD"))
        buffer_add_text(&history->problem,
                        "the real one has symbolic links, through which git could write elsewhere");
    else if (!tree->has_git)
        buffer_add_text(&history->problem, "git is not installed");
    return history->problem.length == 0 && !history->problem.failed;
}

bool history_parse_raw(struct slice head, struct slice *rest, struct raw_line *line)
{
    struct slice skipped;

    return slice_cut(&head, ' ', &skipped) && slice_cut(&head, ' ', &line->new_mode) &&
           slice_cut(&head, ' ', &skipped) && slice_cut(&head, ' ', &line->new_id) &&
           slice_cut(rest, '\0', &line->path);
}

static void note_if_guarded(const struct history *history, const struct work_tree *tree,
                            const struct raw_line *line, struct move *move)
{
    const size_t above = (size_t)(path_name(history->repository) - history->repository);
    /* A submodule's work tree is not known here, so its files are judged by their names. */
    const bool is_own_folder = strcmp(history->repository + above, ".git") == 0;
    const mode_t mode = slice_is(line->new_mode, "120000") ? S_IFLNK : S_IFREG;
    char path[PATH_MAX];

    (void)snprintf(path, sizeof(path), "%.*s%s", is_own_folder ? (int)above : 0,
                   history->repository, line->path.at);

    const size_t guard_length = work_tree_guard_length(tree, path, mode);
    if (move->guarded.count >= GUARDED_FILES_MAX)
        path[guard_length] = '\0';
    if (guard_length > 0 && !list_has(&move->guarded, path))
        list_add(&move->guarded, slice_of(path));
}

/* git repeats a merge for each of its parents. Returns NULL for a commit that is not shown. */
static struct commit *add_commit(struct move *move, struct slice line, char last[REF_ID_MAX + 1])
{
    struct slice id, author;

    (void)slice_cut(&line, '\n', &id);
    (void)slice_cut(&line, '\n', &author);
    if (slice_is(id, last))
        return NULL;
    (void)slice_copy(id, last, REF_ID_MAX + 1);
    if (move->commit_count++ >= HISTORY_COMMITS_SHOWN)
        return NULL;

    struct commit *commit = &move->commits[move->shown_count++];
    (void)slice_copy(id, commit->id, sizeof(commit->id));
    commit->author = strndup(author.at, author.length);
    commit->subject = strndup(line.length > 0 ? line.at : "", line.length);
    move->guarded.failed |= commit->author == NULL || commit->subject == NULL;
    return commit;
}

/* Runs a command that prints --raw -z, perhaps under a heading for each commit. */
static bool read_log(const struct history *history, const struct work_tree *tree,
                     struct git_command command, struct move *move, struct fault *fault)
{
    AUTO_BUFFER struct buffer output = {0};
    struct commit *commit = NULL;
    char last[REF_ID_MAX + 1] = "";
    struct raw_line line;

    command.output = &output;
    /* A run's repository is read where it lies, and a FIFO there must not hold up its undoing. */
    command.wait_ms = move->fate == FATE_HAPPENED ? RUN_LOG_WAIT_MS : 0;
    if (clean_git_run(&history->checked, command, fault) != 0)
        return false;
    if (move->commits == NULL)
        move->commits = calloc(HISTORY_COMMITS_SHOWN, sizeof(*move->commits));
    for (struct slice rest = buffer_slice(&output), head;
         move->commits != NULL && slice_cut(&rest, '\0', &head);) {
        head = slice_skip(head, slice_starts(head, "\n"));
        if (!slice_starts(head, ":")) {
            commit = head.length > 0 ? add_commit(move, head, last) : commit;
        } else if (history_parse_raw(head, &rest, &line)) {
            note_if_guarded(history, tree, &line, move);
            if (commit != NULL && commit->path_count++ < HISTORY_PATHS_SHOWN)
                list_add(&commit->paths, line.path);
        }
    }
    return (move->commits != NULL && !move->guarded.failed) || fault_memory(fault);
}

/* What waits under refs/postern/ has had nobody's yes, so it does not count as known. */
static void add_known(const struct refs *refs, bool with_parked, struct buffer *revisions)
{
    for (size_t i = 0; i < refs->lines.count; i++) {
        const struct slice line = slice_of(refs->lines.at[i]);
        if (!slice_starts(line, "refs/stash-") && (with_parked || !slice_starts(line, REFS_PARKED)))
            buffer_printf(revisions, "^%s\n", strchr(line.at, ' ') + 1);
    }
    if (refs->head[0] != '\0')
        buffer_printf(revisions, "^%s\n", refs->head);
}

static bool list_commits(const struct history *history, const struct work_tree *tree,
                         const char *since, struct move *move, struct fault *fault)
{
    AUTO_BUFFER struct buffer revisions = {0};

    buffer_printf(&revisions, "%s\n", move->to);
    if (since[0] != '\0')
        buffer_printf(&revisions, "^%s\n", since);
    else
        add_known(&history->real, false, &revisions);

    const struct git_command command = {
        .words = GIT_WORDS("log", "-z", "-m", "--raw", "--root", "--no-abbrev", "--no-renames",
                           "--ignore-submodules=none", "--format=%H%n%an%n%s", "--stdin"),
        .input = buffer_slice(&revisions)};
    return (!revisions.failed || fault_memory(fault)) &&
           read_log(history, tree, command, move, fault);
}

static bool prepare_git(struct history *history, const struct history_source *source,
                        struct fault *fault)
{
    return scratch_make(source->scratch, source->set, fault) &&
           clean_git_make(&history->checked, &source->tree->git, source->scratch,
                          buffer_text(&history->common_folder), is_sha256(history), fault);
}

/* Makes `real` the refs as they were before a run: a new branch's commits are those they lack. */
static void rewind_real(struct history *history)
{
    struct refs before = {0};
    char name[REF_NAME_MAX + 1];

    for (size_t i = 0; i < history->real.lines.count; i++) {
        struct slice id = slice_of(history->real.lines.at[i]), start;
        (void)slice_cut(&id, ' ', &start);
        (void)slice_copy(start, name, sizeof(name));

        const struct move *move = find_move(history, name);
        if (move == NULL || move->from[0] != '\0')
            list_printf(&before.lines, "%s %s", name, move != NULL ? move->from : id.at);
    }
    refs_free(&history->real);
    history->real = before;
}

bool history_read_run(struct history *history, const struct history_source *source,
                      struct fault *fault)
{
    struct fault ignored;

    if (!make_moves(history, fault))
        return false;
    if (!read_real(history, source->tree)) {
        buffer_free(&history->problem);
        return true;
    }
    if (!prepare_git(history, source, fault))
        return false;
    rewind_real(history);
    /* The run may have destroyed the commits, and must be undone all the same. */
    for (struct move *move = history->moves; move < history->moves + history->count; move++) {
        if (names_commit(move) && (is_branch(move->name) || is_head(move)) &&
            !list_commits(history, source->tree, is_head(move) ? "" : move->from, move, &ignored))
            break;
    }
    return true;
}

static bool is_ancestor(const struct history *history, const char *older, const char *newer)
{
    struct fault ignored;

    return older[0] != '\0' && newer[0] != '\0' &&
           clean_git_run(&history->checked,
                         (struct git_command){
                             .words = GIT_WORDS("merge-base", "--is-ancestor", older, newer)},
                         &ignored) == 0;
}

/* Whether the file `name` in any worktree's git folder holds `prefix` and the branch. */
static bool any_worktree_names(const struct history *history, const char *name, const char *prefix,
                               const char *branch)
{
    AUTO_LIST struct list folders = {0};
    AUTO_BUFFER struct buffer expected = {0};
    char path[PATH_MAX];
    struct fault ignored;

    buffer_printf(&expected, "%s%s\n", prefix, branch);
    list_add(&folders, buffer_slice(&history->common_folder));
    if (path_join(path, buffer_text(&history->common_folder), "worktrees"))
        path_list_children(path, &folders);
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_BUFFER struct buffer text = {0};
        if (path_join(path, folders.at[i], name) && storage_read(path, PATH_MAX, &text, &ignored) &&
            strcmp(buffer_text(&text), buffer_text(&expected)) == 0)
            return true;
    }
    return false;
}

static bool is_checked_out_elsewhere(const struct history *history, const char *branch)
{
    return strcmp(history->real.branch, branch) != 0 &&
           any_worktree_names(history, "HEAD", "ref: ", branch);
}

/* What an earlier draft of the same name has parked is never replaced. */
static void park(const struct history *history, const char *draft, struct move *move)
{
    const char *name = is_head(move) ? move->name : move->name + strlen("refs/");

    buffer_printf(&move->parked, REFS_PARKED "%s/%s", draft, name);
    if (refs_clash(&history->real, buffer_text(&move->parked)) &&
        strcmp(refs_find(&history->real, buffer_text(&move->parked)), move->to) != 0) {
        buffer_truncate(&move->parked, 0);
        buffer_printf(&move->parked, REFS_PARKED "%s/%.*s/%s", draft,
                      SLICE_ARGS(refs_short(move->to)), name);
    }
}

/* Why a branch cannot go where the draft has it; or NULL. */
static const char *find_obstacle(const struct history *history, const struct move *move,
                                 const char *real)
{
    if (real[0] == '\0' && move->from[0] != '\0')
        return "you have deleted it";
    if (real[0] == '\0' && refs_clash(&history->real, move->name))
        return "its name clashes with another branch's";
    if (real[0] != '\0' && !is_ancestor(history, real, move->to))
        return strcmp(real, move->from) == 0 ? "its history was rewritten"
                                             : "it has moved here too";
    /* `git rebase --abort` would put it back, and the draft's commits would be lost. */
    if (any_worktree_names(history, "rebase-merge/head-name", "", move->name) ||
        any_worktree_names(history, "rebase-apply/head-name", "", move->name))
        return "you are rebasing it";
    return is_checked_out_elsewhere(history, move->name) ? "another worktree has it checked out"
                                                         : NULL;
}

static bool plan_ref(const struct history *history, const struct history_source *source,
                     struct move *move, struct fault *fault)
{
    const char *real = refs_find(&history->real, move->name);

    move->fate = FATE_ASIDE;
    if (strcmp(real, move->to) == 0 ||
        (is_branch(move->name) && strcmp(real, move->from) != 0 &&
         is_ancestor(history, move->to, real) && !is_ancestor(history, move->to, move->from))) {
        move->fate = FATE_ARRIVED;
        return true;
    }
    if (move->to[0] == '\0')
        return true;
    if (!is_branch(move->name)) {
        park(history, source->set->name, move);
        return true;
    }

    const char *obstacle = find_obstacle(history, move, real);
    if (obstacle == NULL) {
        move->fate = FATE_FORWARD;
    } else {
        move->why = obstacle;
        park(history, source->set->name, move);
    }
    return list_commits(history, source->tree, real, move, fault);
}

static bool plan_head(const struct history *history, const struct history_source *source,
                      const char *commit, struct move *move, struct fault *fault)
{
    const struct refs *real = &history->real;
    const char *now = real->branch[0] != '\0' ? real->branch : real->head;
    const struct move *branch = find_move(history, move->to);
    const bool branch_moves = branch != NULL && branch->fate == FATE_FORWARD;

    move->fate = strcmp(now, move->to) == 0 ? FATE_ARRIVED : FATE_ASIDE;
    if (move->fate == FATE_ARRIVED)
        return true;
    if (names_commit(move)) {
        park(history, source->set->name, move);
        if (!list_commits(history, source->tree, "", move, fault))
            return false;
    }
    if (strcmp(now, move->from) != 0 && (move->from[0] != '\0' || real->head[0] != '\0'))
        move->why = "you have switched too";
    else if (commit[0] == '\0')
        move->why = "it has no commit";
    else if (is_branch(move->to) && !branch_moves && strcmp(refs_find(real, move->to), commit) != 0)
        move->why = "that branch is elsewhere here";
    else if (is_branch(move->to) && is_checked_out_elsewhere(history, move->to))
        move->why = "another worktree has it checked out";
    else
        move->fate = FATE_FORWARD;
    if (move->fate != FATE_FORWARD)
        return true;
    for (size_t i = 0; branch_moves && i < branch->guarded.count; i++)
        list_add(&move->guarded, slice_of(branch->guarded.at[i]));

    /* The index will have these files, and the user's next checkout would write them. */
    const struct git_command command = {
        .words = GIT_WORDS("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none",
                           history_tree_of(history, real->head), commit)};
    return read_log(history, source->tree, command, move, fault);
}

static bool take_objects(struct history *history, const struct history_source *source,
                         struct fault *fault)
{
    AUTO_BUFFER struct buffer revisions = {0};

    for (size_t i = 0; i < history->count; i++) {
        if (names_commit(&history->moves[i]))
            buffer_printf(&revisions, "%s\n", history->moves[i].to);
    }
    if (revisions.length == 0)
        return !revisions.failed || fault_memory(fault);
    add_known(&history->real, true, &revisions);
    return (!revisions.failed || fault_memory(fault)) &&
           quarantine_take(history, source, buffer_slice(&revisions), is_sha256(history), fault);
}

static bool plan_moves(struct history *history, const struct history_source *source,
                       const char *commit, struct fault *fault)
{
    for (struct move *move = history->moves; move < history->moves + history->count; move++) {
        if (!(is_head(move) ? plan_head(history, source, commit, move, fault)
                            : plan_ref(history, source, move, fault)))
            return false;
        if (move->parked.failed)
            return fault_memory(fault);
    }
    return true;
}

bool history_read_draft(struct history *history, const struct history_source *source,
                        struct fault *fault)
{
    AUTO_REFS struct refs before = {0}, after = {0};
    struct fault cause;

    if (!refs_read_at(source->set->base, history->repository, &before) ||
        !refs_read_at(source->set->tree, history->repository, &after)) {
        buffer_printf(&history->problem, "its refs cannot be read: %s", strerror(errno));
        return true;
    }
    if (after.exists || after.lines.count > 0)
        refs_list_moves(&before, &after, &history->items);
    if (!make_moves(history, fault))
        return false;
    if (!read_real(history, source->tree)) {
        if (history->count == 0)
            buffer_free(&history->problem);
        return !history->problem.failed || fault_memory(fault);
    }
    if (history->count == 0)
        return true;
    if (!prepare_git(history, source, fault))
        return false;
    if (!take_objects(history, source, &cause) ||
        !plan_moves(history, source, after.head, &cause)) {
        buffer_printf(&history->problem, "its commits could not be checked: %s", cause.text);
        history->is_refused = true;
    }
    return true;
}

const char *history_next_head(const struct history *history)
{
    const struct move *head = find_move(history, "HEAD");
    const char *at = head != NULL && head->is_chosen && head->fate == FATE_FORWARD ? head->to
                     : history->real.branch[0] != '\0' ? history->real.branch
                                                       : history->real.head;
    const struct move *branch = find_move(history, at);

    if (!is_branch(at))
        return at;
    return branch != NULL && branch->is_chosen && branch->fate == FATE_FORWARD
               ? branch->to
               : refs_find(&history->real, at);
}

void history_describe(const struct history *history, const struct move *move, struct buffer *text)
{
    if (strcmp(history->repository, ".git") != 0)
        buffer_printf(text, "in %s, ", history->repository);
    if (is_branch(move->name))
        buffer_printf(text, "branch %.*s: ", SLICE_ARGS(refs_short(move->name)));
    else
        buffer_printf(text, "%s: ", move->name);
    if (move->to[0] == '\0')
        buffer_printf(text, "deleted, at %.*s", SLICE_ARGS(refs_short(move->from)));
    else if (is_head(move))
        buffer_printf(text, "switched to %.*s", SLICE_ARGS(refs_short(move->to)));
    else if (move->from[0] == '\0')
        buffer_printf(text, "new, at %.*s", SLICE_ARGS(refs_short(move->to)));
    else
        buffer_printf(text, "from %.*s to %.*s", SLICE_ARGS(refs_short(move->from)),
                      SLICE_ARGS(refs_short(move->to)));
    if (move->commit_count > 0)
        buffer_printf(text, ", %zu new commit%s", move->commit_count,
                      move->commit_count == 1 ? "" : "s");
    if (move->fate == FATE_ARRIVED)
        buffer_add_text(text, "; the workspace has that already");
    if (move->fate == FATE_ASIDE && (move->why[0] != '\0' || move->to[0] == '\0'))
        buffer_printf(text, "; yours stays as it is%s%s", move->why[0] != '\0' ? ", since " : "",
                      move->why);
    if (move->parked.length > 0)
        buffer_printf(text, "; it arrives as %s", buffer_text(&move->parked));
}

void history_free(struct history *history)
{
    for (struct move *move = history->moves; move < history->moves + history->count; move++) {
        for (size_t i = 0; i < move->shown_count; i++) {
            free(move->commits[i].author);
            free(move->commits[i].subject);
            list_free(&move->commits[i].paths);
        }
        free(move->commits);
        buffer_free(&move->parked);
        list_free(&move->guarded);
    }
    free(history->moves);
    free(history->repository);
    list_free(&history->items);
    buffer_free(&history->problem);
    buffer_free(&history->git_folder);
    buffer_free(&history->common_folder);
    buffer_free(&history->pack);
    refs_free(&history->real);
    clean_git_free(&history->checked);
}
