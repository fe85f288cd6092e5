/* The files of a draft's repository that postern reads itself, and git's --raw output. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/workspace/changes/history.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const files[] = {"HEAD", "packed-refs", "logs/refs/stash", "refs/heads/a"};
    char path[] = "/tmp/postern-fuzz-XXXXXX";
    AUTO_CLOSE int folder = mkdtemp(path) != NULL ? open(path, O_RDONLY | O_DIRECTORY) : -1;
    AUTO_REFS struct refs none = {0}, refs = {0};
    AUTO_LIST struct list moves = {0};
    struct slice rest = {(const char *)data, size}, part;
    struct raw_line line;
    uint64_t freed = 0;

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        (void)slice_cut(&rest, '|', &part);
        if (!tree_write(folder, files[i], part, 0600))
            abort();
    }
    if (!refs_read(folder, folder, &refs) || !tree_remove(AT_FDCWD, path, &freed))
        abort();
    refs_list_moves(&none, &refs, &moves);
    /* These become words and lines of input for git, in which they must stay one word. */
    for (size_t i = 0; i < moves.count; i++) {
        if (moves.at[i][0] == '-' || moves.at[i][strcspn(moves.at[i], " \t\r\n^:")] != '\0')
            abort();
    }
    while (slice_cut(&rest, '\0', &part))
        (void)history_parse_raw(part, &rest, &line);
    return 0;
}
