/* Says at launch what a writable repository costs, and which hidden files will trip git up. */
#include <string.h>

#include "policy/config/storage.h"
#include "policy/files/propose.h"

enum {
    INDEX_MAX = 64 << 20,
    TRACKED_LOOKS_MAX = 32,
};

static bool read_index(const struct plan *plan, struct buffer *index)
{
    char path[PATH_MAX];
    struct fault ignored;

    return path_join(path, plan->git_folder, "index") &&
           storage_read(path, INDEX_MAX, index, &ignored);
}

/* Up to version 3, an entry with no flag, such as skip-worktree, ends in a length and its name. */
static bool is_tracked(const struct buffer *index, const char *name)
{
    const size_t length = strlen(name);
    char end[2 + PATH_MAX] = {(char)(length >> CHAR_BIT), (char)length};

    return slice_copy(slice_of(name), end + 2, PATH_MAX) &&
           memmem(buffer_text(index), index->length, end, 2 + length + 1) != NULL;
}

void propose_git_warnings(struct plan *plan)
{
    const char *workspace = plan->policy->places.workspace;
    AUTO_BUFFER struct buffer index = {0};
    size_t looks = 0;

    if (!plan->git_writable)
        return;
    list_add(&plan->warnings,
             slice_of("git is writable, which is weaker: hooks and config stay read-only, but the "
                      "command can rewrite history and leave state that git acts on later"));
    for (size_t i = 0; plan->git_folder[0] != '\0' && i < plan->count; i++) {
        const struct entry *entry = &plan->entries[i];
        if (entry->kind != ENTRY_HIDE || entry->type != S_IFREG ||
            !path_beneath(entry->path, workspace))
            continue;
        if (looks++ == TRACKED_LOOKS_MAX || (index.length == 0 && !read_index(plan, &index)))
            return;
        const char *name = path_after(entry->path, workspace);
        if (is_tracked(&index, name))
            list_printf(
                &plan->warnings,
                "%s is hidden but tracked, so git add -A, commit -a and stash fail on it: "
                "show it with a read line, or mark it with git update-index --skip-worktree",
                name);
    }
}
