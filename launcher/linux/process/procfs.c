#include "launcher/linux/process/procfs.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "policy/base/storage.h"

enum {
    TEXT_MAX = 1 << 20,
    GENERATIONS_MAX = 4096,
    DESCENDANTS_MAX = 16384,
};

static pid_t or_caller(pid_t process)
{
    return process != 0 ? process : getpid();
}

const char *procfs_name(pid_t process, const char *entry, char out[PROCFS_NAME_SIZE])
{
    (void)snprintf(out, PROCFS_NAME_SIZE, "/proc/%d/%s", or_caller(process), entry);
    return out;
}

const char *procfs_descriptor(pid_t process, int fd, char out[PROCFS_NAME_SIZE])
{
    (void)snprintf(out, PROCFS_NAME_SIZE, "/proc/%d/fd/%d", or_caller(process), fd);
    return out;
}

bool procfs_read_link(const char *link, char path[PATH_MAX])
{
    const ssize_t length = readlink(link, path, PATH_MAX);

    if (length == PATH_MAX)
        errno = ENAMETOOLONG;
    if (length < 0 || length == PATH_MAX)
        return false;
    path[length] = '\0';
    return true;
}

static bool read_text(const char *name, struct buffer *text)
{
    AUTO_CLOSE int fd = open(name, O_RDONLY | O_CLOEXEC);

    return fd >= 0 && storage_read_fd(fd, TEXT_MAX, text);
}

bool procfs_describe(pid_t process, int fd, struct buffer *text)
{
    char name[PROCFS_NAME_SIZE];

    (void)snprintf(name, sizeof(name), "/proc/%d/fdinfo/%d", or_caller(process), fd);
    return read_text(name, text);
}

bool procfs_field(struct slice text, const char *label, struct slice *value)
{
    for (struct slice line; slice_cut(&text, '\n', &line);) {
        if (slice_starts(line, label)) {
            *value = slice_skip(line, strlen(label));
            return true;
        }
    }
    return false;
}

long long procfs_number(const struct buffer *text, const char *label)
{
    struct slice value;

    return procfs_field(buffer_slice(text), label, &value) ? strtoll(value.at, NULL, 10) : -1;
}

/* The kernel escapes the newlines in a process's name, so the name cannot pass for a label. */
static pid_t read_status(pid_t thread, const char *label)
{
    AUTO_BUFFER struct buffer text = {0};
    char name[PROCFS_NAME_SIZE];

    if (thread <= 0 || !read_text(procfs_name(thread, "status", name), &text))
        return -1;
    return (pid_t)procfs_number(&text, label);
}

pid_t procfs_parent(pid_t thread)
{
    return read_status(thread, "PPid:");
}

pid_t procfs_process_of(pid_t thread)
{
    return read_status(thread, "Tgid:");
}

bool procfs_descends(pid_t process, pid_t ancestor)
{
    for (size_t i = 0; i < GENERATIONS_MAX && process > 0; i++) {
        process = procfs_parent(process);
        if (process == ancestor)
            return true;
    }
    return false;
}

uint64_t procfs_socket_inode(pid_t process, int fd)
{
    static const char prefix[] = "socket:[";
    char link[PROCFS_NAME_SIZE], target[PROCFS_NAME_SIZE] = "";

    if (readlink(procfs_descriptor(process, fd, link), target, sizeof(target) - 1) < 0 ||
        !slice_starts(slice_of(target), prefix))
        return 0;
    return strtoull(target + strlen(prefix), NULL, 10);
}

/*
 * The first argument, since the kernel's own name for a process is cut at 15 bytes, and some
 * runtimes put a thread's name there. Programs such as npm join their arguments to it with blanks.
 */
void procfs_program(pid_t process, char *name, size_t size)
{
    char file[PROCFS_NAME_SIZE], words[NAME_MAX * 2] = "";
    AUTO_CLOSE int fd = open(procfs_name(process, "cmdline", file), O_RDONLY | O_CLOEXEC);

    if (fd < 0 || read(fd, words, sizeof(words) - 1) < 0)
        words[0] = '\0';
    words[strcspn(words, " ")] = '\0';

    const char *slash = strrchr(words, '/');
    (void)slice_copy(slice_of(slash != NULL ? slash + 1 : words), name, size);
    for (; *name != '\0'; name++)
        if (iscntrl((unsigned char)*name))
            *name = '?';
}

/* sysinfo's count wraps at 16 bits, and a container's loadavg may count the container alone. */
uint64_t procfs_thread_count(void)
{
    AUTO_BUFFER struct buffer text = {0};
    struct sysinfo system;
    const uint64_t wrapped = sysinfo(&system) == 0 ? system.procs : 0;
    const char *slash = read_text("/proc/loadavg", &text) ? strchr(buffer_text(&text), '/') : NULL;
    const uint64_t listed = slash != NULL ? strtoull(slash + 1, NULL, 10) : 0;

    return listed > wrapped ? listed : wrapped;
}

pid_t procfs_newest_process(void)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *blank = read_text("/proc/loadavg", &text) ? strrchr(buffer_text(&text), ' ') : NULL;

    return blank != NULL ? (pid_t)strtol(blank, NULL, 10) : 0;
}

static bool each_number(const char *path, procfs_visitor *visit, void *context)
{
    DIR *folder = opendir(path);
    uint64_t number;

    if (folder == NULL)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;)
        if (slice_number(slice_of(entry->d_name), INT_MAX, &number))
            visit(context, (int)number);
    closedir(folder);
    return true;
}

bool procfs_each_process(procfs_visitor *visit, void *context)
{
    return each_number("/proc", visit, context);
}

bool procfs_each_descriptor(pid_t process, procfs_visitor *visit, void *context)
{
    char name[PROCFS_NAME_SIZE];

    return each_number(procfs_name(process, "fd", name), visit, context);
}

struct descendants {
    pid_t parent; /* whose threads are being read */
    size_t count;
    pid_t at[DESCENDANTS_MAX];
};

static void add_children(void *context, int thread)
{
    struct descendants *found = context;
    AUTO_BUFFER struct buffer text = {0};
    char name[PROCFS_NAME_SIZE];
    struct slice word;
    uint64_t child;

    (void)snprintf(name, sizeof(name), "/proc/%d/task/%d/children", found->parent, thread);
    (void)read_text(name, &text);
    for (struct slice rest = buffer_slice(&text); slice_cut(&rest, ' ', &word);)
        if (found->count < DESCENDANTS_MAX && slice_number(word, INT_MAX, &child))
            found->at[found->count++] = (pid_t)child;
}

void procfs_each_descendant(pid_t ancestor, bool (*visit)(void *context, pid_t process),
                            void *context)
{
    UNZEROED struct descendants found;
    char name[PROCFS_NAME_SIZE];

    found.at[0] = ancestor;
    found.count = 1;
    /* Children are listed before the visit, which may end their parent. */
    for (size_t i = 0; i < found.count; i++) {
        found.parent = found.at[i];
        (void)each_number(procfs_name(found.parent, "task", name), add_children, &found);
        if (i > 0 && !visit(context, found.at[i]))
            return;
    }
}
