/*
 * Reports the paths that the command names, for `run --trace`. It only observes: the command can
 * change a path after it is read, so nothing is ever refused or allowed on what is seen here. What
 * the broker does here depends on nothing outside the sandbox, so its timing tells the command
 * nothing.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/un.h>

#include "launcher/linux/broker/sockets.h"
#include "launcher/linux/guards/traced.h"
#include "launcher/linux/process/procfs.h"
#include "logs/format/hash.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"

static enum attempt_kind kind_of_open(uint64_t flags)
{
    if (flags & O_PATH)
        return ATTEMPT_LOOK;
    if (flags & O_CREAT)
        return flags & O_EXCL ? ATTEMPT_MAKE : ATTEMPT_CREATE;
    return (flags & O_ACCMODE) == O_RDONLY ? ATTEMPT_READ : ATTEMPT_WRITE;
}

static bool read_attempt(const struct call *call, const struct traced_call *traced,
                         enum attempt_kind *kind, char path[PATH_MAX])
{
    union {
        struct sockaddr_storage any;
        struct sockaddr_un local;
    } address = {0};
    uint64_t flags = call->arguments[traced->path + 1];
    socklen_t length;

    *kind = traced->kind;
    if (traced->form == TRACED_SOCKET)
        return sockets_read_address(call, &address.any, &length) == 0 &&
               address.any.ss_family == AF_UNIX &&
               snprintf(path, PATH_MAX, "%.*s", (int)sizeof(address.local.sun_path),
                        address.local.sun_path) > 0;
    if (traced->form == TRACED_OPENAT2 && !call_read(call, flags, &flags, sizeof(flags)))
        return false;
    if (traced->form != TRACED_PLAIN)
        *kind = kind_of_open(flags);
    return call_read_path(call, call->arguments[traced->path], path) && path[0] != '\0';
}

static bool make_absolute(const struct call *call, int base, const char *path, char out[PATH_MAX])
{
    char link[PROCFS_NAME_SIZE], folder[PATH_MAX];

    if (path[0] == '/')
        return slice_copy(slice_of(path), out, PATH_MAX);
    if (base == AT_FDCWD)
        procfs_name(call->thread, "cwd", link);
    else
        procfs_descriptor(call->thread, base, link);
    return procfs_read_link(link, folder) && folder[0] == '/' && path_join(out, folder, path);
}

/* True the first time. A path that a later one pushes out is merely reported again. */
static bool remember(struct broker *broker, enum attempt_kind kind, const char *path)
{
    const uint64_t hash = hash_bytes(slice_of(path), kind);
    uint64_t *slot = &broker->traced[hash % BROKER_TRACED_SLOTS];
    const bool is_new = *slot != hash;

    *slot = hash;
    return is_new;
}

/* Opens what the command finds at a path, or else the folder that would hold it. */
static int open_nearest(const struct call *call, const char *path, enum attempt_found *found)
{
    char folder[PATH_MAX];
    int fd = call_open(call, AT_FDCWD, path, true);

    *found = FOUND_FILE;
    if (fd >= 0)
        return fd;
    if (slice_copy(slice_of(path), folder, sizeof(folder)) && path_up(folder))
        fd = call_open(call, AT_FDCWD, folder, true);
    *found = fd >= 0 ? FOUND_FOLDER : FOUND_NOTHING;
    return fd;
}

static void report_attempt(struct broker *broker, const struct call *call, enum attempt_kind kind,
                           const char *path)
{
    struct report report = {.kind = REPORT_ATTEMPT, .attempt = kind};
    AUTO_CLOSE int fd = open_nearest(call, path, &report.found);
    const bool is_there = report.found == FOUND_FILE;

    /* The fallback hides no name, and enforces no guard where the command may write. */
    if (broker->guards.shares_host) {
        const bool is_writable = fd >= 0 && broker_may_write(broker, fd);
        const bool only_reads = kind == ATTEMPT_LOOK || kind == ATTEMPT_READ;

        if ((is_there && kind == ATTEMPT_LOOK) ||
            (is_writable && kind != ATTEMPT_CONNECT && (is_there || !only_reads)))
            return;
        /* What it finds elsewhere is the host's, and no private copy. */
        report.found = FOUND_NOTHING;
    }
    if (!broker_report(broker, report, path, -1))
        broker->has_lost_attempts = true;
}

bool broker_trace(struct broker *broker, const struct call *call)
{
    char given[PATH_MAX], path[PATH_MAX];
    enum attempt_kind kind;
    bool is_traced = false;

    for (const struct traced_call *traced = traced_calls; traced < traced_calls + traced_call_count;
         traced++) {
        if (traced->number != call->number)
            continue;
        is_traced = true;
        const int base =
            traced->base == TRACED_NONE ? AT_FDCWD : call_int(call, (size_t)traced->base);
        if (!read_attempt(call, traced, &kind, given) || !make_absolute(call, base, given, path))
            continue;
        /* A socket that the command binds is its own, so no connect to it is worth a report. */
        if (traced->form == TRACED_SOCKET && kind == ATTEMPT_MAKE)
            (void)remember(broker, ATTEMPT_CONNECT, path);
        if (remember(broker, kind, path))
            report_attempt(broker, call, kind, path);
    }
    return is_traced;
}
