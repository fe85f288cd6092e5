/* Makes the files that a sandbox has in place of the host's: devices, resolver files, CA roots. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/linux/files/internal.h"
#include "launcher/linux/files/mount.h"
#include "policy/base/tree.h"
#include "policy/files/known.h"
#include "policy/net/roots.h"
#include "policy/net/variables.h"

enum {
    SYSTEM_FILE_MAX = 1 << 20,
};

/* Nothing opens a socket, and programs that load .env "if it is a file" pass it by. */
bool contents_masks(int own)
{
    return mkdirat(own, path_name(MOUNT_EMPTY), 0500) == 0 &&
           mknodat(own, path_name(MOUNT_HIDDEN), S_IFSOCK, 0) == 0 &&
           symlinkat(MOUNT_HIDDEN, own, path_name(MOUNT_HIDDEN_LINK)) == 0;
}

bool contents_terminals(int devices)
{
    static const char *const options[] = {"mode", "620", "ptmxmode", "666", "max", "256", NULL};
    AUTO_CLOSE int target = tree_open(devices, "pts");
    AUTO_CLOSE int terminals = target < 0 ? -1 : mount_new("devpts", options, MOUNT_DEVICES);

    return mount_attach(terminals, target);
}

/* A read-only mount leaves a device writable, but keeps a root caller from changing its mode. */
bool contents_devices(int devices)
{
    static const char *const links[][2] = {
        {"fd", "/proc/self/fd"},       {"stdin", "/proc/self/fd/0"}, {"stdout", "/proc/self/fd/1"},
        {"stderr", "/proc/self/fd/2"}, {"ptmx", "pts/ptmx"},
    };

    for (const char *const *path = known_devices; *path != NULL; path++) {
        AUTO_CLOSE int source = open(*path, O_PATH | O_CLOEXEC);
        if (source < 0 && errno == ENOENT)
            continue;
        AUTO_CLOSE int target = tree_make(devices, path_name(*path), false);
        if (!mount_bind(source, target, MOUNT_READ_ONLY | MOUNT_DEVICES))
            return false;
    }
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        if (symlinkat(links[i][1], devices, links[i][0]) != 0)
            return false;
    }
    return mkdirat(devices, "shm", 0700) == 0 && mkdirat(devices, "pts", 0755) == 0 &&
           contents_terminals(devices);
}

bool contents_cover(int root, int own, const char *path, const char *name)
{
    AUTO_CLOSE int target = tree_open(root, path);
    if (target < 0)
        return errno == ENOENT || errno == ELOOP;

    AUTO_CLOSE int source = tree_open(own, name);
    return mount_bind(source, target, MOUNT_READ_ONLY);
}

static bool replace(int root, int own, const char *path, const struct buffer *content)
{
    return !content->failed && tree_write(own, path_name(path), buffer_slice(content), 0444) &&
           contents_cover(root, own, path, path_name(path));
}

/* While the new root lies on the old, a ".." in a link would cross into it: realpath has none. */
static bool read_host_file(const char *path, struct buffer *content)
{
    char real[PATH_MAX];
    struct fault ignored;

    return realpath(path, real) != NULL && storage_read(real, SYSTEM_FILE_MAX, content, &ignored);
}

/* Every name goes to the stub: none is answered from the host's file, or by mDNS or resolved. */
static bool replace_resolver(const struct files *files, int root, int own)
{
    AUTO_BUFFER struct buffer resolver = {0};
    AUTO_BUFFER struct buffer hosts = {0};
    AUTO_BUFFER struct buffer old = {0};
    AUTO_BUFFER struct buffer services = {0};
    bool plain = true;

    buffer_printf(&resolver, "nameserver %s\nsearch .\n", files->request.nameserver);
    buffer_add_text(&hosts, "127.0.0.1 localhost");
    variables_add_own_names(&hosts, ' ');
    buffer_add_text(&hosts, "\n::1 localhost ip6-localhost\n");
    (void)read_host_file("/etc/nsswitch.conf", &old);
    for (struct slice rest = buffer_slice(&old); rest.length > 0;) {
        struct slice line;
        (void)slice_cut(&rest, '\n', &line);
        if (slice_starts(line, "hosts:"))
            plain = slice_is(slice_trim(slice_skip(line, strlen("hosts:"))), "files dns");
        else
            buffer_printf(&services, "%.*s\n", SLICE_ARGS(line));
    }
    buffer_add_text(&services, "hosts: files dns\n");
    return replace(root, own, "/etc/resolv.conf", &resolver) &&
           replace(root, own, "/etc/hosts", &hosts) &&
           (plain || replace(root, own, "/etc/nsswitch.conf", &services));
}

/* It is often a link into the host's /run. */
static bool keep_resolver(int root, int own)
{
    AUTO_BUFFER struct buffer content = {0};
    struct stat status;

    return lstat("/etc/resolv.conf", &status) != 0 || !S_ISLNK(status.st_mode) ||
           !read_host_file("/etc/resolv.conf", &content) ||
           replace(root, own, "/etc/resolv.conf", &content);
}

bool contents_system(const struct files *files, int root, struct fault *fault)
{
    const int own = files->own;
    const char *system = files->setup.bundle.length > 0 ? roots_system_bundle() : NULL;
    char bundle[PATH_MAX];

    if (files->request.nameserver != NULL ? !replace_resolver(files, root, own)
                                          : !keep_resolver(root, own))
        return fault_errno(fault, "cannot give the sandbox its resolv.conf and hosts");
    if (!ssh_config_adopt(files, root, fault))
        return false;
    if (system != NULL && realpath(system, bundle) != NULL &&
        !contents_cover(root, own, bundle, SETUP_BUNDLE))
        return fault_errno(fault, "cannot add the run's authority to %s", bundle);
    for (size_t i = 0; i < files->setup.java_store_count; i++) {
        const char *store = files->setup.java_stores[i].covers;
        char name[SETUP_JAVA_NAME_SIZE];

        java_store_name(i, name);
        if (store[0] != '\0' && !contents_cover(root, own, store, name))
            return fault_errno(fault, "cannot add the run's authority to %s", store);
    }
    return true;
}
