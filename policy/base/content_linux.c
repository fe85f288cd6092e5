#include <errno.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "policy/base/content.h"

bool content_copy_range(int from, int to, off_t start, off_t end)
{
    bool same_file_system = true;

    while (start < end) {
        const size_t wanted = (size_t)(end - start);
        const ssize_t moved = same_file_system ? copy_file_range(from, &start, to, NULL, wanted, 0)
                                               : sendfile(to, from, &start, wanted);
        if (moved == 0)
            return true;
        if (moved > 0 || errno == EINTR)
            continue;
        if (!same_file_system)
            return false;
        same_file_system = false;
    }
    return true;
}
