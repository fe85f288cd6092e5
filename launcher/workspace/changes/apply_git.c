#include "launcher/workspace/changes/apply_git.h"

#include <errno.h>
#include <fcntl.h>
#include <mbedtls/md.h>
#include <unistd.h>

#include "launcher/workspace/changes/git_part.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

#define REASON "postern apply"

enum {
    HASH_STEP = 65536,
    SHA256_BYTES = 32,
};

/*
 * Runs git on the real repository. Its work tree is an empty folder, so git reads no .gitattributes
 * that has come from the draft, and has no file to run a filter on.
 */
static bool run_real(const struct history *history, struct git_command command, const char *index,
                     struct fault *fault)
{
    AUTO_LIST struct list variables = {0};

    list_printf(&variables, "GIT_DIR=%s", buffer_text(&history->git_folder));
    list_printf(&variables, "GIT_WORK_TREE=%s", buffer_text(&history->checked.work_tree));
    if (index != NULL)
        list_printf(&variables, "GIT_INDEX_FILE=%s", index);
    command.folder = buffer_text(&history->checked.work_tree);
    command.variables = &variables;
    return git_run(history->checked.git, &command, fault) == 0;
}

static bool next_raw(struct slice *rest, struct raw_line *line)
{
    struct slice head;

    return slice_cut(rest, '\0', &head) && history_parse_raw(head, rest, line);
}

/* The files that differ between the commit that HEAD is at and the one that it will be at. */
static bool list_head_changes(const struct history *history, struct buffer *output,
                              struct fault *fault)
{
    const char *next = history_next_head(history);
    const struct git_command command = {
        .words = GIT_WORDS("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none",
                           history_tree_of(history, history->real.head), next),
        .output = output};

    return strcmp(next, history->real.head) == 0 ||
           clean_git_run(&history->checked, command, fault) == 0;
}

/* Whether sorted --raw output has the same file as `wanted`. Skips those before its path. */
static bool seek(struct slice *rest, const struct raw_line *wanted, bool *has_path)
{
    struct raw_line line;

    *has_path = false;
    for (struct slice after = *rest; next_raw(&after, &line); *rest = after) {
        const int order = strcmp(line.path.at, wanted->path.at);
        *has_path = order == 0;
        if (order >= 0)
            break;
    }
    return *has_path && line.new_id.length == wanted->new_id.length &&
           memcmp(line.new_id.at, wanted->new_id.at, line.new_id.length) == 0;
}

bool apply_git_find_conflicts(const struct review *review, const struct history *history,
                              struct list *paths, struct fault *fault)
{
    AUTO_BUFFER struct buffer coming = {0}, staged = {0}, at_start = {0}, index = {0};
    struct git_command command = {.words = GIT_WORDS("diff-index", "--cached", "-z", "--no-renames",
                                                     history_tree_of(history, history->real.head)),
                                  .output = &staged};
    struct raw_line line;
    struct fault ignored;

    if (!list_head_changes(history, &coming, fault) ||
        (coming.length > 0 && !run_real(history, command, NULL, fault)))
        return false;
    /* What was staged when the draft was made went into it, and the command has dealt with that. */
    buffer_printf(&index, "%s/base/%s/index", review->set->path, history->repository);
    command.output = &at_start;
    if (staged.length > 0 && access(buffer_text(&index), F_OK) == 0)
        (void)run_real(history, command, buffer_text(&index), &ignored);

    struct slice coming_rest = buffer_slice(&coming), start_rest = buffer_slice(&at_start);
    for (struct slice rest = buffer_slice(&staged); next_raw(&rest, &line);) {
        bool is_coming, was_staged;
        if (!seek(&coming_rest, &line, &is_coming) && is_coming &&
            !seek(&start_rest, &line, &was_staged))
            list_add(paths, line.path);
    }
    return !paths->failed || fault_memory(fault);
}

static bool is_named_by_content(struct place place)
{
    unsigned char bytes[HASH_STEP] UNZEROED, hash[SHA256_BYTES];
    AUTO_BUFFER struct buffer name = {0};
    struct stat status;
    AUTO_CLOSE int fd = place_open(place, &status);
    mbedtls_md_context_t context;
    ssize_t got = -1;

    mbedtls_md_init(&context);
    if (fd >= 0 &&
        mbedtls_md_setup(&context, mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), 0) == 0 &&
        mbedtls_md_starts(&context) == 0) {
        while ((got = read(fd, bytes, sizeof(bytes))) > 0 &&
               mbedtls_md_update(&context, bytes, (size_t)got) == 0)
            continue;
    }

    const bool is_hashed = got == 0 && mbedtls_md_finish(&context, hash) == 0;
    mbedtls_md_free(&context);
    for (size_t i = 0; is_hashed && i < sizeof(hash); i++)
        buffer_printf(&name, "%02x", hash[i]);
    return is_hashed && strcmp(buffer_text(&name), place.name) == 0;
}

/* The commits have only pointers to these, and no server need have them yet. */
static bool copy_lfs_object(struct place from, struct cursor *real, struct fault *fault)
{
    char path[PATH_MAX];
    struct node there;

    if (!is_named_by_content(from))
        return fault_set(fault, "the draft's LFS object %s is not what its name says", from.name);
    (void)snprintf(path, sizeof(path), "lfs/objects/%.2s/%.2s/%s", from.name, from.name + 2,
                   from.name);

    const struct place to = cursor_make(real, path, ACCESSPERMS);
    const struct place unfinished = {to.folder, "incomplete"};
    if (to.folder >= 0 && place_look(to, &there) && there.mode != 0)
        return true;
    (void)unlinkat(unfinished.folder, unfinished.name, 0);
    return (place_copy(from, unfinished, S_IFREG | DEFFILEMODE, TIME_NOW, &there) &&
            renameat(to.folder, unfinished.name, to.folder, to.name) == 0) ||
           fault_errno(fault, "cannot copy the LFS object %s", from.name);
}

bool apply_git_objects(const struct review *review, const struct history *history,
                       struct fault *fault)
{
    AUTO_CLOSE int common = tree_open_host(buffer_text(&history->common_folder));
    AUTO_CURSOR struct cursor draft = CURSOR(review->set->tree), real = CURSOR(common);

    for (size_t i = 0; history->real.exists && i < review->changes.count; i++) {
        const struct change *change = &review->changes.at[i];
        if (change->part == PART_LFS_OBJECT && S_ISREG(change->new_mode) &&
            review_history_of(review, change) == history &&
            !copy_lfs_object(cursor_find(&draft, change->path), &real, fault))
            return false;
    }
    if (history->pack.length == 0)
        return true;

    AUTO_CLOSE int pack = open(buffer_text(&history->pack), O_RDONLY | O_CLOEXEC);
    return (pack >= 0 || fault_errno(fault, "cannot read %s", buffer_text(&history->pack))) &&
           run_real(
               history,
               (struct git_command){.words = GIT_WORDS("index-pack", "--stdin"), .input_fd = pack},
               NULL, fault);
}

/* Only the files that the commits change, so whatever else the user has staged stays staged. */
static bool update_index(const struct history *history, struct fault *fault)
{
    AUTO_BUFFER struct buffer coming = {0}, input = {0};
    struct raw_line line;

    if (!list_head_changes(history, &coming, fault))
        return false;
    for (struct slice rest = buffer_slice(&coming); next_raw(&rest, &line);)
        buffer_printf(&input, "%.*s %.*s\t%s%c", SLICE_ARGS(line.new_mode), SLICE_ARGS(line.new_id),
                      line.path.at, '\0');

    const struct git_command command = {.words = GIT_WORDS("update-index", "-z", "--index-info"),
                                        .input = buffer_slice(&input)};
    return (!input.failed || fault_memory(fault)) &&
           (input.length == 0 || run_real(history, command, NULL, fault));
}

bool apply_git_moves(const struct review *review, const struct history *history,
                     struct fault *fault)
{
    AUTO_BUFFER struct buffer updates = {0}, reason = {0};
    const struct move *head = NULL;

    for (const struct move *move = history->moves; move < history->moves + history->count; move++) {
        const char *parked = buffer_text(&move->parked);
        if (!move->is_chosen)
            continue;
        if (parked[0] != '\0' && refs_find(&history->real, parked)[0] == '\0')
            buffer_printf(&updates, "create %s %s\n", parked, move->to);
        if (move->fate == FATE_FORWARD && strcmp(move->name, "HEAD") == 0)
            head = move;
        else if (move->fate == FATE_FORWARD) /* git refuses if it is no longer at the old id */
            buffer_printf(&updates, "update %s %s %s\n", move->name, move->to,
                          refs_find(&history->real, move->name));
    }
    buffer_printf(&reason, REASON ": draft %s", review->set->name);
    if (updates.failed || reason.failed)
        return fault_memory(fault);

    const struct git_command update = {.words = GIT_WORDS("update-ref", "-m", reason.at, "--stdin"),
                                       .input = buffer_slice(&updates)};
    if (!update_index(history, fault) ||
        (updates.length > 0 && !run_real(history, update, NULL, fault)))
        return false;
    if (head == NULL)
        return true;

    const struct git_command attach = {
        .words = GIT_WORDS("symbolic-ref", "-m", reason.at, "HEAD", head->to)};
    const struct git_command detach = {
        .words = GIT_WORDS("update-ref", "-m", reason.at, "--no-deref", "HEAD", head->to)};
    return run_real(history, slice_starts(slice_of(head->to), REFS_BRANCHES) ? attach : detach,
                    NULL, fault);
}
