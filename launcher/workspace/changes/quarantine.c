#include "launcher/workspace/changes/quarantine.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "launcher/workspace/changes/cursor.h"
#include "launcher/workspace/changes/walk.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

enum {
    EMPTY_PACK_MAX = 12 + 32 /* a heading and a checksum */
};

static bool is_object_folder(const char *path)
{
    return strcmp(path, "pack") == 0 ||
           (strlen(path) == 2 && strspn(path, "0123456789abcdef") == 2);
}

static bool is_object_file(const char *path)
{
    const struct slice text = slice_of(path);

    return slice_has(text, '/') &&
           (!slice_starts(text, "pack/") || slice_ends(text, ".pack") || slice_ends(text, ".idx"));
}

/*
 * git is shown the draft's regular object files and nothing else. A link or a list of alternates
 * could lend it another repository's objects, and a commit graph could lie about parents.
 */
static bool link_objects(const struct history *history, const struct changeset *set,
                         const struct clean_git *reader)
{
    AUTO_BUFFER struct buffer from = {0}, to = {0};

    buffer_printf(&from, "%s/tree/%s/objects", set->path, history->repository);
    buffer_printf(&to, "%s/objects", buffer_text(&reader->folder));

    AUTO_CLOSE int objects = tree_open_host(buffer_text(&from));
    AUTO_CLOSE int links = tree_open_host(buffer_text(&to));
    AUTO_WALK struct walk walk = {.root = objects};
    AUTO_CURSOR struct cursor cursor = CURSOR(links);
    if (objects < 0 || links < 0 || !walk_enter(&walk, ""))
        return false;
    for (const struct node *node; (node = walk_next(&walk)) != NULL;) {
        char target[PATH_MAX];
        if (S_ISDIR(node->mode) && is_object_folder(node->path) && !walk_enter(&walk, node->path))
            return false;
        if (!S_ISREG(node->mode) || !is_object_file(node->path))
            continue;

        const struct place link = cursor_make(&cursor, node->path, S_IRWXU);
        if (link.folder < 0 || !path_join(target, buffer_text(&from), node->path) ||
            symlinkat(target, link.folder, link.name) != 0)
            return false;
    }
    return true;
}

static bool pack_and_check(struct history *history, const struct clean_git *reader,
                           struct slice revisions, struct fault *fault)
{
    struct stat status;

    buffer_printf(&history->pack, "%s/objects/pack/draft.pack",
                  buffer_text(&history->checked.folder));

    AUTO_CLOSE int pack = open(buffer_text(&history->pack), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (pack < 0)
        return fault_errno(fault, "cannot write %s", buffer_text(&history->pack));

    const struct git_command write = {
        .words = GIT_WORDS("pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset"),
        .input = revisions,
        .output_fd = pack};
    const struct git_command check = {
        .words = GIT_WORDS("index-pack", "--strict", buffer_text(&history->pack))};
    const struct git_command connect = {
        .words = GIT_WORDS("rev-list", "--objects", "--quiet", "--stdin"), .input = revisions};
    if (clean_git_run(reader, write, fault) != 0 ||
        clean_git_run(&history->checked, check, fault) != 0 ||
        clean_git_run(&history->checked, connect, fault) != 0)
        return false;
    if (fstat(pack, &status) == 0 && status.st_size <= EMPTY_PACK_MAX)
        buffer_free(&history->pack);
    return true;
}

bool quarantine_take(struct history *history, const struct history_source *source,
                     struct slice revisions, bool is_sha256, struct fault *fault)
{
    struct clean_git reader = {0};
    const bool taken = clean_git_make(&reader, &source->tree->git, source->scratch,
                                      buffer_text(&history->common_folder), is_sha256, fault) &&
                       (link_objects(history, source->set, &reader) ||
                        fault_errno(fault, "cannot read %s/objects", history->repository)) &&
                       pack_and_check(history, &reader, revisions, fault);

    clean_git_free(&reader);
    return taken;
}
