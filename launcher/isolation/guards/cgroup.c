#include "launcher/isolation/guards/cgroup.h"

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

#include "launcher/isolation/process/procfs.h"
#include "policy/config/storage.h"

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

/* 0 for "max", and for what cannot be read. */
static uint64_t read_number(const char *folder, const char *name, const char *label)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t number;

    if (!read_field(folder, name, label, &text) ||
        !slice_number(buffer_slice(&text), UINT64_MAX, &number))
        return 0;
    return number;
}

static bool write_number(const char *folder, const char *name, uint64_t number)
{
    AUTO_CLOSE int fd = open_control(folder, name, O_WRONLY);
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "%" PRIu64 "\n", number);
    return fd >= 0 && !text.failed && storage_write_fd(fd, buffer_slice(&text));
}

/* Root owns every cgroup, so for root it takes the mark that a service manager leaves. */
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

/* The run leaves the caller's cgroup, so it takes that one's cap along if it is the lower. */
static bool set_cap(const char *folder, const char *own, const char *name, uint64_t wanted)
{
    const uint64_t inherited = read_number(own, name, "");

    if (inherited != 0 && (wanted == 0 || inherited < wanted))
        wanted = inherited;
    return wanted == 0 || write_number(folder, name, wanted);
}

/* A cgroup with processes in it cannot have controlled children, so the new one is a sibling. */
char *cgroup_create(uint64_t memory, uint64_t processes)
{
    AUTO_BUFFER struct buffer own = {0}, folder = {0};

    buffer_add_text(&own, "/sys/fs/cgroup");
    if (!read_field("/proc/self", "cgroup", "0::", &own) || slice_ends(buffer_slice(&own), "/"))
        return NULL;
    buffer_add(&folder, (struct slice){own.at, (size_t)(strrchr(own.at, '/') - own.at)});
    if (folder.failed || !is_delegated(folder.at))
        return NULL;
    remove_abandoned(folder.at);
    buffer_printf(&folder, "/" NAME_PREFIX "%d", getpid());
    if (folder.failed || mkdir(folder.at, 0755) < 0)
        return NULL;
    /* The file for swap is missing where swap is not accounted. */
    if (set_cap(folder.at, own.at, "memory.max", memory) &&
        set_cap(folder.at, own.at, "pids.max", processes) &&
        (memory == 0 || write_number(folder.at, "memory.swap.max", 0) || errno == ENOENT))
        return buffer_take(&folder);
    cgroup_remove(buffer_take(&folder));
    return NULL;
}

bool cgroup_join(const char *folder, struct fault *fault)
{
    return write_number(folder, "cgroup.procs", 0) ||
           fault_errno(fault, "cannot move into the cgroup %s", folder);
}

uint64_t cgroup_cpu_ms(const char *folder)
{
    return read_number(folder, "cpu.stat", "usage_usec ") / 1000;
}

bool cgroup_ran_out_of_memory(const char *folder)
{
    return read_number(folder, "memory.events", "oom_kill ") > 0;
}

bool cgroup_ran_out_of_processes(const char *folder)
{
    return read_number(folder, "pids.events", "max ") > 0;
}

void cgroup_remove(char *folder)
{
    /* One that stays is removed by a later run. */
    if (folder != NULL)
        (void)rmdir(folder);
    free(folder);
}
