#include "launcher/workspace/changes/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/workspace/changes/copy.h"
#include "launcher/workspace/changes/cursor.h"
#include "launcher/workspace/changes/git_part.h"
#include "launcher/workspace/git/index.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"
#include "policy/files/known.h"

#define BUILDING "building" /* the inventory, until the draft is whole */
#define UPDATES "updates"

struct making {
    const struct changeset *set;
    struct work_tree *tree;
    const char *inventory;
    struct list ignored;     /* files and folders, sorted by path_compare */
    size_t next_ignored;     /* the first that a later path could lie in */
    const struct list *only; /* for a partial draft */
    bool hides_any;
    bool grafts_git;            /* the repository is not simply the folder .git */
    bool copies_worktree_files; /* while those are copied, and not the shared ones */
};

static int compare_paths(const void *left, const void *right)
{
    return path_compare(*(const char *const *)left, *(const char *const *)right);
}

static void add_names(struct slice names, struct list *list)
{
    for (struct slice name; slice_cut(&names, '\0', &name);)
        list_add(list, (struct slice){name.at, name.length - slice_ends(name, "/")});
}

/* `diff` only names an ignored file, so what it held before need not be kept. */
static bool list_ignored(struct making *making, struct fault *fault)
{
    AUTO_BUFFER struct buffer output = {0};
    struct list *ignored = &making->ignored;

    if (making->tree->git_folder[0] != '\0' && making->tree->has_git &&
        !work_tree_ask_git(making->tree,
                           GIT_WORDS("ls-files", "-z", "--others", "--ignored", "--directory",
                                     "--exclude-standard"),
                           &output, fault))
        return false;
    add_names(buffer_slice(&output), ignored);
    if (ignored->count > 1)
        qsort(ignored->at, ignored->count, sizeof(*ignored->at), compare_paths);
    return !ignored->failed || fault_memory(fault);
}

static bool is_ignored(struct making *making, const char *path)
{
    /* With no repository to ask, the usual folders of dependencies count, as they do for `diff`. */
    if (making->tree->git_folder[0] == '\0' && known_has(known_unscanned, path_name(path)))
        list_add(&making->ignored, slice_of(path));
    for (; making->next_ignored < making->ignored.count; making->next_ignored++) {
        const char *ignored = making->ignored.at[making->next_ignored];
        if (path_within(path, ignored))
            return true;
        if (path_compare(ignored, path) > 0)
            break;
    }
    return false;
}

static bool is_wanted(const struct making *making, const char *path, bool is_folder)
{
    for (size_t i = 0; making->only != NULL && is_folder && i < making->only->count; i++) {
        if (path_beneath(making->only->at[i], path))
            return true;
    }
    return making->only == NULL || path_within_any(path, making->only);
}

static bool is_own_to_worktree(const char *path)
{
    return strcmp(path, ".git/HEAD") == 0 || strcmp(path, ".git/index") == 0 ||
           slice_starts(slice_of(path), ".git/sharedindex.") ||
           strcmp(path, ".git/info/sparse-checkout") == 0;
}

static enum copy_choice choose_in_git(const struct node *node, enum git_part part)
{
    /* The git that holds a lock will never come to remove the copy. */
    if (!S_ISDIR(node->mode) && slice_ends(slice_of(node->path), ".lock"))
        return COPY_NOT_LISTED;
    return part == PART_REF || part == PART_INDEX || part == PART_CONTROL ? COPY_WITH_BASE
                                                                          : COPY_ONCE;
}

/* In a direct run the real folder is mounted over the copy, as with an agent's worktrees. */
static bool is_in_opened_folder(const struct making *making, const char *path)
{
    char real[PATH_MAX];

    if (strcmp(making->set->name, CHANGESET_PARTIAL) != 0 ||
        !path_join(real, making->tree->path, path))
        return false;

    const struct entry *entry = view_find(making->tree->view, real);
    return access_is_grant(entry->access) && path_beneath(real, entry->path) &&
           path_beneath(entry->path, making->tree->path) &&
           path_within_any(path_after(entry->path, making->tree->path), making->only);
}

static enum copy_choice choose(void *context, const struct node *node)
{
    struct making *making = context;
    size_t repository;

    if (!is_wanted(making, node->path, S_ISDIR(node->mode)) ||
        is_in_opened_folder(making, node->path) ||
        (making->grafts_git && strcmp(node->path, ".git") == 0))
        return COPY_NOT_LISTED;
    if (work_tree_hides(making->tree, node->path)) {
        making->hides_any = true;
        return COPY_LEFT_OUT;
    }

    const enum git_part part = git_part_of(node->path, making->tree->folder, -1, &repository);
    if (part != PART_NONE)
        return choose_in_git(node, part);
    return is_ignored(making, node->path) ? COPY_ONCE : COPY_WITH_BASE;
}

static enum copy_choice choose_grafted(void *context, const struct node *node)
{
    const struct making *making = context;
    const bool is_own = is_own_to_worktree(node->path);
    const struct work_tree *tree = making->tree;
    char real[PATH_MAX];
    size_t repository;

    /* A bare repository may hold its work trees, this one among them. */
    if (!path_join(real, making->copies_worktree_files ? tree->git_folder : tree->common_folder,
                   path_after(node->path, ".git")) ||
        strcmp(real, tree->path) == 0 || view_find(tree->view, real)->access == ACCESS_HIDE)
        return COPY_NOT_LISTED;
    if (making->copies_worktree_files ? !is_own && strcmp(node->path, ".git/info") != 0
                                      : is_own || path_within(node->path, ".git/worktrees") ||
                                            slice_ends(slice_of(node->path), "_HEAD") ||
                                            slice_starts(slice_of(node->path), ".git/rebase-") ||
                                            strcmp(node->path, ".git/config.worktree") == 0)
        return COPY_NOT_LISTED;
    return choose_in_git(node, git_part_of(node->path, -1, -1, &repository));
}

static enum copy_choice choose_from_git(void *context, const struct node *node)
{
    (void)context;
    (void)node;
    return COPY_FROM_GIT;
}

/* Copies a folder into the draft, and adds what it holds to the inventory. */
static bool add_tree(struct making *making, int from, const char *prefix,
                     enum copy_choice (*choice)(void *context, const struct node *node),
                     struct fault *fault)
{
    const struct changeset *set = making->set;
    const bool is_first = !changeset_has(set, making->inventory);
    const struct copy_job job = {.from = from,
                                 .prefix = prefix,
                                 .to = set->tree,
                                 .base = set->base,
                                 .folder = set->folder,
                                 .inventory = is_first ? making->inventory : UPDATES,
                                 .choose = choice,
                                 .context = making};

    return copy_tree(&job, fault) &&
           (is_first || inventory_merge(set->folder, making->inventory, UPDATES) ||
            fault_errno(fault, "cannot write in %s", set->path));
}

/* Makes a scratch file with what git has. No filter runs: it could make the secret. */
static bool write_blob(struct git_index index, int folder, const struct tracked_file *file,
                       struct fault *fault)
{
    AUTO_CURSOR struct cursor cursor = CURSOR(folder);
    AUTO_BUFFER struct buffer content = {0};

    if (!git_index_read(index, file, &content, fault))
        return false;

    const struct place place = cursor_make(&cursor, file->path, ACCESSPERMS);
    return (place.folder >= 0 &&
            (S_ISLNK(file->mode) ? symlinkat(buffer_text(&content), place.folder, place.name) == 0
                                 : tree_write(place.folder, place.name, buffer_slice(&content),
                                              file->mode & ACCESSPERMS))) ||
           fault_errno(fault, "cannot write git's copy of %s", file->path);
}

/* A command can write the index, and so give a hidden file the type of a folder or a link. */
static bool fits_hidden(const struct work_tree *tree, const struct tracked_file *file)
{
    char real[PATH_MAX];

    if (!work_tree_hides(tree, file->path) || !path_join(real, tree->path, file->path))
        return false;

    const struct entry *entry = view_find(tree->view, real);
    return strcmp(entry->path, real) == 0 ? entry->type == 0 || entry->type == (file->mode & S_IFMT)
                                          : entry->type == 0 || entry->type == S_IFDIR;
}

static bool add_hidden_tracked(struct making *making, struct fault *fault)
{
    const struct git_index index = {making->tree->survey, &making->tree->git};
    AUTO_SCRATCH struct scratch scratch = {.folder = -1};
    AUTO_TRACKED struct tracked_files files = {0};
    AUTO_LIST struct list hidden = {0};

    VIEW_EACH (entry, making->tree->view) {
        if (making->hides_any && making->tree->has_git && entry->access == ACCESS_HIDE &&
            path_beneath(entry->path, making->tree->path))
            list_add(&hidden, slice_of(path_after(entry->path, making->tree->path)));
    }
    if (!git_index_list(index, &hidden, &files, fault))
        return false;
    for (const struct tracked_file *file = files.at; file != files.at + files.count; file++) {
        if (is_wanted(making, file->path, false) && fits_hidden(making->tree, file) &&
            !(scratch_make(&scratch, making->set, fault) &&
              write_blob(index, scratch.folder, file, fault)))
            return false;
    }
    return scratch.folder < 0 || add_tree(making, scratch.folder, "", choose_from_git, fault);
}

static bool add_from(struct making *making, const char *folder, struct fault *fault)
{
    AUTO_CLOSE int from = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return (from >= 0 || fault_errno(fault, "cannot open %s", folder)) &&
           add_tree(making, from, ".git/", choose_grafted, fault);
}

/* The copied config may say that the work tree is elsewhere, or that there is none. */
static bool detach_config(const struct making *making, struct fault *fault)
{
    const struct changeset *set = making->set;
    AUTO_CURSOR struct cursor tree = CURSOR(set->tree), base = CURSOR(set->base);
    AUTO_INVENTORY struct inventory updates = {0};
    struct node folder = {.path = ".git"}, config = {.path = ".git/config"};
    const char *file = "tree/.git/config";
    const struct git_command commands[] = {
        {.words = GIT_WORDS("config", "--file", file, "--unset-all", "core.worktree"),
         .folder = set->path},
        {.words = GIT_WORDS("config", "--file", file, "core.bare", "false"), .folder = set->path},
    };

    if (!place_look(cursor_find(&tree, config.path), &config) || !S_ISREG(config.mode))
        return fault_set(fault, "%s/config is not a regular file", making->tree->common_folder);
    if (git_run(&making->tree->git, &commands[0], fault) < 0 ||
        git_run(&making->tree->git, &commands[1], fault) != 0)
        return false;
    if (!place_look(cursor_find(&tree, folder.path), &folder) ||
        !place_keep(cursor_find(&tree, config.path), &base, config.path, config.mode, &config) ||
        !inventory_create(&updates, set->folder, UPDATES))
        return fault_errno(fault, "cannot write in %s", set->path);
    config.flags = NODE_WITH_BASE;
    inventory_add(&updates, &folder);
    inventory_add(&updates, &config);
    return (inventory_commit(&updates) && inventory_merge(set->folder, BUILDING, UPDATES)) ||
           fault_errno(fault, "cannot write in %s", set->path);
}

/* A linked worktree's or submodule's repository is elsewhere. The draft gets it as its .git. */
static bool graft_repository(struct making *making, struct fault *fault)
{
    if (mkdirat(making->set->tree, ".git", S_IRWXU) != 0)
        return fault_errno(fault, "cannot write in %s", making->set->path);
    if (!add_from(making, making->tree->common_folder, fault))
        return false;
    making->copies_worktree_files = true;
    return add_from(making, making->tree->git_folder, fault) && detach_config(making, fault);
}

static bool make_whole(const struct changeset *set, struct work_tree *tree, struct fault *fault)
{
    struct making making = {.set = set, .tree = tree, .inventory = BUILDING};
    char usual[PATH_MAX];

    if (!work_tree_find_git(tree, fault))
        return false;
    if (tree->git_folder[0] != '\0' && path_join(usual, tree->common_folder, "reftable") &&
        access(usual, F_OK) == 0)
        return fault_set(fault, "commits could not come back from a draft of a repository in the "
                                "reftable format: use --undoable, or run \"git refs migrate "
                                "--ref-format=files\"");
    making.grafts_git = tree->git_folder[0] != '\0' && tree->has_git &&
                        path_join(usual, tree->path, ".git") &&
                        strcmp(usual, tree->git_folder) != 0;

    const bool made = list_ignored(&making, fault) &&
                      add_tree(&making, tree->folder, "", choose, fault) &&
                      add_hidden_tracked(&making, fault) &&
                      (!making.grafts_git || graft_repository(&making, fault)) &&
                      (renameat(set->folder, BUILDING, set->folder, CHANGESET_INVENTORY) == 0 ||
                       fault_errno(fault, "cannot write in %s", set->path));
    list_free(&making.ignored);
    return made;
}

bool draft_is_whole(const struct changeset *set)
{
    return changeset_has(set, CHANGESET_INVENTORY);
}

static bool open_draft(struct changeset *set, const struct work_tree *tree, const char *name,
                       struct fault *fault)
{
    changeset_sweep(tree->group);
    return changeset_make_group(tree->group, tree->path, fault) &&
           changeset_open(set, tree->group, name, CHANGESET_MAKE, fault);
}

/* Keeps the lock, so that no other run comes between. */
static bool empty_draft(const struct changeset *set, struct fault *fault)
{
    static const char *const files[] = {CHANGESET_INVENTORY, BUILDING, CHANGESET_INCLUDED};
    static const char *const folders[] = {"tree", "base"};
    AUTO_LIST struct list children = {0};
    char path[PATH_MAX];
    uint64_t size = 0;

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (unlinkat(set->folder, files[i], 0) != 0 && errno != ENOENT)
            return fault_errno(fault, "cannot write in %s", set->path);
    }
    for (size_t i = 0; i < COUNT_OF(folders) && path_join(path, set->path, folders[i]); i++)
        path_list_children(path, &children);
    for (size_t i = 0; i < children.count; i++) {
        if (!tree_remove(AT_FDCWD, children.at[i], &size))
            return fault_errno(fault, "cannot remove %s", children.at[i]);
    }
    changeset_renew(set);
    return !children.failed || fault_memory(fault);
}

/* The draft may have been made under a policy that showed more. */
static bool check_nothing_hidden(const struct changeset *set, const struct work_tree *tree,
                                 struct fault *fault)
{
    AUTO_INVENTORY struct inventory inventory = {0};
    bool is_in_doubt = false;

    VIEW_EACH (entry, tree->view) {
        struct stat status;

        is_in_doubt |= entry->access == ACCESS_HIDE && path_beneath(entry->path, tree->path) &&
                       tree_stat(set->tree, path_after(entry->path, tree->path), &status);
    }
    if (is_in_doubt && !inventory_open(&inventory, set->folder, CHANGESET_INVENTORY))
        return fault_errno(fault, "cannot read %s", set->path);
    for (const struct node *node; (node = inventory_next(&inventory)) != NULL;) {
        AUTO_BUFFER struct buffer word = {0};
        if (S_ISDIR(node->mode) || (node->flags & (NODE_LEFT_OUT | NODE_FROM_GIT)) != 0 ||
            !work_tree_hides(tree, node->path))
            continue;
        buffer_add_shell_word(&word, node->path);
        return fault_set(fault,
                         "draft %s has a copy of a file that is hidden now; to drop it: postern "
                         "discard --draft=%s -- %s",
                         set->name, set->name, buffer_text(&word));
    }
    return inventory_is_sound(&inventory) || fault_errno(fault, "cannot read %s", set->path);
}

bool draft_start(struct changeset *set, struct work_tree *tree, const char *name, bool *is_new,
                 struct fault *fault)
{
    struct fault ignored;

    if (!changeset_check_name(name, fault) || !open_draft(set, tree, name, fault))
        return false;
    *is_new = !draft_is_whole(set);
    if (*is_new && !(empty_draft(set, fault) && make_whole(set, tree, fault))) {
        (void)changeset_remove(set, &ignored);
        return false;
    }
    return (*is_new || check_nothing_hidden(set, tree, fault)) && changeset_start(set, fault);
}

/* Copies with no changes are made afresh, since the workspace's may have changed. */
static bool drop_if_unused(const struct changeset *set, const struct work_tree *tree,
                           struct fault *fault)
{
    AUTO_CHANGES struct changes changes = {0};

    if (draft_is_whole(set) && changeset_is_running(set))
        return true;
    if (draft_is_whole(set) && !draft_compare(set, tree->folder, &changes, fault))
        return false;
    return changes.count > 0 || empty_draft(set, fault);
}

bool draft_start_partial(struct changeset *set, struct work_tree *tree, const struct list *paths,
                         struct fault *fault)
{
    AUTO_CURSOR struct cursor copy = CURSOR(-1);
    AUTO_LIST struct list included = {0}, added = {0};
    struct making making = {
        .set = set, .tree = tree, .inventory = CHANGESET_INVENTORY, .only = &added};

    if (!work_tree_find_git(tree, fault) || !open_draft(set, tree, CHANGESET_PARTIAL, fault) ||
        !drop_if_unused(set, tree, fault))
        return false;
    if (!changeset_read_list(set->folder, CHANGESET_INCLUDED, &included))
        return fault_errno(fault, "cannot read %s", set->path);
    copy.root = set->tree;
    for (size_t i = 0; i < paths->count; i++) {
        struct node there;
        if (path_within_any(paths->at[i], &included) ||
            !place_look(cursor_find(&copy, paths->at[i]), &there) || there.mode != 0)
            continue;
        list_add(&added, slice_of(paths->at[i]));
        list_add(&included, slice_of(paths->at[i]));
    }
    if (included.failed || added.failed)
        return fault_memory(fault);
    return ((added.count == 0 && draft_is_whole(set)) ||
            (add_tree(&making, tree->folder, "", choose, fault) &&
             add_hidden_tracked(&making, fault) &&
             (changeset_write_list(set->folder, CHANGESET_INCLUDED, &included) ||
              fault_errno(fault, "cannot write in %s", set->path)))) &&
           changeset_start(set, fault);
}

/* Unlisted first: a file that is listed and missing would count as deleted by the command. */
static bool forget_paths(const struct changeset *set, const struct list *paths)
{
    AUTO_INVENTORY struct inventory old = {0}, kept = {0};
    const int trees[] = {set->tree, set->base};
    uint64_t size = 0;

    if (!inventory_open(&old, set->folder, CHANGESET_INVENTORY) ||
        !inventory_create(&kept, set->folder, CHANGESET_INVENTORY))
        return false;
    for (const struct node *node; (node = inventory_next(&old)) != NULL;) {
        if (!path_within_any(node->path, paths))
            inventory_add(&kept, node);
    }
    if (!inventory_is_sound(&old) || !inventory_commit(&kept))
        return false;
    for (size_t i = 0; i < paths->count * COUNT_OF(trees); i++) {
        AUTO_CURSOR struct cursor cursor = CURSOR(trees[i % COUNT_OF(trees)]);
        const struct place place = cursor_find(&cursor, paths->at[i / COUNT_OF(trees)]);
        if (place.folder >= 0 && !tree_remove(place.folder, place.name, &size) && errno != ENOTDIR)
            return false;
    }
    return true;
}

bool draft_reset(const struct changeset *set, struct work_tree *tree, const struct list *paths,
                 struct fault *fault)
{
    struct making making = {
        .set = set, .tree = tree, .inventory = CHANGESET_INVENTORY, .only = paths};
    const bool is_reset =
        work_tree_find_git(tree, fault) && list_ignored(&making, fault) &&
        (forget_paths(set, paths) || fault_errno(fault, "cannot write in %s", set->path)) &&
        add_tree(&making, tree->folder, "", choose, fault) && add_hidden_tracked(&making, fault);

    list_free(&making.ignored);
    return is_reset;
}

bool draft_stands_for_removed(const struct node *copy)
{
    return copy->mode == S_IFREG && copy->original.size == 0;
}

static void finish_removals(const struct changeset *set)
{
    AUTO_CURSOR struct cursor cursor = CURSOR(set->tree);
    AUTO_LIST struct list included = {0};

    (void)changeset_read_list(set->folder, CHANGESET_INCLUDED, &included);
    for (size_t i = 0; i < included.count; i++) {
        const struct place place = cursor_find(&cursor, included.at[i]);
        struct node copy;
        if (place_look(place, &copy) && draft_stands_for_removed(&copy))
            (void)unlinkat(place.folder, place.name, 0);
    }
}

bool draft_compare(const struct changeset *set, int workspace, struct changes *changes,
                   struct fault *fault)
{
    if (strcmp(set->name, CHANGESET_PARTIAL) == 0 && !changeset_is_running(set))
        finish_removals(set);

    const struct comparison comparison = {.folder = set->folder,
                                          .inventory = CHANGESET_INVENTORY,
                                          .tree = set->tree,
                                          .old = set->base,
                                          .workspace = workspace,
                                          .unlocks = !changeset_is_running(set)};

    if (!draft_is_whole(set))
        return fault_set(fault, "the copy for draft %s is not finished", set->name);
    return compare_tree(&comparison, changes, fault);
}

struct settling {
    struct cursor tree, base, workspace;
};

static bool settle_change(struct settling *at, const struct change *change, struct node *node)
{
    const struct place old = cursor_find(&at->base, change->path);
    const bool has_content = change->new_mode != 0 && !S_ISDIR(change->new_mode);
    const bool keeps_base = has_content && change->ignored == 0 && change->part != PART_LFS_OBJECT;
    struct node stamps;
    uint64_t size = 0;

    /* A folder may still hold the base of a change that waits. */
    if (old.folder >= 0 && change_has_content(change) &&
        (!keeps_base || S_ISDIR(change->old_mode)) && !tree_remove(old.folder, old.name, &size) &&
        errno != ENOTDIR)
        return false;
    if (!place_look(cursor_find(&at->workspace, change->path), node))
        return false;
    /* Where there is a base, the workspace's file is judged by its content. */
    if (keeps_base)
        node->original.ctime_ns = 0;
    node->mode = change->new_mode;
    node->copy = change->copy;
    node->flags = keeps_base ? NODE_WITH_BASE : 0;
    return !keeps_base || place_keep(cursor_find(&at->tree, change->path), &at->base, change->path,
                                     change->new_mode, &stamps);
}

bool draft_settle(const struct changeset *set, int workspace, const struct changes *changes,
                  struct fault *fault)
{
    struct settling at = {CURSOR(set->tree), CURSOR(set->base), CURSOR(workspace)};
    AUTO_INVENTORY struct inventory updates = {0};
    bool settled = inventory_create(&updates, set->folder, UPDATES);

    for (size_t i = 0; settled && i < changes->count; i++) {
        const struct change *change = &changes->at[i];
        struct node node = {.path = change->path};
        if (change->state != CHANGE_DONE)
            continue;
        settled = settle_change(&at, change, &node);
        inventory_add(&updates, &node);
    }
    cursor_close(&at.tree);
    cursor_close(&at.base);
    cursor_close(&at.workspace);
    return (settled && inventory_commit(&updates) &&
            inventory_merge(set->folder, CHANGESET_INVENTORY, UPDATES)) ||
           fault_errno(fault, "cannot note in %s what has arrived", set->path);
}
