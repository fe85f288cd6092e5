/* What a workspace can supply: a repository's config, and patterns with the names they meet. */
#include <stdlib.h>
#include <string.h>

#include "launcher/workspace/git/settings.h"
#include "policy/base/path.h"
#include "policy/files/pattern.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice input = {(const char *)data, size};
    AUTO_BUFFER struct buffer filtered = {0};
    struct slice rest = input;
    struct slice first;
    char pattern[128];
    char path[128];

    (void)git_settings_hold_credential(input);

    /* The scan must never pass over a name that a pattern would match. */
    (void)slice_cut(&rest, '\n', &first);
    (void)slice_copy(first, pattern, sizeof(pattern));
    (void)slice_copy(rest, path, sizeof(path));
    git_settings_write(slice_of(pattern), git_settings_value(path, "*"), &filtered);
    const char *name = path_name(path);
    if (pattern_matches(pattern, path, true) && name[0] != '\0' && strcmp(name, ".") != 0 &&
        !pattern_may_end_in(pattern, name) && !strstr(pattern, "/."))
        abort();
    return 0;
}
