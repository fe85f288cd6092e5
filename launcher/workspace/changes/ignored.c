#include "launcher/workspace/changes/ignored.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "launcher/workspace/changes/git_part.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"
#include "policy/files/known.h"

enum {
    BATCH_PATHS = 4096,
    RULES_FILE_MAX = 1 << 20,
    GROUPS_SEARCHED = 64,
};

/* git is shown only copies of the .gitignore files, so no link or FIFO can mislead or stall it. */
struct asking {
    struct review *review;
    int rules;               /* the clean work tree */
    struct buffer excludes;  /* the -c option for the user's own file of rules */
    struct buffer questions; /* "./PATH", with a slash for a folder, each ending in NUL */
    const char *previous;    /* the last path asked about; so were the folders above it */
    char ignored[PATH_MAX];  /* the last path found to be ignored */
    bool found_any;
};

static bool copy_rules(const struct asking *asking, struct slice folder)
{
    const struct review *review = asking->review;
    AUTO_CURSOR struct cursor from =
        CURSOR(review_is_whole_draft(review) ? review->set->tree : review->tree->folder);
    AUTO_BUFFER struct buffer path = {0}, rules = {0};

    buffer_printf(&path, "%.*s.gitignore", SLICE_ARGS(folder));
    return !place_read(cursor_find(&from, buffer_text(&path)), RULES_FILE_MAX, &rules) ||
           tree_write(asking->rules, buffer_text(&path), buffer_slice(&rules), 0600);
}

static bool add_questions(struct asking *asking, const struct change *change)
{
    const char *path = change->path;

    for (const char *end = strchr(path, '/'); end != NULL; end = strchr(end + 1, '/')) {
        const struct slice folder = {path, (size_t)(end - path) + 1};
        if (strncmp(asking->previous, path, folder.length) == 0)
            continue;
        buffer_printf(&asking->questions, "./%.*s%c", SLICE_ARGS(folder), '\0');
        if (!copy_rules(asking, folder))
            return false;
    }
    buffer_printf(&asking->questions, "./%s%s%c", path, change_has_content(change) ? "" : "/",
                  '\0');
    asking->previous = path;
    return !asking->questions.failed;
}

static bool can_be_ignored(const struct change *change)
{
    return change->part == PART_NONE && change->rule == RULE_FREE;
}

static bool mark_if_within(const struct asking *asking, struct change *change)
{
    if (asking->ignored[0] != '\0' && path_within(change->path, asking->ignored))
        change->ignored = (uint16_t)strlen(asking->ignored);
    return change->ignored != 0;
}

/* The answers are the questions that are ignored, in the same order. */
static bool ask(struct asking *asking, struct change *first, const struct change *end,
                struct fault *fault)
{
    AUTO_BUFFER struct buffer answers = {0};
    const struct git_command command = {.words = GIT_WORDS("-c", buffer_text(&asking->excludes),
                                                           "check-ignore", "--no-index", "-z",
                                                           "--stdin"),
                                        .input = buffer_slice(&asking->questions),
                                        .output = &answers};
    const int status =
        command.input.length > 0 ? clean_git_run(&asking->review->clean, command, fault) : 1;
    struct slice rest = buffer_slice(&answers), answer;
    char next[PATH_MAX] = "";

    for (struct change *change = first; change < end; change++) {
        while (can_be_ignored(change) && !mark_if_within(asking, change)) {
            if (next[0] == '\0' && slice_cut(&rest, '\0', &answer)) {
                answer.length -= slice_ends(answer, "/");
                (void)slice_copy(slice_skip(answer, strlen("./")), next, sizeof(next));
            }
            if (next[0] == '\0' || path_compare(next, change->path) > 0)
                break;
            (void)slice_copy(slice_of(next), asking->ignored, sizeof(asking->ignored));
            next[0] = '\0';
        }
    }
    asking->found_any |= status == 0;
    buffer_truncate(&asking->questions, 0);
    return status == 0 || status == 1;
}

static bool take_repository_rules(struct asking *asking, struct fault *fault)
{
    const struct work_tree *tree = asking->review->tree;
    AUTO_BUFFER struct buffer file = {0}, rules = {0}, path = {0};
    struct fault ignored;
    const struct git_command command = {
        .words = GIT_WORDS("config", "-z", "--path", "core.excludesFile"), .output = &file};

    /* A run may have written the repository's config, so after one only the user's own is read. */
    if (asking->review->set->run != 0 || tree->git_folder[0] == '\0')
        (void)git_run(&tree->git, &command, &ignored);
    else
        (void)work_tree_ask_git(tree, command.words, &file, &ignored);
    if (tree->git_folder[0] != '\0') {
        buffer_printf(&path, "%s/info/exclude", tree->common_folder);
        (void)storage_read(buffer_text(&path), RULES_FILE_MAX, &rules, &ignored);
    } else {
        for (const char *const *name = known_unscanned; *name != NULL; name++)
            buffer_printf(&rules, "%s/\n", *name);
    }
    /* Without the setting git has a default file, which any other option leaves in force. */
    buffer_printf(&asking->excludes, "%s%s",
                  file.length > 1 ? "core.excludesFile=" : "core.bare=false", buffer_text(&file));

    AUTO_CLOSE int repository = tree_open_host(buffer_text(&asking->review->clean.folder));
    return (repository >= 0 && tree_write(repository, "info/exclude", buffer_slice(&rules), 0600) &&
            copy_rules(asking, slice_of(""))) ||
           fault_errno(fault, "cannot copy git's rules on what to ignore");
}

/* A run may have destroyed the index, and must be undone all the same. */
static void unmark_tracked(struct review *review)
{
    const struct work_tree *tree = review->tree;
    AUTO_BUFFER struct buffer tracked = {0};
    struct fault ignored;

    if (tree->git_folder[0] != '\0' && review->set->run != 0)
        (void)review_list_index(review, tree->git_folder, "index", &tracked);
    else if (tree->git_folder[0] != '\0')
        (void)work_tree_ask_git(tree, GIT_WORDS("ls-files", "--stage", "-z"), &tracked, &ignored);
    for (struct slice rest = buffer_slice(&tracked), path, stage; slice_cut(&rest, '\0', &path);) {
        struct change *change =
            slice_cut(&path, '\t', &stage) ? changes_find(&review->changes, path.at) : NULL;
        if (change != NULL)
            change->ignored = 0;
    }
}

static bool ask_about_all(struct asking *asking, struct fault *fault)
{
    const struct changes *changes = &asking->review->changes;
    struct change *first = changes->at;
    size_t asked = 0;

    for (struct change *change = first; change < changes->at + changes->count; change++) {
        if (!can_be_ignored(change) || mark_if_within(asking, change))
            continue;
        if (!add_questions(asking, change))
            return fault_errno(fault, "cannot copy a .gitignore above %s", change->path);
        if (++asked % BATCH_PATHS != 0)
            continue;
        if (!ask(asking, first, change + 1, fault))
            return false;
        first = change + 1;
    }
    return ask(asking, first, changes->at + changes->count, fault);
}

bool ignored_mark(struct review *review, struct fault *fault)
{
    struct asking asking = {.review = review, .rules = -1, .previous = ""};
    bool needed = false;

    for (size_t i = 0; i < review->changes.count; i++)
        needed |= can_be_ignored(&review->changes.at[i]);
    if (!needed || !review->tree->has_git)
        return true;
    if (!review_prepare_git(review, fault))
        return false;
    asking.rules = open(buffer_text(&review->clean.work_tree), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    const bool marked = take_repository_rules(&asking, fault) && ask_about_all(&asking, fault);
    if (marked && asking.found_any)
        unmark_tracked(review);
    storage_close(&asking.rules);
    buffer_free(&asking.excludes);
    buffer_free(&asking.questions);
    return marked;
}

static bool is_listed(const struct review *review, const struct change *change)
{
    return change->ignored != 0 && change->state != CHANGE_DONE && review_shows(review, change);
}

/* A file that is ignored by its own name goes with the folder that holds it. */
static struct slice folder_of(const struct change *change)
{
    const char *name = path_name(change->path);

    if (change->path[change->ignored] == '/' || !change_has_content(change))
        return (struct slice){change->path, change->ignored};
    return (struct slice){change->path,
                          name > change->path ? (size_t)(name - change->path) - 1 : 0};
}

struct ignored_group *ignored_group(const struct review *review, size_t *count)
{
    const struct changes *changes = &review->changes;
    size_t listed = 0, capacity = 0;
    struct ignored_group *groups = list_grow(NULL, 0, &capacity, sizeof(*groups));

    *count = 0;
    for (size_t i = 0; i < changes->count; i++)
        listed += is_listed(review, &changes->at[i]);
    for (const struct change *change = changes->at;
         groups != NULL && change < changes->at + changes->count; change++) {
        if (!is_listed(review, change))
            continue;

        const struct slice folder = folder_of(change);
        size_t at = *count;
        for (size_t back = 1;
             listed > IGNORED_NAMES_MAX && back <= *count && back <= GROUPS_SEARCHED; back++) {
            const struct slice other = groups[*count - back].path;
            if (other.length == folder.length && memcmp(other.at, folder.at, folder.length) == 0)
                at = *count - back;
        }
        struct ignored_group *grown = list_grow(groups, at, &capacity, sizeof(*groups));
        if (grown == NULL) {
            free(groups);
            return NULL;
        }
        groups = grown;
        if (at == *count)
            groups[(*count)++] = (struct ignored_group){.path = folder, .first = change};
        groups[at].added += change->old_mode == 0;
        groups[at].deleted += change->new_mode == 0;
        groups[at].modified += change->old_mode != 0 && change->new_mode != 0;
    }
    return groups;
}

void ignored_describe(const struct ignored_group *group, bool is_undo, struct buffer *text)
{
    const struct change *first = group->first;
    const size_t restored = group->added + group->modified;

    if (restored + group->deleted == 1) {
        buffer_printf(text, "%s%s: %s", first->path, change_has_content(first) ? "" : "/",
                      !is_undo       ? change_verb(first)
                      : restored > 0 ? "to restore"
                                     : "to remove");
        return;
    }
    buffer_printf(text, "%.*s%s: ", SLICE_ARGS(group->path), group->path.length > 0 ? "/" : "./");
    if (is_undo)
        buffer_printf(text, "%zu to restore, %zu to remove", restored, group->deleted);
    else
        changes_describe_counts(group->added, group->modified, group->deleted, text);
}
