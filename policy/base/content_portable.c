#include <errno.h>
#include <unistd.h>

#include "policy/base/content.h"
#include "policy/base/storage.h"

enum {
    STEP_BYTES = 65536
};

bool content_copy_range(int from, int to, off_t start, off_t end)
{
    char bytes[STEP_BYTES] UNZEROED;

    while (start < end) {
        const size_t wanted = end - start < STEP_BYTES ? (size_t)(end - start) : STEP_BYTES;
        const ssize_t got = pread(from, bytes, wanted, start);
        if (got == 0)
            return true;
        if (got < 0 ? errno != EINTR : !storage_write_fd(to, (struct slice){bytes, (size_t)got}))
            return false;
        start += got > 0 ? got : 0;
    }
    return true;
}
