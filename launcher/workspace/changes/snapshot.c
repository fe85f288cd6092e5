#include "launcher/workspace/changes/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "launcher/workspace/changes/copy.h"
#include "launcher/workspace/changes/cursor.h"
#include "launcher/workspace/changes/git_part.h"
#include "launcher/workspace/changes/refs.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

/* In a run's changeset. */
#define MIRROR "mirror"
#define CHANGES "changes"
#define MOVES "moves"
#define UNDONE "undone"

/* In the mirror. Its inventory is called EARLIER while it describes no run's start. */
#define FILES "files"
#define EARLIER "earlier"

enum {
    MOVES_FILE_MAX = 64 << 20
};

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

bool snapshot_is_whole(const struct changeset *set)
{
    return changeset_has(set, CHANGES) || changeset_has(set, MIRROR "/" CHANGESET_INVENTORY);
}

bool snapshot_is_recorded(const struct changeset *set)
{
    return changeset_has(set, CHANGES) && !changeset_has(set, MIRROR);
}

bool snapshot_is_empty(const struct changeset *set)
{
    AUTO_INVENTORY struct inventory list = {0};

    return !snapshot_is_whole(set) ||
           (snapshot_is_recorded(set) && inventory_open(&list, set->folder, CHANGES) &&
            inventory_next(&list) == NULL && inventory_is_sound(&list));
}

/* A run that changed nothing has nothing to lose, and takes no other's place. */
static void remove_old(const struct changeset *newest, const char *group)
{
    AUTO_LIST struct list names = {0};
    size_t kept = 0;
    struct fault fault;

    changeset_list(group, &names);
    for (size_t i = names.count; i-- > 0 && changeset_run_number(names.at[i]) != 0;) {
        AUTO_CHANGESET struct changeset set = CHANGESET_CLOSED;
        if (changeset_run_number(names.at[i]) >= newest->run ||
            !changeset_open(&set, group, names.at[i], CHANGESET_TRY_LOCK, &fault) ||
            changeset_is_running(&set))
            continue;

        const bool is_empty = snapshot_is_empty(&set);
        if (!is_empty && ++kept <= SNAPSHOT_RUNS_KEPT)
            continue;
        if (!changeset_remove(&set, &fault))
            fault_say("%s", fault.text);
        else if (!is_empty)
            fault_say(
                "%s can no longer be undone: the last %d runs that changed something are kept",
                set.name, SNAPSHOT_RUNS_KEPT);
    }
}

static enum copy_choice choose(void *tree, const struct node *node)
{
    return work_tree_hides(tree, node->path) ? COPY_LEFT_OUT : COPY_ONCE;
}

static bool update_mirror(const struct changeset *set, struct work_tree *tree, struct fault *fault)
{
    const bool is_reused = renameat(set->group, SNAPSHOT_IDLE_MIRROR, set->folder, MIRROR) == 0;

    if (!is_reused && (mkdirat(set->folder, MIRROR, S_IRWXU) != 0 ||
                       mkdirat(set->folder, MIRROR "/" FILES, S_IRWXU) != 0))
        return fault_errno(fault, "cannot write in %s", set->path);

    AUTO_CLOSE int mirror = open_folder(set->folder, MIRROR);
    AUTO_CLOSE int files = mirror < 0 ? -1 : open_folder(mirror, FILES);
    const struct copy_job job = {.from = tree->folder,
                                 .prefix = "",
                                 .to = files,
                                 .base = -1,
                                 .folder = mirror,
                                 .earlier = is_reused ? EARLIER : NULL,
                                 .inventory = CHANGESET_INVENTORY,
                                 .choose = choose,
                                 .context = tree};
    return (files >= 0 || fault_errno(fault, "cannot open %s", set->path)) &&
           copy_tree(&job, fault);
}

bool snapshot_start(struct changeset *set, struct work_tree *tree, struct fault *fault)
{
    struct fault ignored;

    changeset_sweep(tree->group);
    if (!changeset_make_group(tree->group, tree->path, fault) ||
        !changeset_make_run(set, tree->group, fault))
        return false;
    if (!update_mirror(set, tree, fault)) {
        (void)changeset_remove(set, &ignored);
        return false;
    }
    remove_old(set, tree->group);
    return changeset_start(set, fault);
}

/* For `diff` alone, so a repository whose refs cannot be read is passed over. */
static void add_moves(const char *repository, int files, int workspace, struct buffer *text)
{
    AUTO_REFS struct refs before = {0}, after = {0};
    AUTO_LIST struct list moves = {0};

    if (refs_read_at(files, repository, &before) && before.exists &&
        refs_read_at(workspace, repository, &after))
        refs_list_moves(&before, &after, &moves);
    for (size_t i = 0; i < moves.count; i++) {
        if (i % 3 == 0)
            buffer_add(text, (struct slice){repository, strlen(repository) + 1});
        buffer_add(text, (struct slice){moves.at[i], strlen(moves.at[i]) + 1});
    }
    text->failed |= moves.failed;
}

static bool write_lists(const struct changeset *set, const struct changes *changes, int files,
                        int workspace)
{
    AUTO_INVENTORY struct inventory list = {0};
    AUTO_LIST struct list repositories = {0};
    AUTO_BUFFER struct buffer moves = {0};

    if (!inventory_create(&list, set->folder, CHANGES))
        return false;
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->at[i];
        inventory_add(&list, &(struct node){.path = change->path,
                                            .original = change->workspace,
                                            .mode = change->new_mode,
                                            .old_mode = change->old_mode,
                                            .flags = change->is_uncopied ? NODE_LEFT_OUT : 0});
    }
    changes_list_repositories(changes, workspace, files, &repositories);
    for (size_t i = 0; i < repositories.count; i++)
        add_moves(repositories.at[i], files, workspace, &moves);
    errno = ENOMEM;
    return !moves.failed && !repositories.failed &&
           tree_write(set->folder, MOVES, buffer_slice(&moves), 0600) && inventory_commit(&list);
}

static bool list_changes(const struct changeset *set, int mirror, int files, int workspace,
                         struct fault *fault)
{
    AUTO_CHANGES struct changes changes = {0};
    const struct comparison comparison = {.folder = mirror,
                                          .inventory = CHANGESET_INVENTORY,
                                          .tree = workspace,
                                          .old = files,
                                          .workspace = -1,
                                          .unlocks = true};

    tree_unlock(workspace);
    return compare_tree(&comparison, &changes, fault) &&
           (write_lists(set, &changes, files, workspace) ||
            fault_errno(fault, "cannot write in %s", set->path));
}

static bool has_content(const struct node *node, uint16_t mode)
{
    return mode != 0 && !S_ISDIR(mode) && (node->flags & NODE_LEFT_OUT) == 0;
}

/* Moving takes no space, which the run may have used up. The mirror notes what it has lost. */
static bool move_old_content(const struct changeset *set, int mirror, int files)
{
    AUTO_CURSOR struct cursor from = CURSOR(files), to = CURSOR(set->base);
    AUTO_INVENTORY struct inventory list = {0}, lost = {0};

    if (!inventory_open(&list, set->folder, CHANGES) || !inventory_create(&lost, mirror, "lost"))
        return false;
    for (const struct node *node; (node = inventory_next(&list)) != NULL;) {
        if (!has_content(node, node->old_mode))
            continue;

        const struct place old = cursor_find(&from, node->path);
        const struct place kept = cursor_make(&to, node->path, S_IRWXU);
        if (old.folder < 0 || kept.folder < 0 ||
            (renameat(old.folder, old.name, kept.folder, kept.name) != 0 && errno != ENOENT))
            return false;
        inventory_add(&lost, &(struct node){.path = node->path, .mode = node->old_mode});
    }
    return inventory_is_sound(&list) && inventory_commit(&lost) &&
           inventory_merge(mirror, CHANGESET_INVENTORY, "lost") &&
           renameat(mirror, CHANGESET_INVENTORY, mirror, EARLIER) == 0;
}

/* It lets `diff` show a file that is edited later. `undo` keeps for itself whatever this misses. */
static void keep_new_content(const struct changeset *set, int workspace)
{
    AUTO_CURSOR struct cursor from = CURSOR(workspace), to = CURSOR(set->tree);
    AUTO_INVENTORY struct inventory list = {0};

    if (!inventory_open(&list, set->folder, CHANGES))
        return;
    for (const struct node *node; (node = inventory_next(&list)) != NULL;) {
        const struct place place = cursor_find(&from, node->path);
        struct node now;
        if (has_content(node, node->mode) && place_look(place, &now) &&
            stamp_matches(&now.original, &node->original) &&
            !place_keep(place, &to, node->path, node->mode, &now) &&
            (errno == ENOSPC || errno == EDQUOT))
            return;
    }
}

bool snapshot_record(const struct changeset *set, int workspace, struct fault *fault)
{
    AUTO_CLOSE int mirror = open_folder(set->folder, MIRROR);
    AUTO_CLOSE int files = mirror < 0 ? -1 : open_folder(mirror, FILES);
    uint64_t size = 0;

    if (snapshot_is_recorded(set))
        return true;
    if (!snapshot_is_whole(set))
        return fault_set(fault, "%s never started: its snapshot was not finished", set->name);
    if (!changeset_has(set, CHANGES) && !list_changes(set, mirror, files, workspace, fault))
        return false;
    if (changeset_has(set, MIRROR "/" CHANGESET_INVENTORY) && !move_old_content(set, mirror, files))
        return fault_errno(fault, "cannot write in %s", set->path);
    keep_new_content(set, workspace);
    /* A run beside this one may have left its mirror there first. */
    return (files >= 0 && renameat(set->folder, MIRROR, set->group, SNAPSHOT_IDLE_MIRROR) == 0) ||
           ((renameat(set->folder, MIRROR, set->folder, "spare") == 0 &&
             tree_remove(set->folder, "spare", &size)) ||
            fault_errno(fault, "cannot write in %s", set->path));
}

bool snapshot_read_changes(const struct changeset *set, int workspace, struct changes *changes,
                           struct fault *fault)
{
    AUTO_INVENTORY struct inventory list = {0};
    size_t repository;

    if (!inventory_open(&list, set->folder, CHANGES))
        return fault_errno(fault, "cannot read %s", set->path);
    for (const struct node *node; (node = inventory_next(&list)) != NULL;) {
        const struct change change = {
            .workspace = node->original,
            .old_mode = node->old_mode,
            .new_mode = node->mode,
            .part = (uint8_t)git_part_of(node->path, workspace, set->base, &repository),
            .is_uncopied = (node->flags & NODE_LEFT_OUT) != 0};
        if (!changes_add(changes, change, node->path))
            return fault_memory(fault);
    }
    return inventory_is_sound(&list) || fault_errno(fault, "cannot read %s", set->path);
}

bool snapshot_read_moves(const struct changeset *set, struct list *moves, struct fault *fault)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!place_read((struct place){set->folder, MOVES}, MOVES_FILE_MAX, &text))
        return fault_errno(fault, "cannot read %s", set->path);
    for (struct slice rest = buffer_slice(&text), item; slice_cut(&rest, '\0', &item);)
        list_add(moves, item);
    return !moves->failed || fault_memory(fault);
}

bool snapshot_is_undone(const struct changeset *set)
{
    return changeset_has(set, UNDONE);
}

bool snapshot_set_undone(const struct changeset *set, bool undone, struct fault *fault)
{
    return (undone ? mkdirat(set->folder, UNDONE, S_IRWXU) == 0 || errno == EEXIST
                   : unlinkat(set->folder, UNDONE, AT_REMOVEDIR) == 0 || errno == ENOENT) ||
           fault_errno(fault, "cannot write in %s", set->path);
}
