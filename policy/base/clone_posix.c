#include <errno.h>
#include <unistd.h>

#include "policy/base/clone.h"
#include "policy/base/content.h"

enum {
    BLOCK_BYTES = 512
};

bool clone_content(int from, const struct stat *status, int to)
{
    if (status->st_blocks * BLOCK_BYTES >= status->st_size)
        return content_copy_range(from, to, 0, status->st_size);
    for (off_t start, end = 0; end < status->st_size;) {
        start = lseek(from, end, SEEK_DATA);
        if (start < 0 && errno == ENXIO)
            break;
        end = start < 0 ? -1 : lseek(from, start, SEEK_HOLE);
        if (end < 0 || lseek(to, start, SEEK_SET) < 0 || !content_copy_range(from, to, start, end))
            return false;
    }
    return ftruncate(to, status->st_size) == 0;
}
