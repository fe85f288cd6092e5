#include "launcher/workspace/changes/summary.h"

#include "launcher/workspace/changes/draft.h"
#include "launcher/workspace/changes/git_part.h"
#include "launcher/workspace/changes/refs.h"
#include "launcher/workspace/changes/snapshot.h"
#include "launcher/workspace/changes/walk.h"

/* Refs that cannot be read count as one, so that such a draft is never taken for empty. */
static size_t count_draft_moves(const struct changeset *set, const struct changes *changes)
{
    AUTO_LIST struct list repositories = {0};
    size_t count = 0;

    changes_list_repositories(changes, set->tree, set->base, &repositories);
    for (size_t i = 0; i < repositories.count; i++) {
        AUTO_REFS struct refs before = {0}, after = {0};
        AUTO_LIST struct list moves = {0};
        const bool is_read = refs_read_at(set->base, repositories.at[i], &before) &&
                             refs_read_at(set->tree, repositories.at[i], &after);
        if (is_read)
            refs_list_moves(&before, &after, &moves);
        count += moves.count / 3 + (!is_read || moves.failed);
    }
    return count + repositories.failed;
}

bool summary_describe(const struct changeset *set, int workspace, struct buffer *text,
                      struct fault *fault)
{
    AUTO_CHANGES struct changes changes = {0};
    AUTO_LIST struct list items = {0};
    const size_t start = text->length;
    size_t added = 0, modified = 0, deleted = 0, lost_objects = 0;

    if (!(set->run == 0 ? draft_compare(set, workspace, &changes, fault)
                        : snapshot_read_changes(set, workspace, &changes, fault) &&
                              snapshot_read_moves(set, &items, fault)))
        return false;
    for (const struct change *change = changes.at; change < changes.at + changes.count; change++) {
        lost_objects += set->run != 0 && change->part == PART_OBJECT && change->new_mode == 0;
        if (change_is_shown(&changes, change))
            ++*(change->old_mode == 0 ? &added : change->new_mode == 0 ? &deleted : &modified);
    }
    changes_describe_counts(added, modified, deleted, text);

    const size_t moves = set->run == 0 ? count_draft_moves(set, &changes) : items.count / 4;
    if (moves > 0)
        buffer_printf(text, "%s%zu git ref%s changed", text->length > start ? ", " : "", moves,
                      moves == 1 ? "" : "s");
    if (lost_objects > 0)
        buffer_printf(text, "%sgit objects removed", text->length > start ? ", " : "");
    return !text->failed || fault_memory(fault);
}

uint64_t summary_measure(int folder)
{
    AUTO_WALK struct walk walk = {.root = folder};
    uint64_t bytes = 0;

    (void)walk_enter(&walk, "");
    for (const struct node *node; (node = walk_next(&walk)) != NULL;) {
        bytes += walk.disk_bytes;
        if (S_ISDIR(node->mode))
            (void)walk_enter(&walk, node->path);
    }
    return bytes;
}

void summary_add_age(struct buffer *text, struct timespec then)
{
    static const struct {
        const char *name;
        long long seconds;
    } units[] = {{"day", 86400}, {"hour", 3600}, {"minute", 60}, {"second", 1}};
    const time_t now = time(NULL);
    const long long age = now > then.tv_sec ? now - then.tv_sec : 0;
    size_t unit = 0;

    while (unit + 1 < COUNT_OF(units) && age < units[unit].seconds)
        unit++;

    const long long count = age / units[unit].seconds;
    buffer_printf(text, "%lld %s%s", count, units[unit].name, count == 1 ? "" : "s");
}
