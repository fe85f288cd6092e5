#include "launcher/linux/guards/narrow.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/landlock.h>
#include <seccomp.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher/linux/guards/filter.h"
#include "launcher/linux/guards/landlock.h"
#include "policy/base/storage.h"

/* Spelled out here, since the kernel that runs postern is often newer than the headers. */
enum {
    WRITE_FILE = LANDLOCK_ACCESS_FS_WRITE_FILE | 1 << 14, /* with truncation */
    /* And every right from REMOVE_DIR to REFER. */
    WRITE_FOLDER = WRITE_FILE | ((1 << 14) - LANDLOCK_ACCESS_FS_REMOVE_DIR),
};

bool narrow_is_possible(void)
{
    return landlock_abi() >= LANDLOCK_ABI_TRUNCATE;
}

static bool grant(int ruleset, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0)
        return true;

    const struct landlock_path_beneath_attr rule = {
        S_ISDIR(status.st_mode) ? WRITE_FOLDER : WRITE_FILE, fd};
    return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

bool narrow_writes(const struct list *writable, struct fault *fault)
{
    const uint64_t handled = WRITE_FOLDER;
    AUTO_CLOSE int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
    bool is_built = ruleset >= 0;

    for (size_t i = 0; is_built && i < writable->count; i++)
        is_built = grant(ruleset, writable->at[i]);
    return (is_built || fault_errno(fault, "cannot create the Landlock rules")) &&
           landlock_enforce(ruleset, fault);
}

bool narrow_metadata(struct fault *fault)
{
    static const int calls[] = {SCMP_SYS(chmod),        SCMP_SYS(fchmod),
                                SCMP_SYS(fchmodat),     NR_FCHMODAT2,
                                SCMP_SYS(chown),        SCMP_SYS(lchown),
                                SCMP_SYS(fchown),       SCMP_SYS(fchownat),
                                SCMP_SYS(chown32),      SCMP_SYS(lchown32),
                                SCMP_SYS(fchown32),     SCMP_SYS(utime),
                                SCMP_SYS(utimes),       SCMP_SYS(futimesat),
                                SCMP_SYS(utimensat),    SCMP_SYS(utimensat_time64),
                                SCMP_SYS(setxattr),     SCMP_SYS(lsetxattr),
                                SCMP_SYS(fsetxattr),    NR_SETXATTRAT,
                                SCMP_SYS(removexattr),  SCMP_SYS(lremovexattr),
                                SCMP_SYS(fremovexattr), NR_REMOVEXATTRAT,
                                NR_FILE_SETATTR};
    static const uint32_t requests[] = {FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int result = filter != NULL ? 0 : -ENOMEM;

    for (size_t i = 0; result == 0 && i < COUNT_OF(calls); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EROFS), calls[i], 0);
    for (size_t i = 0; result == 0 && i < COUNT_OF(requests); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EROFS), SCMP_SYS(ioctl), 1,
                                  SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, requests[i]));
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    errno = -result;
    return result == 0 || fault_errno(fault, "cannot install the system call filter");
}
