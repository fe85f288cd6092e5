#include "proxy/process/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "policy/base/storage.h"
#include "proxy/process/syscalls_linux.h"

/* Newer than some of the kernel headers that this builds against. */
enum {
    ABI_WITH_SCOPES = 6,
    ABI_WITH_SOCKET_FILES = 9,
    ACCESS_OF_FIRST_ABI = (1 << 13) - 1,
    ACCESS_SOCKET_FILE = 1 << 16,
    SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 3,
};

struct ruleset {
    uint64_t handled_files, handled_network, scoped;
};

/* The resolver's files and modules. Folders, since their files get replaced by renaming. */
static const char *const readable[] = {
    "/etc",  "/usr", "/lib", "/lib64", "/nix/store", "/gnu/store", "/run/systemd/resolve",
#ifdef POSTERN_SANITIZED
    "/proc",
#endif
};

/* The daemons that the C library may ask for a name. */
static const char *const resolver_sockets[] = {
    "/run/systemd/resolve",
    "/run/nscd",
    "/run/avahi-daemon",
};

/* A path that is missing needs no rule. */
static bool grant(int ruleset, const char *path, uint64_t access)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    const struct landlock_path_beneath_attr rule = {.allowed_access = access, .parent_fd = fd};

    return fd < 0 ||
           syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

/* Each system keeps the real resolv.conf somewhere else, often in a folder of its own. */
static bool grant_resolver_file(int ruleset)
{
    char path[PATH_MAX];

    if (realpath("/etc/resolv.conf", path) == NULL || slice_starts(slice_of(path), "/etc/"))
        return true;

    char *last = strrchr(path, '/');
    if (last != strchr(path, '/') && last != strchr(path + 1, '/'))
        *last = '\0';
    return grant(ruleset, path, LANDLOCK_ACCESS_FS_READ_FILE);
}

static bool restrict_files(long abi)
{
    const bool guards_sockets = abi >= ABI_WITH_SOCKET_FILES;
    const struct ruleset handled = {
        .handled_files = ACCESS_OF_FIRST_ABI | (guards_sockets ? ACCESS_SOCKET_FILE : 0),
        .scoped = abi >= ABI_WITH_SCOPES ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS : 0,
    };
    AUTO_CLOSE int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);

    if (ruleset < 0 || !grant_resolver_file(ruleset))
        return false;
    for (size_t i = 0; i < COUNT_OF(readable); i++)
        if (!grant(ruleset, readable[i], LANDLOCK_ACCESS_FS_READ_FILE))
            return false;
    for (size_t i = 0; guards_sockets && i < COUNT_OF(resolver_sockets); i++)
        if (!grant(ruleset, resolver_sockets[i], ACCESS_SOCKET_FILE))
            return false;
    return syscall(SYS_landlock_restrict_self, ruleset, 0) == 0;
}

static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    const struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && syscall(SYS_capset, &header, none) == 0;
}

static long landlock_version(void)
{
    const long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

#ifdef POSTERN_TEST_HOOKS
    const char *cap = getenv("POSTERN_TEST_LANDLOCK_ABI");
    if (cap != NULL && strtol(cap, NULL, 10) < abi)
        return strtol(cap, NULL, 10);
#endif
    return abi;
}

const char *confine_shortfall(void)
{
    if (landlock_version() > 0)
        return NULL;
    return "this host has no Landlock, so the proxy process can read what its user can; give it a "
           "user of its own";
}

bool confine_restrict(struct fault *fault)
{
    const long abi = landlock_version();

    if (!drop_capabilities())
        return fault_errno(fault, "cannot confine the proxy: dropping privileges");
    if (abi > 0 && !restrict_files(abi))
        return fault_errno(fault, "cannot confine the proxy: Landlock");
    /* An unguarded Unix socket could reach a daemon that runs programs. */
    if (!syscalls_restrict(abi >= ABI_WITH_SOCKET_FILES))
        return fault_errno(fault, "cannot confine the proxy: seccomp");
    return true;
}
