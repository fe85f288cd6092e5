/*
 * flock. Windows' locks keep others from reading, so this one is on a byte far past any file's end.
 * A folder cannot be locked at all: each has its own byte in one file of the user's.
 */
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/windows/account.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/wide.h"

#define LAST_BYTE (UINT64_C(1) << 62)

static int open_folder_locks(void)
{
    char local[PATH_MAX], folder[PATH_MAX], path[PATH_MAX];
    struct fault unused;

    if (!account_folder(ACCOUNT_LOCAL, local) || !path_join(folder, local, "postern") ||
        !storage_make_folder(folder, &unused) || !path_join(path, folder, "folders.lock"))
        return -1;
    return open(path, O_RDONLY | O_CREAT | O_NOFOLLOW, 0600);
}

int flock(int fd, int operation)
{
    struct descriptor *state = descriptor_state(fd);
    struct stat status;
    uint64_t byte = LAST_BYTE;

    if (fstat(fd, &status) != 0)
        return -1;
    if (S_ISDIR(status.st_mode)) {
        const int locks = state->held_file != 0 ? state->held_file : open_folder_locks();
        if (locks < 0)
            return -1;
        fd = state->held_file = locks;
        byte = (status.st_ino ^ (uint64_t)status.st_dev << 28) % LAST_BYTE;
    }

    /* As on Unix, changing the kind of a lock first gives it up. */
    OVERLAPPED place = {.Offset = (DWORD)byte, .OffsetHigh = (DWORD)(byte >> 32)};
    if (state->is_locked && !UnlockFileEx(descriptor_handle(fd), 0, 1, 0, &place))
        return wide_fail();
    state->is_locked = false;
    if (operation == LOCK_UN)
        return 0;

    const DWORD kind = ((operation & LOCK_EX) != 0 ? LOCKFILE_EXCLUSIVE_LOCK : 0U) |
                       ((operation & LOCK_NB) != 0 ? LOCKFILE_FAIL_IMMEDIATELY : 0U);
    if (!LockFileEx(descriptor_handle(fd), kind, 0, 1, 0, &place))
        return wide_fail();
    state->is_locked = true;
    return 0;
}
