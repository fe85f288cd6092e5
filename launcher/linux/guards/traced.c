#include "launcher/linux/guards/traced.h"

#include <seccomp.h>
#include <sys/syscall.h>

#include "launcher/linux/guards/filter.h"
#include "policy/base/slice.h"

/* clang-format off */
#define PATH(name, kind, path) {SCMP_SYS(name), ATTEMPT_##kind, TRACED_NONE, path, TRACED_PLAIN, 0}
#define AT(name, kind, base) {SCMP_SYS(name), ATTEMPT_##kind, base, (base) + 1, TRACED_PLAIN, 0}

const struct traced_call traced_calls[] = {
    {SCMP_SYS(openat), ATTEMPT_READ, 0, 1, TRACED_OPEN, 0},
    {SCMP_SYS(open), ATTEMPT_READ, TRACED_NONE, 0, TRACED_OPEN, 0},
    {SYS_openat2, ATTEMPT_READ, 0, 1, TRACED_OPENAT2, 0},
    {SCMP_SYS(newfstatat), ATTEMPT_LOOK, 0, 1, TRACED_PLAIN, 3},
    {SCMP_SYS(fstatat64), ATTEMPT_LOOK, 0, 1, TRACED_PLAIN, 3},
    {SCMP_SYS(statx), ATTEMPT_LOOK, 0, 1, TRACED_PLAIN, 2},
    {SCMP_SYS(connect), ATTEMPT_CONNECT, TRACED_NONE, 1, TRACED_SOCKET, 0},
    {SCMP_SYS(bind), ATTEMPT_MAKE, TRACED_NONE, 1, TRACED_SOCKET, 0},
    {NR_FCHMODAT2, ATTEMPT_WRITE, 0, 1, TRACED_PLAIN, 0},

    PATH(stat, LOOK, 0), PATH(lstat, LOOK, 0), PATH(stat64, LOOK, 0), PATH(lstat64, LOOK, 0),
    PATH(access, LOOK, 0), AT(faccessat, LOOK, 0), AT(faccessat2, LOOK, 0),
    PATH(readlink, LOOK, 0), AT(readlinkat, LOOK, 0), PATH(chdir, LOOK, 0),
    PATH(execve, READ, 0), AT(execveat, READ, 0),

    PATH(truncate, WRITE, 0), PATH(chmod, WRITE, 0), AT(fchmodat, WRITE, 0), PATH(chown, WRITE, 0),
    AT(fchownat, WRITE, 0), AT(utimensat, WRITE, 0), PATH(creat, CREATE, 0),
    PATH(mkdir, MAKE, 0), AT(mkdirat, MAKE, 0), PATH(mknod, MAKE, 0), AT(mknodat, MAKE, 0),
    PATH(symlink, MAKE, 1), AT(symlinkat, MAKE, 1),
    PATH(link, READ, 0), PATH(link, MAKE, 1), AT(linkat, READ, 0), AT(linkat, MAKE, 2),
    PATH(unlink, REMOVE, 0), AT(unlinkat, REMOVE, 0), PATH(rmdir, REMOVE, 0),
    PATH(rename, REMOVE, 0), AT(renameat, REMOVE, 0), AT(renameat2, REMOVE, 0),
    PATH(rename, REPLACE, 1), AT(renameat, REPLACE, 2), AT(renameat2, REPLACE, 2),
};
/* clang-format on */

const size_t traced_call_count = COUNT_OF(traced_calls);
