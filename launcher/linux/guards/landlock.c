#include "launcher/linux/guards/landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/landlock.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "policy/base/path.h"
#include "policy/base/storage.h"

/* Spelled out here, since the kernel that runs postern is often newer than the headers. */
enum {
    FS_FIRST_ABI = (1 << 13) - 1,
    FS_REFER = 1 << 13,
    FS_TRUNCATE = 1 << 14,
    FS_IOCTL = 1 << 15,
    FS_RESOLVE_UNIX = 1 << 16,
    NET_BIND_TCP = 1 << 0,
    NET_CONNECT_TCP = 1 << 1,
    SCOPE_ABSTRACT_UNIX = 1 << 0,
    SCOPE_SIGNAL = 1 << 1,
};

struct ruleset_attributes {
    uint64_t files, network, scopes;
};

#define FS_READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define FS_WRITE (LANDLOCK_ACCESS_FS_WRITE_FILE | FS_TRUNCATE | FS_IOCTL)
/* The kernel refuses other rights on anything but a folder. */
#define FS_OF_FILES \
    (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE | FS_WRITE | FS_RESOLVE_UNIX)

static const uint64_t rights[] = {
    [FILES_LIST] = LANDLOCK_ACCESS_FS_READ_DIR, [FILES_READ] = FS_READ | LANDLOCK_ACCESS_FS_EXECUTE,
    [FILES_DEVICE] = FS_READ | FS_WRITE,        [FILES_WRITE] = FS_FIRST_ABI | FS_REFER | FS_WRITE,
    [FILES_CONNECT] = FS_RESOLVE_UNIX,
};

struct builder {
    int ruleset;
    uint64_t handled;
};

int landlock_abi(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

#ifdef POSTERN_TEST_HOOKS
    const char *cap = getenv("POSTERN_TEST_LANDLOCK_ABI");
    if (cap != NULL && strtol(cap, NULL, 10) < abi)
        abi = strtol(cap, NULL, 10);
#endif
    return abi > 0 ? (int)abi : 0;
}

/* ABI 1 forbids every move between folders, so it is used only in the fallback, which needs it. */
bool landlock_applies(const struct guards *guards)
{
    return guards->landlock_abi >= (guards->shares_host ? 1 : LANDLOCK_ABI_REFER);
}

static struct ruleset_attributes choose_attributes(const struct guards *guards)
{
    const int abi = guards->landlock_abi;
    struct ruleset_attributes attributes = {.files = FS_FIRST_ABI};

    if (abi >= LANDLOCK_ABI_REFER)
        attributes.files |= FS_REFER;
    if (abi >= LANDLOCK_ABI_TRUNCATE)
        attributes.files |= FS_TRUNCATE;
    if (abi >= LANDLOCK_ABI_IOCTL)
        attributes.files |= FS_IOCTL;
    if (guards->unix_guard == UNIX_BY_LANDLOCK)
        attributes.files |= FS_RESOLVE_UNIX;
    /* No port is granted: the broker binds and connects every socket. */
    if (abi >= LANDLOCK_ABI_TCP && guards_broker_network(guards))
        attributes.network = NET_BIND_TCP | NET_CONNECT_TCP;
    if (abi >= LANDLOCK_ABI_SCOPES)
        attributes.scopes = SCOPE_ABSTRACT_UNIX | SCOPE_SIGNAL;
    return attributes;
}

static bool add_rule(const struct builder *builder, int fd, uint64_t access)
{
    const struct landlock_path_beneath_attr rule = {access & builder->handled, fd};

    return rule.allowed_access == 0 || syscall(SYS_landlock_add_rule, builder->ruleset,
                                               LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

/* On a folder, the right to connect would open every socket that is later put beneath it. */
static bool grant(void *context, int fd, bool is_folder, enum files_right right)
{
    return add_rule(context, fd,
                    rights[right] & (is_folder ? ~(uint64_t)FS_RESOLVE_UNIX : FS_OF_FILES));
}

/* /dev/stdout and its kin open the stream's file afresh. They get what the stream has, no more. */
static bool grant_stream(const struct builder *builder, int fd)
{
    const int flags = fcntl(fd, F_GETFL);
    uint64_t access = 0;

    if (flags < 0 || (flags & O_PATH))
        return true;
    if ((flags & O_ACCMODE) != O_WRONLY)
        access |= LANDLOCK_ACCESS_FS_READ_FILE;
    if ((flags & O_ACCMODE) != O_RDONLY)
        access |= FS_WRITE;
    /* Pipes and sockets take no rules, and need none. */
    return add_rule(builder, fd, access) || errno == EBADFD;
}

/* For postern's own paths, and the system's, whose links can be trusted. */
static bool grant_path(const struct builder *builder, const char *path, uint64_t access)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);

    return fd < 0 ? errno == ENOENT : add_rule(builder, fd, access);
}

/* The caller closes the builder's ruleset, whatever the result. */
static bool add_common_rules(struct builder *builder, const struct ruleset_attributes *attributes,
                             const struct files *files, struct fault *fault)
{
    builder->handled = attributes->files;
    builder->ruleset =
        (int)syscall(SYS_landlock_create_ruleset, attributes, sizeof(*attributes), 0);
    if (builder->ruleset < 0)
        return fault_errno(fault, "cannot create the Landlock rules");
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (!grant_stream(builder, fd))
            return fault_errno(fault, "cannot add a Landlock rule for descriptor %d", fd);
    return files_grant(files, grant, builder, fault);
}

bool landlock_build(const struct guards *guards, const struct files *files, int *ruleset,
                    struct fault *fault)
{
    const struct ruleset_attributes attributes = choose_attributes(guards);
    struct builder builder;

    if (!landlock_applies(guards))
        return true;
    const bool added = add_common_rules(&builder, &attributes, files, fault);
    *ruleset = builder.ruleset;
    /* The command may connect to postern's own socket, whose server is outside these rules. */
    return added && (grant_path(&builder, files_socket_path(files), FS_RESOLVE_UNIX) ||
                     fault_errno(fault, "cannot add a Landlock rule for postern's socket"));
}

/* The program itself has no name here, and a library that the kernel supplies has no path. */
static int grant_library(struct dl_phdr_info *library, size_t size, void *builder)
{
    const char *path = library->dlpi_name[0] == '\0' ? "/proc/self/exe" : library->dlpi_name;

    (void)size;
    return strchr(path, '/') != NULL &&
           !grant_path(builder, path, rights[FILES_READ] & FS_OF_FILES);
}

bool landlock_confine_broker(const struct guards *guards, const struct files *files,
                             struct fault *fault)
{
    struct ruleset_attributes attributes = choose_attributes(guards);
    char socket_folder[PATH_MAX];
    struct builder builder;

    /* The broker connects for the command, and init lists folders to make the command's rules. */
    attributes.network = 0;
    attributes.files &= ~(uint64_t)LANDLOCK_ACCESS_FS_READ_DIR;

    const bool added = add_common_rules(&builder, &attributes, files, fault);
    AUTO_CLOSE int ruleset = builder.ruleset;
    if (!added)
        return false;
    if (dl_iterate_phdr(grant_library, &builder) != 0 || !grant_path(&builder, "/proc", FS_READ) ||
        !grant_path(&builder, "/dev/pts", rights[FILES_DEVICE]) ||
        !slice_copy(slice_of(files_socket_path(files)), socket_folder, sizeof(socket_folder)) ||
        !path_up(socket_folder) ||
        !grant_path(&builder, socket_folder, LANDLOCK_ACCESS_FS_MAKE_SOCK))
        return fault_errno(fault, "cannot add a Landlock rule for the broker");
    return landlock_enforce(ruleset, fault);
}

bool landlock_enforce(int ruleset, struct fault *fault)
{
    if (ruleset < 0 || syscall(SYS_landlock_restrict_self, ruleset, 0) == 0)
        return true;
    if (errno == E2BIG)
        return fault_set(fault,
                         "Landlock allows no more nested sandboxes: run postern further out");
    return fault_errno(fault, "cannot enforce the Landlock rules");
}
