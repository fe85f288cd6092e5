#include "launcher/linux/guards/cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "launcher/linux/process/procfs.h"
#include "policy/base/storage.h"

#define NAME_PREFIX "postern-run-"

enum {
    CONTROL_FILE_MAX = 65536
};

static int open_control(const char *folder, const char *name, int flags)
{
    AUTO_BUFFER struct buffer path = {0};

    buffer_printf(&path, "%s/%s", folder, name);
    return open(buffer_text(&path), flags | O_CLOEXEC);
}

/* Finds the first line that starts with `label`, and appends the rest of it. */
static bool read_field(const char *folder, const char *name, const char *label, struct buffer *out)
{
    AUTO_CLOSE int fd = open_control(folder, name, O_RDONLY);
    AUTO_BUFFER struct buffer text = {0};
    struct slice value;

    if (fd < 0 || !storage_read_fd(fd, CONTROL_FILE_MAX, &text) ||
        !procfs_field(buffer_slice(&text), label, &value))
        return false;
    buffer_add(out, value);
    return !out->failed;
}

/* `otherwise` stands for "max", and for what cannot be read. */
static uint64_t read_number(const char *folder, const char *name, const char *label,
                            uint64_t otherwise)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t number;

    if (!read_field(folder, name, label, &text) ||
        !slice_number(buffer_slice(&text), UINT64_MAX, &number))
        return otherwise;
    return number;
}

static uint64_t read_cap(const char *folder, const char *name)
{
    return read_number(folder, name, "", CGROUP_NO_CAP);
}

static bool write_number(const char *folder, const char *name, uint64_t number)
{
    AUTO_CLOSE int fd = open_control(folder, name, O_WRONLY);
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "%" PRIu64 "\n", number);
    return fd >= 0 && !text.failed && storage_write_fd(fd, buffer_slice(&text));
}

/* Root can write to every cgroup, so for root only systemd's mark shows that one is delegated. */
static bool is_delegated(const char *folder)
{
    AUTO_BUFFER struct buffer controllers = {0};
    AUTO_CLOSE int members = open_control(folder, "cgroup.procs", O_WRONLY);

    return members >= 0 && (geteuid() != 0 || getxattr(folder, "user.delegate", NULL, 0) > 0) &&
           read_field(folder, "cgroup.subtree_control", "", &controllers) &&
           strstr(buffer_text(&controllers), "memory") != NULL &&
           strstr(buffer_text(&controllers), "pids") != NULL;
}

/* A supervisor that is killed leaves its cgroup behind, empty. */
static void remove_abandoned(const char *parent)
{
    DIR *folder = opendir(parent);
    uint64_t pid;

    if (folder == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        const struct slice name = slice_of(entry->d_name);

        if (slice_starts(name, NAME_PREFIX) &&
            slice_number(slice_skip(name, strlen(NAME_PREFIX)), INT_MAX, &pid) &&
            kill((pid_t)pid, 0) < 0 && errno == ESRCH)
            (void)unlinkat(dirfd(folder), entry->d_name, AT_REMOVEDIR);
    }
    closedir(folder);
}

char *cgroup_of(pid_t process)
{
    AUTO_BUFFER struct buffer folder = {0};
    char name[PROCFS_NAME_SIZE];

    buffer_add_text(&folder, "/sys/fs/cgroup");
    return read_field(procfs_name(process, ".", name), "cgroup", "0::", &folder)
               ? buffer_take(&folder)
               : NULL;
}

static void lower(uint64_t *cap, uint64_t other)
{
    if (other < *cap)
        *cap = other;
}

void cgroup_keep_own_caps(struct cgroup_caps *caps)
{
    char *own = cgroup_of(0);

    if (own == NULL)
        return;
    lower(&caps->memory, read_cap(own, "memory.max"));
    lower(&caps->processes, read_cap(own, "pids.max"));
    free(own);
}

static bool set_cap(const char *folder, const char *name, uint64_t cap)
{
    return cap == CGROUP_NO_CAP || write_number(folder, name, cap);
}

/* A cgroup with processes in it cannot have controlled children, so the new one is a sibling. */
char *cgroup_create(const struct cgroup_caps *caps)
{
    AUTO_BUFFER struct buffer folder = {0};
    char *own = cgroup_of(0);

    if (own != NULL && !slice_ends(slice_of(own), "/"))
        buffer_add(&folder, (struct slice){own, (size_t)(strrchr(own, '/') - own)});
    free(own);
    if (folder.length == 0 || folder.failed || !is_delegated(folder.at))
        return NULL;
    remove_abandoned(folder.at);
    buffer_printf(&folder, "/" NAME_PREFIX "%d", getpid());
    if (folder.failed || mkdir(folder.at, 0755) < 0)
        return NULL;
    /* The file for swap is missing where swap is not accounted. */
    if (set_cap(folder.at, "memory.max", caps->memory) &&
        set_cap(folder.at, "pids.max", caps->processes) &&
        (set_cap(folder.at, "memory.swap.max", caps->swap) || errno == ENOENT))
        return buffer_take(&folder);
    cgroup_remove(buffer_take(&folder));
    return NULL;
}

bool cgroup_add(const char *folder, pid_t process)
{
    return write_number(folder, "cgroup.procs", (uint64_t)process);
}

bool cgroup_has_caps(const char *folder, const struct cgroup_caps *caps)
{
    return read_cap(folder, "memory.max") <= caps->memory &&
           read_cap(folder, "pids.max") <= caps->processes;
}

uint64_t cgroup_cpu_ms(const char *folder)
{
    return read_number(folder, "cpu.stat", "usage_usec ", 0) / 1000;
}

bool cgroup_ran_out_of_memory(const char *folder)
{
    return read_number(folder, "memory.events", "oom_kill ", 0) > 0;
}

bool cgroup_ran_out_of_processes(const char *folder)
{
    return read_number(folder, "pids.events", "max ", 0) > 0;
}

void cgroup_remove(char *folder)
{
    /* One that stays is removed by a later run. */
    if (folder != NULL)
        (void)rmdir(folder);
    free(folder);
}
