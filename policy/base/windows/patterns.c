/* fnmatch and glob. */
#include "policy/base/path.h"

static int folded(char byte)
{
    return tolower((unsigned char)byte);
}

static char take_literal(const char **pattern)
{
    *pattern += (*pattern)[0] == '\\' && (*pattern)[1] != '\0';
    return *(*pattern)++;
}

/* `pattern` is just after a "[". Returns what follows the set, or NULL if nothing closes it. */
static const char *match_set(const char *pattern, char byte, bool *matches)
{
    const bool is_negated = *pattern == '!' || *pattern == '^';
    const int lower = folded(byte), upper = toupper(lower);
    bool is_member = false;

    pattern += is_negated;
    do {
        if (*pattern == '\0')
            return NULL;

        const int first = (unsigned char)take_literal(&pattern);
        int last = first;
        if (pattern[0] == '-' && pattern[1] != ']' && pattern[1] != '\0') {
            pattern++;
            last = (unsigned char)take_literal(&pattern);
        }
        is_member |= (lower >= first && lower <= last) || (upper >= first && upper <= last);
    } while (*pattern != ']');
    *matches = is_member != is_negated;
    return pattern + 1;
}

/* Whether no wildcard may stand for the byte at `at`. */
static bool is_reserved(const char *name, const char *at, int flags)
{
    const bool has_folders = (flags & FNM_PATHNAME) != 0;

    return (has_folders && *at == '/') || ((flags & FNM_PERIOD) != 0 && *at == '.' &&
                                           (at == name || (has_folders && at[-1] == '/')));
}

/* Moves past one element of the pattern, which is not a star. */
static bool match_byte(const char **pattern, char byte, bool needs_literal)
{
    bool matches = true;
    const char *after = NULL;

    if (**pattern == '?')
        after = *pattern + 1;
    else if (**pattern == '[')
        after = match_set(*pattern + 1, byte, &matches);
    if (after == NULL)
        return **pattern != '\0' && folded(take_literal(pattern)) == folded(byte);
    *pattern = after;
    return matches && !needs_literal;
}

/* Goes back to the last star only, which is enough, and keeps the cost quadratic at worst. */
int fnmatch(const char *pattern, const char *name, int flags)
{
    const char *after_star = NULL, *starred = NULL;

    for (const char *at = name;;) {
        if (*pattern == '*') {
            if (*at == '.' && is_reserved(name, at, flags))
                return FNM_NOMATCH;
            after_star = ++pattern;
            starred = at;
        } else if (*pattern == '\0' && (*at == '\0' || (*at == '/' && (flags & FNM_LEADING_DIR)))) {
            return 0;
        } else if (*at != '\0' && match_byte(&pattern, *at, is_reserved(name, at, flags))) {
            at++;
        } else if (starred != NULL && *starred != '\0' && !is_reserved(name, starred, flags)) {
            pattern = after_star;
            at = ++starred;
        } else {
            return FNM_NOMATCH;
        }
    }
}

/* Replaces each of `paths` by those of its children that match. */
static void descend(struct list *paths, const char *wanted)
{
    AUTO_LIST struct list folders = *paths;
    const bool is_literal = !path_has_wildcards(wanted) && strchr(wanted, '\\') == NULL;
    char path[PATH_MAX];

    *paths = (struct list){.failed = folders.failed};
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_LIST struct list children = {0};
        if (!is_literal)
            path_list_children(folders.at[i], &children);
        else if (path_join(path, folders.at[i], wanted) && access(path, F_OK) == 0)
            list_add(paths, slice_of(path));
        for (size_t each = 0; each < children.count; each++)
            if (fnmatch(wanted, path_name(children.at[each]), FNM_PERIOD) == 0)
                list_add(paths, slice_of(children.at[each]));
        paths->failed |= children.failed;
    }
}

int glob(const char *pattern, int flags, void *unused, glob_t *found)
{
    struct list paths = {0};
    char name[PATH_MAX];

    (void)flags;
    (void)unused;
    list_add(&paths, slice_of("/"));
    for (struct slice rest = slice_of(pattern), word; rest.length > 0;) {
        (void)slice_cut(&rest, '/', &word);
        paths.failed |= !slice_copy(word, name, sizeof(name));
        if (word.length > 0)
            descend(&paths, name);
    }
    *found = (glob_t){paths.count, paths.at};
    if (paths.failed)
        return GLOB_NOSPACE;
    return paths.count > 0 ? 0 : GLOB_NOMATCH;
}

void globfree(glob_t *found)
{
    list_free(&(struct list){.at = found->gl_pathv, .count = found->gl_pathc});
}
