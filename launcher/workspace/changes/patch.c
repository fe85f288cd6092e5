#include "launcher/workspace/changes/patch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "policy/base/storage.h"
#include "policy/base/tree.h"

#define FILE_START "diff --git "

enum {
    BATCH_FILES = 1024,
    BATCH_BYTES = 64 << 20,
    NUMBER_DIGITS =
        4, /* a slot's number, times two for a file that becomes a link or the reverse */
};

struct patch_slot {
    const struct change *change;
    const char *omitted;
};

static uint16_t content_mode(uint16_t mode)
{
    return S_ISDIR(mode) ? 0 : mode;
}

/* git writes this as a deletion and an addition. */
static bool changes_type(const struct change *change)
{
    return content_mode(change->old_mode) != 0 && content_mode(change->new_mode) != 0 &&
           S_ISLNK(change->old_mode) != S_ISLNK(change->new_mode);
}

static const char *find_obstacle(struct review *review, const struct change *change,
                                 uint64_t *bytes)
{
    if (change->is_uncopied || (change->rule == RULE_HIDDEN && review->set->run != 0))
        return "its content is not shown";
    for (enum side side = SIDE_OLD; side <= SIDE_NEW; side++) {
        struct node node;
        if (content_mode(side == SIDE_OLD ? change->old_mode : change->new_mode) == 0)
            continue;

        const struct place place = review_content(review, change, side);
        if (place.folder < 0 || !place_look(place, &node))
            return "one side of it was not kept, and has been edited since";
        if (node.original.size > PATCH_FILE_MAX)
            return "it is too large to show";
        *bytes += node.original.size;
    }
    return NULL;
}

/* A link becomes a file that holds its target. */
static bool copy_side(struct review *review, const struct change *change, enum side side,
                      int folder, size_t number)
{
    const uint16_t mode = content_mode(side == SIDE_OLD ? change->old_mode : change->new_mode);
    char name[NAME_MAX], target[PATH_MAX];
    struct node stamps;

    if (mode == 0)
        return true;
    (void)snprintf(name, sizeof(name), "%c/%0*zu", side == SIDE_OLD ? 'a' : 'b', NUMBER_DIGITS,
                   2 * number + (side == SIDE_NEW && changes_type(change)));

    const struct place from = review_content(review, change, side);
    if (!S_ISLNK(mode))
        return place_copy(from, (struct place){folder, name}, S_IFREG | S_IRUSR, TIME_NOW, &stamps);

    const ssize_t length = readlinkat(from.folder, from.name, target, sizeof(target));
    return length >= 0 && tree_write(folder, name, (struct slice){target, (size_t)length}, S_IRUSR);
}

static void read_line(struct patch *patch)
{
    const ssize_t length =
        patch->output != NULL ? getline(&patch->line, &patch->line_capacity, patch->output) : -1;

    patch->failed |= length < 0 && patch->output != NULL && !feof(patch->output);
    patch->line_length = length > 0 ? (size_t)length : 0;
}

static bool run_git(struct patch *patch, int folder, struct fault *fault)
{
    AUTO_CLOSE int output = openat(folder, "patch", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    const struct git_command command = {
        .words = GIT_WORDS("diff", "--no-index", "--no-renames", "--no-ext-diff", "--no-color",
                           patch->with_binary_data ? "--binary" : "--patch", "a", "b"),
        .output_fd = output};

    if (output < 0)
        return fault_errno(fault, "cannot write in %s", patch->review->scratch.path);

    const int status = clean_git_run(&patch->review->clean, command, fault);
    if (status != 0 && status != 1)
        return false;
    patch->output = lseek(output, 0, SEEK_SET) == 0 ? fdopen(output, "r") : NULL;
    if (patch->output == NULL)
        return fault_errno(fault, "cannot read the output of git diff");
    (void)storage_take(&output);
    read_line(patch);
    return true;
}

static int prepare_folders(struct review *review, struct fault *fault)
{
    uint64_t size = 0;

    if (!review_prepare_git(review, fault))
        return -1;

    AUTO_CLOSE int folder = tree_open_host(buffer_text(&review->clean.work_tree));
    if (folder >= 0 && tree_remove(folder, "a", &size) && tree_remove(folder, "b", &size) &&
        mkdirat(folder, "a", S_IRWXU) == 0 && mkdirat(folder, "b", S_IRWXU) == 0)
        return storage_take(&folder);
    (void)fault_errno(fault, "cannot write in %s", review->scratch.path);
    return -1;
}

static bool fill_batch(struct patch *patch, struct fault *fault)
{
    struct review *review = patch->review;
    const size_t total = review->changes.count;
    AUTO_CLOSE int folder = -1;
    uint64_t bytes = 0;

    if (patch->output != NULL)
        (void)fclose(patch->output);
    patch->output = NULL;
    patch->count = patch->next = patch->line_length = 0;
    for (; patch->position < 2 * total && patch->count < BATCH_FILES && bytes < BATCH_BYTES;
         patch->position++) {
        const struct change *change = &review->changes.at[patch->position % total];
        if ((change->rule != RULE_FREE) != (patch->position < total) || change->ignored != 0 ||
            !review_shows(review, change))
            continue;

        const size_t number = patch->count++;
        patch->batch[number] = (struct patch_slot){change, find_obstacle(review, change, &bytes)};
        if (patch->batch[number].omitted != NULL || !change_has_content(change))
            continue;
        if (folder < 0 && (folder = prepare_folders(review, fault)) < 0)
            return false;
        if (!copy_side(review, change, SIDE_OLD, folder, number) ||
            !copy_side(review, change, SIDE_NEW, folder, number))
            return fault_errno(fault, "cannot compare %s", change->path);
    }
    return folder < 0 || run_git(patch, folder, fault);
}

/* As git quotes a name, so that the heading is ASCII and one line. */
static void add_name(struct buffer *text, const char *side, const char *path)
{
    AUTO_BUFFER struct buffer escaped = {0};

    for (const unsigned char *at = (const unsigned char *)path; *at != '\0'; at++) {
        if (*at < ' ' || *at > '~')
            buffer_printf(&escaped, "\\%03o", *at);
        else
            buffer_printf(&escaped, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    }

    const char *quote = escaped.length > strlen(path) ? "\"" : "";
    buffer_printf(text, "%s%s%s%s", quote, side, buffer_text(&escaped), quote);
    text->failed |= escaped.failed;
}

static const char *git_mode(uint16_t mode)
{
    return S_ISLNK(mode) ? "120000" : (mode & S_IXUSR) != 0 ? "100755" : "100644";
}

static void add_side(struct buffer *text, const char *mark, const char *side, const char *path,
                     uint16_t mode)
{
    buffer_add_text(text, mark);
    add_name(text, mode != 0 ? side : "", mode != 0 ? path : "/dev/null");
    buffer_add_text(text, mode != 0 && strchr(path, ' ') != NULL ? "\t\n" : "\n");
}

/* Copies what git has said of one pair of numbered files, with the real name in place. */
static void add_body(struct patch *patch, uint16_t old_mode, uint16_t new_mode)
{
    struct patch_file *file = &patch->file;
    bool in_body = false;

    for (read_line(patch); patch->line_length > 0; read_line(patch)) {
        const struct slice line = {patch->line, patch->line_length};
        if (slice_starts(line, FILE_START))
            break;
        if (in_body) {
            file->added += !file->is_binary && line.at[0] == '+';
            file->removed += !file->is_binary && line.at[0] == '-';
            buffer_add(&file->text, line);
        } else if (slice_starts(line, "index ")) {
            buffer_add(&file->text,
                       (struct slice){line.at, strlen("index ") + strcspn(line.at + 6, " \n")});
            if (old_mode != 0 && new_mode != 0 &&
                strcmp(git_mode(old_mode), git_mode(new_mode)) == 0)
                buffer_printf(&file->text, " %s", git_mode(new_mode));
            buffer_add_byte(&file->text, '\n');
        } else if (slice_starts(line, "+++ ")) {
            add_side(&file->text, "--- ", "a/", file->change->path, old_mode);
            add_side(&file->text, "+++ ", "b/", file->change->path, new_mode);
            in_body = true;
        } else if (slice_starts(line, "GIT binary") || slice_starts(line, "Binary ")) {
            buffer_add(&file->text, line.at[0] == 'G' ? line : slice_of("Binary files differ\n"));
            in_body = file->is_binary = true;
        }
    }
}

static void add_part(struct patch *patch, size_t number, uint16_t old_mode, uint16_t new_mode)
{
    struct buffer *text = &patch->file.text;
    const char *path = patch->file.change->path;
    char ending[NAME_MAX];

    (void)snprintf(ending, sizeof(ending), "/%0*zu\n", NUMBER_DIGITS, number);

    const bool differs = slice_ends((struct slice){patch->line, patch->line_length}, ending);
    const bool has_same_mode = strcmp(git_mode(old_mode), git_mode(new_mode)) == 0;
    if (!differs && has_same_mode)
        return;
    buffer_add_text(text, FILE_START);
    add_name(text, "a/", path);
    buffer_add_byte(text, ' ');
    add_name(text, "b/", path);
    buffer_add_byte(text, '\n');
    if (old_mode == 0)
        buffer_printf(text, "new file mode %s\n", git_mode(new_mode));
    else if (new_mode == 0)
        buffer_printf(text, "deleted file mode %s\n", git_mode(old_mode));
    else if (!has_same_mode)
        buffer_printf(text, "old mode %s\nnew mode %s\n", git_mode(old_mode), git_mode(new_mode));
    if (differs)
        add_body(patch, old_mode, new_mode);
}

const struct patch_file *patch_next(struct patch *patch, struct fault *fault)
{
    if (patch->batch == NULL)
        patch->batch = calloc(BATCH_FILES, sizeof(*patch->batch));
    patch->failed = (patch->batch == NULL && !fault_memory(fault)) ||
                    (patch->next == patch->count && !fill_batch(patch, fault));
    if (patch->failed || patch->batch == NULL || patch->next >= patch->count)
        return NULL;

    const size_t number = patch->next++;
    const struct change *change = patch->batch[number].change;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): each slot below `count` is filled. */
    const uint16_t old_mode = content_mode(change->old_mode);
    const uint16_t new_mode = content_mode(change->new_mode);
    buffer_free(&patch->file.text);
    patch->file = (struct patch_file){.change = change, .omitted = patch->batch[number].omitted};
    if (patch->file.omitted == NULL && change_has_content(change)) {
        add_part(patch, 2 * number, old_mode, changes_type(change) ? 0 : new_mode);
        if (changes_type(change))
            add_part(patch, 2 * number + 1, 0, new_mode);
    }
    patch->failed |= patch->file.text.failed;
    if (patch->failed)
        (void)fault_set(fault, "cannot read the output of git diff for %s", change->path);
    return patch->failed ? NULL : &patch->file;
}

void patch_free(struct patch *patch)
{
    if (patch->output != NULL)
        (void)fclose(patch->output);
    buffer_free(&patch->file.text);
    free(patch->batch);
    free(patch->line);
}

bool patch_cut_line(struct slice *rest, struct slice *line, enum line_kind *kind)
{
    if (!slice_cut(rest, '\n', line))
        return false;
    if (slice_starts(*line, FILE_START))
        *kind = LINE_HEADING;
    else if (slice_starts(*line, "@@"))
        *kind = LINE_HUNK;
    else if (*kind != LINE_HEADING)
        *kind = slice_starts(*line, "+")   ? LINE_ADDED
                : slice_starts(*line, "-") ? LINE_REMOVED
                                           : LINE_CONTEXT;
    return true;
}

void patch_add_visible(struct buffer *text, struct slice line)
{
    for (struct slice piece; line.length > 0;) {
        const bool has_tab = slice_cut(&line, '\t', &piece);
        buffer_add_visible(text, piece);
        if (has_tab)
            buffer_add_byte(text, '\t');
    }
}
