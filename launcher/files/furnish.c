/* Makes the files that a sandbox has in place of the host's: devices, resolver files, CA roots. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/files/mount.h"
#include "launcher/files/parts.h"
#include "launcher/files/tree.h"
#include "policy/net/roots.h"

enum {
    SYSTEM_FILE_MAX = 1 << 20,
    BUNDLE_MAX = 16 << 20,
    SSH_FILES_MAX = 64,
};

/* Certificates alone are taken, since the same file may hold a key. */
static void add_certificates(struct buffer *bundle, const char *path)
{
    static const char begin[] = "-----BEGIN CERTIFICATE-----";
    static const char end[] = "-----END CERTIFICATE-----";
    AUTO_BUFFER struct buffer content = {0};
    struct fault ignored;

    if (!storage_read(path, BUNDLE_MAX, &content, &ignored))
        return;
    for (const char *at = buffer_text(&content); (at = strstr(at, begin)) != NULL;) {
        const char *stop = strstr(at, end);
        if (stop == NULL)
            return;
        buffer_add(bundle, (struct slice){at, (size_t)(stop - at) + strlen(end)});
        buffer_add_byte(bundle, '\n');
        at = stop;
    }
}

/* The variables are about to be replaced, so the roots that they named are carried over. */
bool furnish_bundle(struct site *site, struct fault *fault)
{
    AUTO_LIST struct list variables = {0};
    AUTO_LIST struct list files = {0};
    const char *system = roots_system_bundle();

    if (site->request.authority.length == 0)
        return true;
    if (system != NULL)
        list_add(&files, slice_of(system));
    roots_set_variables(&variables, "");
    for (size_t i = 0; i < variables.count; i++) {
        variables.at[i][strcspn(variables.at[i], "=")] = '\0';
        const char *path = list_variable(&site->environment, variables.at[i]);
        if (path != NULL && !list_has(&files, path))
            list_add(&files, slice_of(path));
    }
    for (size_t i = 0; i < files.count; i++)
        add_certificates(&site->bundle, files.at[i]);
    buffer_add(&site->bundle, site->request.authority);
    return !(site->bundle.failed || files.failed || variables.failed) || fault_memory(fault);
}

bool furnish_own(const struct site *site, int own)
{
    return (site->plan->program[0] == '\0' ||
            tree_link(own, PARTS_BIN "/postern", site->plan->program)) &&
           (site->bundle.length == 0 ||
            tree_write(own, PARTS_BUNDLE, buffer_slice(&site->bundle), 0444));
}

/* Nothing opens a socket, and programs that load .env "if it is a file" pass it by. */
bool furnish_masks(int own)
{
    return mkdirat(own, path_name(MOUNT_EMPTY), 0500) == 0 &&
           mknodat(own, path_name(MOUNT_HIDDEN), S_IFSOCK, 0) == 0 &&
           symlinkat(MOUNT_HIDDEN, own, path_name(MOUNT_HIDDEN_LINK)) == 0;
}

bool furnish_terminals(int devices)
{
    static const char *const options[] = {"mode", "620", "ptmxmode", "666", "max", "256", NULL};
    AUTO_CLOSE int target = tree_open(devices, "pts");
    AUTO_CLOSE int terminals = target < 0 ? -1 : mount_new("devpts", options, MOUNT_DEVICES);

    return mount_attach(terminals, target);
}

/* A read-only mount leaves a device writable, but keeps a root caller from changing its mode. */
bool furnish_devices(int devices)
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
           furnish_terminals(devices);
}

/* Covers `path`, or the link that is there. A file that the host lacks cannot be given. */
static bool replace_with(int root, int own, const char *path, const char *name)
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
           replace_with(root, own, path, path_name(path));
}

/* While the new root lies on the old, a ".." in a link would cross into it: realpath has none. */
static bool read_host_file(const char *path, struct buffer *content)
{
    char real[PATH_MAX];
    struct fault ignored;

    return realpath(path, real) != NULL && storage_read(real, SYSTEM_FILE_MAX, content, &ignored);
}

/* Every name goes to the stub: none is answered from the host's file, or by mDNS or resolved. */
static bool replace_resolver(const struct site *site, int root, int own)
{
    AUTO_BUFFER struct buffer resolver = {0};
    AUTO_BUFFER struct buffer hosts = {0};
    AUTO_BUFFER struct buffer old = {0};
    AUTO_BUFFER struct buffer services = {0};
    char name[HOST_NAME_MAX + 1] = "";
    bool plain = true;

    (void)gethostname(name, sizeof(name) - 1);
    buffer_printf(&resolver, "nameserver %s\nsearch .\n", site->request.nameserver);
    buffer_printf(&hosts, "127.0.0.1 localhost %s\n::1 localhost ip6-localhost\n", name);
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

/* Root's files belong to nobody in a user namespace, and ssh refuses to include such a file. */
static bool adopt_ssh_config(const struct site *site, int root, int own)
{
    static const char included[] = "/etc/ssh/ssh_config.d";
    DIR *folder = site->as_root ? NULL : opendir(included);
    const struct dirent *item;
    size_t count = 0;
    bool copied = true;

    if (folder == NULL)
        return true;
    while (copied && count < SSH_FILES_MAX && (item = readdir(folder)) != NULL) {
        AUTO_BUFFER struct buffer content = {0};
        AUTO_ROUTE struct route route = {0};
        char path[PATH_MAX];
        struct fault ignored;
        if (item->d_name[0] == '.' || !path_resolve(included, item->d_name, &route) ||
            !entry_shows_host(layout_find(site->plan, route.real, true)) ||
            !storage_read(route.real, SYSTEM_FILE_MAX, &content, &ignored))
            continue;
        copied = path_join(path, path_name(included), item->d_name) &&
                 tree_write(own, path, buffer_slice(&content), 0444);
        count++;
    }
    (void)closedir(folder);
    return copied && (count == 0 || replace_with(root, own, included, path_name(included)));
}

bool furnish_system(const struct site *site, int root, int own, struct fault *fault)
{
    const char *system = site->bundle.length > 0 ? roots_system_bundle() : NULL;
    char bundle[PATH_MAX];

    if (site->request.nameserver != NULL ? !replace_resolver(site, root, own)
                                         : !keep_resolver(root, own))
        return fault_errno(fault, "cannot give the sandbox its resolv.conf and hosts");
    if (!adopt_ssh_config(site, root, own))
        return fault_errno(fault, "cannot give the sandbox a copy of /etc/ssh/ssh_config.d");
    if (system != NULL && realpath(system, bundle) != NULL &&
        !replace_with(root, own, bundle, PARTS_BUNDLE))
        return fault_errno(fault, "cannot add the run's authority to %s", bundle);
    return true;
}
