#include "policy/files/pattern.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "policy/base/naming.h"
#include "policy/files/known.h"

static bool name_matches(struct slice pattern, struct slice name)
{
    char pattern_text[PATH_MAX];
    char name_text[NAME_MAX + 1];
    char folded[2][PATH_MAX] UNZEROED;

    return slice_copy(pattern, pattern_text, sizeof(pattern_text)) &&
           slice_copy(name, name_text, sizeof(name_text)) &&
           (fnmatch(pattern_text, name_text, 0) == 0 ||
            (naming_may_ignore_case && fnmatch(known_fold(pattern_text, folded[0]),
                                               known_fold(name_text, folded[1]), 0) == 0));
}

static struct slice without_end_slashes(const char *pattern)
{
    struct slice text = slice_of(pattern);

    while (slice_ends(text, "/"))
        text.length--;
    return text;
}

static struct slice next_name(struct slice *rest)
{
    struct slice name;

    do
        (void)slice_cut(rest, '/', &name);
    while (rest->length > 0 && (name.length == 0 || slice_is(name, ".")));
    return name;
}

/* Goes back to the last "**" only, which is enough, and keeps the cost quadratic at worst. */
static bool names_match(struct slice pattern, struct slice path)
{
    struct slice retry_pattern = {0};
    struct slice retry_path = {0};

    while (path.length > 0) {
        const struct slice wanted = next_name(&pattern);
        if (slice_is(wanted, "**")) {
            if (pattern.length == 0)
                return true;
            retry_pattern = pattern;
            retry_path = path;
        } else if (wanted.length == 0 || !name_matches(wanted, next_name(&path))) {
            if (retry_path.length == 0)
                return false;
            (void)next_name(&retry_path);
            pattern = retry_pattern;
            path = retry_path;
        }
    }
    return pattern.length == 0;
}

static struct slice last_name(struct slice text)
{
    const char *slash = memrchr(text.at, '/', text.length);

    return slash == NULL ? text : slice_skip(text, (size_t)(slash - text.at) + 1);
}

bool pattern_matches(const char *pattern, const char *relative, bool is_folder)
{
    const struct slice text = without_end_slashes(pattern);

    if (text.length < strlen(pattern) && !is_folder)
        return false;
    if (last_name(text).length == text.length)
        return name_matches(text, last_name(slice_of(relative)));
    return names_match(text, slice_of(relative));
}

bool pattern_may_end_in(const char *pattern, const char *name)
{
    return name_matches(last_name(without_end_slashes(pattern)), slice_of(name));
}
