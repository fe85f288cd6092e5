/*
 * A writer locks the file that it has open, and then makes sure that the log's name still leads to
 * that file. Only the holder of that lock renames anything, so no record goes to a file that has
 * been rotated away, and no two writers rotate at once.
 */
#include "logs/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/base/clock.h"
#include "policy/base/storage.h"

enum {
    WAIT_MS = 1000, /* for another writer's lock, or for room in a pipe */
    LOCK_PAUSE_MS = 1,
    REOPENS_MAX = 1000,
};

/* What became of a record. */
enum write_result {
    WRITE_DONE,
    WRITE_NOT_ROTATED, /* written, to a log that is past its size */
    WRITE_LOST,
    WRITE_REOPEN, /* not yet written: the log's name leads to another file */
};

struct writer {
    char path[PATH_MAX];
    uint64_t max_size;
    uint32_t keep;
    int fd;             /* -1 until the file can be opened */
    struct stat opened; /* which file that is */
    bool is_stream;     /* a pipe or a device: neither locked nor rotated */
    bool torn;          /* the stream was left in the middle of a line */
    bool stalled;       /* the last wait ran out, so the next is not waited for */
    enum write_result last;
};

void writer_file_name(const char *path, uint32_t age, char out[WRITER_NAME_SIZE])
{
    (void)snprintf(out, WRITER_NAME_SIZE, age > 0 ? "%s.%u" : "%s", path, age);
}

static bool make_folder_of(const char *path, struct fault *fault)
{
    const char *slash = strrchr(path, '/');
    char folder[PATH_MAX];

    if (slash == NULL || slash == path)
        return true;
    (void)slice_copy((struct slice){path, (size_t)(slash - path)}, folder, sizeof(folder));
    return storage_make_folder(folder, fault);
}

static bool is_stream(const struct stat *status)
{
    return S_ISCHR(status->st_mode) || S_ISFIFO(status->st_mode);
}

/* A link is followed only to a stream, such as /dev/stderr: a sandbox may have left it there. */
static bool open_file(struct writer *writer, struct fault *fault)
{
    const int flags = O_RDWR | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    AUTO_CLOSE int fd = open(writer->path, flags | O_CREAT | O_NOFOLLOW, 0600);
    const bool is_link = fd < 0 && errno == ELOOP;

    if (fd < 0 && errno == ENOENT) {
        if (!make_folder_of(writer->path, fault))
            return false;
        fd = open(writer->path, flags | O_CREAT | O_NOFOLLOW, 0600);
    }
    if (is_link)
        fd = open(writer->path, flags);

    const bool is_open = fd >= 0 && fstat(fd, &writer->opened) == 0;
    if (!is_open && !is_link)
        return fault_errno(fault, "cannot open the log %s", writer->path);
    writer->is_stream = is_open && is_stream(&writer->opened);
    if (!writer->is_stream && (is_link || !S_ISREG(writer->opened.st_mode))) {
        errno = EINVAL;
        return fault_set(fault, "cannot open the log %s: it is %s", writer->path,
                         is_link ? "a symbolic link" : "not a regular file");
    }
    writer->fd = storage_take(&fd);
    return true;
}

static bool open_output(struct writer *writer, struct fault *fault)
{
    if (strcmp(writer->path, "-") == 0) {
        writer->is_stream = true;
        writer->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        return writer->fd >= 0 || fault_errno(fault, "cannot log to standard output");
    }
    /*
     * A full disk does not stop the launch. Each record tries to open the log again, and the first
     * failure is reported.
     */
    if (open_file(writer, fault) || errno == ENOSPC || errno == EDQUOT)
        return true;
    return fault_set(fault, "%s; name another file with --log, or with \"file\" under [log]",
                     fault->text);
}

struct writer *writer_open(const struct policy *policy, struct fault *fault)
{
    struct writer *writer = calloc(1, sizeof(*writer));

    if (writer == NULL) {
        (void)fault_memory(fault);
        return NULL;
    }
    writer->fd = -1;
    writer->max_size = policy->log.max_size;
    writer->keep = policy->log.keep;
    if (!slice_copy(slice_of(policy->log.file), writer->path, sizeof(writer->path)))
        fault_format(fault, ENAMETOOLONG, "cannot open the log");
    else if (open_output(writer, fault))
        return writer;
    writer_free(writer);
    return NULL;
}

static int64_t wait_deadline(const struct writer *writer)
{
    return clock_now_ms() + (writer->stalled ? 0 : clock_limit("LOG", WAIT_MS));
}

/*
 * The wait is bounded: a postern that is suspended while it holds the lock must not block the
 * others.
 */
static bool lock(struct writer *writer)
{
    int64_t deadline_ms = 0;

    /* On a file system that has no locks, the log is rotated all the same. */
    while (flock(writer->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (deadline_ms == 0)
            deadline_ms = wait_deadline(writer);
        writer->stalled = clock_now_ms() >= deadline_ms;
        if (writer->stalled)
            return false;
        (void)poll(NULL, 0, LOCK_PAUSE_MS);
    }
    writer->stalled = false;
    return true;
}

static bool rotate(const struct writer *writer)
{
    char from[WRITER_NAME_SIZE];
    char to[WRITER_NAME_SIZE];
    uint32_t oldest = 1;

    if (writer->keep == 0)
        return unlink(writer->path) == 0;
    for (; oldest < writer->keep; oldest++) {
        writer_file_name(writer->path, oldest, to);
        if (access(to, F_OK) != 0)
            break;
    }
    for (uint32_t age = oldest; age > 0; age--) {
        writer_file_name(writer->path, age - 1, from);
        writer_file_name(writer->path, age, to);
        if (rename(from, to) != 0)
            return false;
    }
    return true;
}

/*
 * `line` has an extra newline in front. It is written only if the file ends in the middle of a
 * line, as after a crash.
 */
static bool append(const struct writer *writer, struct slice line, off_t size)
{
    char last = '\n';

    if (size > 0 && pread(writer->fd, &last, 1, size - 1) < 0)
        return false;
    return storage_write_fd(writer->fd, slice_skip(line, last == '\n' ? 1 : 0));
}

/* Without the lock an append is still atomic. Only the rotation is left to someone else. */
static enum write_result write_file(struct writer *writer, struct slice line, bool locked,
                                    struct fault *fault)
{
    struct stat named;
    int rotate_error = 0;

    if (lstat(writer->path, &named) != 0 || named.st_ino != writer->opened.st_ino ||
        named.st_dev != writer->opened.st_dev)
        return WRITE_REOPEN;
    if (locked && writer->max_size > 0 && named.st_size > 0 &&
        (uint64_t)named.st_size + line.length - 1 > writer->max_size) {
        if (rotate(writer))
            return WRITE_REOPEN;
        rotate_error = errno;
    }
    if (!append(writer, line, named.st_size)) {
        fault_format(fault, -1, "records are being lost: cannot write the log %s", writer->path);
        return WRITE_LOST;
    }
    if (rotate_error == 0)
        return WRITE_DONE;
    fault_format(fault, rotate_error, "cannot rotate the log %s, so it grows", writer->path);
    return WRITE_NOT_ROTATED;
}

/* Once poll has seen room in a pipe, a write of PIPE_BUF bytes does not block. */
static bool write_stream(struct writer *writer, struct slice line, struct fault *fault)
{
    struct pollfd output = {.fd = writer->fd, .events = POLLOUT};
    const int64_t deadline_ms = wait_deadline(writer);

    for (line = slice_skip(line, writer->torn ? 0 : 1); line.length > 0;) {
        const int64_t left_ms = deadline_ms - clock_now_ms();
        const int ready = poll(&output, 1, left_ms > 0 ? (int)left_ms : 0);
        const size_t most = line.length < PIPE_BUF ? line.length : PIPE_BUF;
        const ssize_t written = ready > 0 ? write(writer->fd, line.at, most) : -1;

        if (written > 0) {
            writer->torn = line.at[written - 1] != '\n';
            line = slice_skip(line, (size_t)written);
        } else if (ready != 0 && errno != EINTR && errno != EAGAIN) {
            return fault_errno(fault, "records are being lost: cannot write the log %s",
                               writer->path);
        } else if (left_ms <= 0) { /* until then, another writer may have taken the room */
            writer->stalled = true;
            return fault_set(fault, "records are being lost: nothing reads the log's output");
        }
    }
    writer->stalled = false;
    return true;
}

static enum write_result write_line(struct writer *writer, struct slice line, struct fault *fault)
{
    for (size_t reopens = 0; reopens < REOPENS_MAX; reopens++) {
        if (writer->fd < 0 && !open_file(writer, fault)) {
            fault_format(fault, 0, "records are being lost: %s", fault->text);
            return WRITE_LOST;
        }
        if (writer->is_stream)
            return write_stream(writer, line, fault) ? WRITE_DONE : WRITE_LOST;

        const enum write_result result = write_file(writer, line, lock(writer), fault);
        (void)flock(writer->fd, LOCK_UN);
        if (result != WRITE_REOPEN)
            return result;
        storage_close(&writer->fd);
    }
    fault_format(fault, 0, "records are being lost: the log %s keeps moving", writer->path);
    return WRITE_LOST;
}

bool writer_add(struct writer *writer, const struct record *record, struct fault *fault)
{
    AUTO_BUFFER struct buffer line = {0};
    const enum write_result before = writer->last;

    buffer_add_byte(&line, '\n');
    record_format(record, &line);
    if (line.failed)
        fault_format(fault, ENOMEM, "records are being lost");
    writer->last = line.failed ? WRITE_LOST : write_line(writer, buffer_slice(&line), fault);
    return writer->last == WRITE_DONE || writer->last == before;
}

void writer_free(struct writer *writer)
{
    if (writer != NULL)
        storage_close(&writer->fd);
    free(writer);
}
