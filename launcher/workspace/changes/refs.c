#include "launcher/workspace/changes/refs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/workspace/changes/cursor.h"
#include "launcher/workspace/changes/walk.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

#define STASH "refs/stash"

enum {
    SHA1_DIGITS = 40,
    SHORT_DIGITS = 10,
    LIST_FILE_MAX = 64 << 20,
};

static bool is_id(struct slice text)
{
    bool is_null = true;

    for (size_t i = 0; i < text.length; i++) {
        if (!slice_has(slice_of("0123456789abcdef"), text.at[i]))
            return false;
        is_null &= text.at[i] == '0';
    }
    return !is_null && (text.length == SHA1_DIGITS || text.length == REF_ID_MAX);
}

/* The rules of git-check-ref-format(1). */
static bool is_name(struct slice name)
{
    static const char *const barred[] = {"..", "//", "/.", "@{", ".lock/"};

    for (size_t i = 0; i < name.length; i++) {
        if ((unsigned char)name.at[i] <= ' ' || slice_has(slice_of("~^:?*[\\\x7f"), name.at[i]))
            return false;
    }
    if (!slice_starts(name, "refs/") || name.length > REF_NAME_MAX)
        return false;
    for (size_t i = 0; i < COUNT_OF(barred); i++) {
        if (memmem(name.at, name.length, barred[i], strlen(barred[i])) != NULL)
            return false;
    }
    return !slice_ends(name, ".lock") && !slice_ends(name, "/") && !slice_ends(name, ".");
}

static struct slice first_line(const struct buffer *content)
{
    return slice_trim((struct slice){buffer_text(content), strcspn(buffer_text(content), "\r\n")});
}

static void add(struct list *lines, struct slice name, struct slice id)
{
    if (is_name(name) && is_id(id))
        list_printf(lines, "%.*s %.*s", SLICE_ARGS(name), SLICE_ARGS(id));
}

/* A file that is missing, or is no regular file, reads as empty. */
static bool read_file(int folder, const char *path, size_t most, struct buffer *content)
{
    AUTO_CURSOR struct cursor cursor = CURSOR(folder);

    return place_read(cursor_find(&cursor, path), most, content) || errno == ENOENT ||
           errno == ENOTDIR || errno == ELOOP || errno == EINVAL;
}

static int compare_lines(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void sort(struct list *lines)
{
    if (lines->count > 1)
        qsort(lines->at, lines->count, sizeof(*lines->at), compare_lines);
}

/* The id in the first of `count` sorted lines that starts with `name` and `then`; or NULL. */
static const char *find(const struct list *lines, size_t count, struct slice name, char then)
{
    char start[PATH_MAX];
    const size_t length = (size_t)snprintf(start, sizeof(start), "%.*s%c", SLICE_ARGS(name), then);

    for (size_t low = 0, high = length < sizeof(start) ? count : 0; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const int order = strncmp(lines->at[middle], start, length);
        if (order == 0)
            return strchr(lines->at[middle], ' ') + 1;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static bool read_loose(int common, const char *top, struct refs *refs)
{
    AUTO_WALK struct walk walk = {.root = common};

    if (!walk_enter(&walk, top)) {
        refs->has_links |= errno == ELOOP;
        return errno == ENOENT || errno == ELOOP || errno == ENOTDIR;
    }
    for (const struct node *node; (node = walk_next(&walk)) != NULL;) {
        AUTO_BUFFER struct buffer content = {0};
        refs->has_links |= S_ISLNK(node->mode);
        if (S_ISDIR(node->mode) && !walk_enter(&walk, node->path))
            return false;
        if (!S_ISREG(node->mode) || !is_name(slice_of(node->path)) ||
            node->original.size > PATH_MAX)
            continue;
        if (!read_file(common, node->path, PATH_MAX, &content))
            return false;
        add(&refs->lines, slice_of(node->path), first_line(&content));
    }
    return true;
}

static bool read_packed(int common, struct refs *refs)
{
    AUTO_BUFFER struct buffer content = {0};
    const size_t loose = refs->lines.count;

    sort(&refs->lines);
    if (!read_file(common, "packed-refs", LIST_FILE_MAX, &content))
        return false;
    for (struct slice rest = buffer_slice(&content), name, id; rest.length > 0;) {
        (void)slice_cut(&rest, '\n', &name);
        if (slice_cut(&name, ' ', &id) && find(&refs->lines, loose, name, ' ') == NULL)
            add(&refs->lines, name, id);
    }
    return true;
}

/* All but the newest entry of the stash exist only in its log. They count from the oldest. */
static bool read_stash(int common, struct refs *refs)
{
    AUTO_BUFFER struct buffer content = {0};
    size_t number = 0;

    if (!read_file(common, "logs/" STASH, LIST_FILE_MAX, &content))
        return false;
    for (struct slice rest = buffer_slice(&content), line, previous, id;
         slice_cut(&rest, '\n', &line) && rest.length > 0;) {
        if (slice_cut(&line, ' ', &previous) && slice_cut(&line, ' ', &id) && is_id(id))
            list_printf(&refs->lines, STASH "-%zu %.*s", ++number, SLICE_ARGS(id));
    }
    return true;
}

bool refs_read(int folder, int common, struct refs *refs)
{
    AUTO_BUFFER struct buffer content = {0};

    if (folder < 0 || common < 0)
        return true;
    if (faccessat(common, "reftable", F_OK, 0) == 0) {
        errno = ENOTSUP;
        return false;
    }
    if (!read_file(folder, "HEAD", PATH_MAX, &content) || !read_loose(common, "refs", refs) ||
        !read_loose(common, "logs", refs) || !read_packed(common, refs) ||
        !read_stash(common, refs))
        return false;
    sort(&refs->lines);

    struct slice head = first_line(&content);
    if (slice_starts(head, "ref: " REFS_BRANCHES) && is_name(slice_skip(head, strlen("ref: ")))) {
        (void)slice_copy(slice_skip(head, strlen("ref: ")), refs->branch, sizeof(refs->branch));
        head = slice_of(refs_find(refs, refs->branch));
    }
    if (is_id(head))
        (void)slice_copy(head, refs->head, sizeof(refs->head));
    refs->exists = content.length > 0;
    errno = ENOMEM;
    return !refs->lines.failed;
}

bool refs_read_at(int tree, const char *path, struct refs *refs)
{
    AUTO_CLOSE int folder = tree_open(tree, path);

    return (folder >= 0 || walk_is_barred(errno)) && refs_read(folder, folder, refs);
}

const char *refs_find(const struct refs *refs, const char *name)
{
    const char *id = find(&refs->lines, refs->lines.count, slice_of(name), ' ');

    return id != NULL ? id : "";
}

bool refs_clash(const struct refs *refs, const char *name)
{
    const struct list *lines = &refs->lines;

    for (const char *end = name; *end != '\0';) {
        end = strchrnul(end + 1, '/');
        if (find(lines, lines->count, (struct slice){name, (size_t)(end - name)}, ' ') != NULL)
            return true;
    }
    return find(lines, lines->count, slice_of(name), '/') != NULL;
}

/* An entry of the stash changes its name when another is pushed, and is still the same entry. */
static bool has_stashed(const struct refs *refs, const char *id)
{
    for (size_t i = 0; i < refs->lines.count; i++) {
        const struct slice line = slice_of(refs->lines.at[i]);
        if (slice_starts(line, STASH) && slice_ends(line, id))
            return true;
    }
    return false;
}

/* Lists the refs of `one` that `other` lacks, or with `is_after` has at another id too. */
static void list_differing(const struct refs *one, const struct refs *other, bool is_after,
                           struct list *moves)
{
    char name[REF_NAME_MAX + 1];

    for (size_t i = 0; i < one->lines.count; i++) {
        const char *line = one->lines.at[i], *id = strchr(line, ' ') + 1;
        (void)slice_copy((struct slice){line, (size_t)(id - line) - 1}, name, sizeof(name));

        const bool is_stash = slice_starts(slice_of(name), STASH);
        const char *other_id =
            is_stash ? (has_stashed(other, id) ? id : "") : refs_find(other, name);
        if (path_within(name, "refs/remotes") ||
            (is_after ? strcmp(id, other_id) == 0 : other_id[0] != '\0'))
            continue;
        list_add(moves, slice_of(name));
        list_add(moves, slice_of(is_after ? other_id : id));
        list_add(moves, slice_of(is_after ? id : ""));
    }
}

void refs_list_moves(const struct refs *before, const struct refs *after, struct list *moves)
{
    const char *old_head = before->branch[0] != '\0' ? before->branch : before->head;
    const char *new_head = after->branch[0] != '\0' ? after->branch : after->head;

    list_differing(after, before, true, moves);
    list_differing(before, after, false, moves);
    if (strcmp(old_head, new_head) != 0) {
        list_add(moves, slice_of("HEAD"));
        list_add(moves, slice_of(old_head));
        list_add(moves, slice_of(new_head));
    }
}

struct slice refs_short(const char *name_or_id)
{
    const struct slice text = slice_of(name_or_id);

    if (is_id(text))
        return (struct slice){text.at, SHORT_DIGITS};
    return slice_skip(text, slice_starts(text, REFS_BRANCHES) ? strlen(REFS_BRANCHES) : 0);
}

void refs_free(struct refs *refs)
{
    list_free(&refs->lines);
}
