#include "logs/report/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "logs/writer.h"
#include "policy/base/storage.h"

enum {
    SCANS_MAX = 100,
    MISSING_MAX = 3, /* names in a row that are not there, after which there are no more */
};

struct log_file {
    int fd;
    dev_t device;
    ino_t inode;
    struct timespec modified; /* when it was opened */
};

/* Every file is opened before any is read, so that a rotation meanwhile moves nothing. */
struct reader {
    char path[PATH_MAX]; /* empty for an adopted descriptor */
    struct log_file current;
    struct log_file newer[READER_FILES_MAX]; /* the newest first */
    size_t newer_count;
    off_t offset;
    uint64_t skipped;
    bool left_files_out;
    bool overlong; /* the rest of this line is being passed over */
    size_t start, end;
    char bytes[READER_LINE_MAX];
};

static bool is_same(const struct log_file *one, const struct log_file *other)
{
    return one->fd >= 0 && one->device == other->device && one->inode == other->inode;
}

static bool is_older(const struct log_file *one, const struct log_file *other)
{
    if (one->modified.tv_sec != other->modified.tv_sec)
        return one->modified.tv_sec < other->modified.tv_sec;
    return one->modified.tv_nsec < other->modified.tv_nsec;
}

/* True, with no descriptor, for a file that is not there. */
static bool open_file(const struct reader *reader, uint32_t age, struct log_file *file,
                      struct fault *fault)
{
    char name[WRITER_NAME_SIZE];
    struct stat status;

    writer_file_name(reader->path, age, name);
    *file = (struct log_file){.fd = -1};

    AUTO_CLOSE int fd = open(name, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) != 0)
        return errno == ENOENT || fault_errno(fault, "cannot read the log %s", name);
    if (!S_ISREG(status.st_mode))
        return fault_set(fault, "cannot read the log %s: it is not a regular file", name);
    *file = (struct log_file){storage_take(&fd), status.st_dev, status.st_ino, status.st_mtim};
    return true;
}

static void close_newer(struct reader *reader)
{
    while (reader->newer_count > 0)
        storage_close(&reader->newer[--reader->newer_count].fd);
}

static bool is_listed(const struct reader *reader, const struct log_file *file)
{
    for (size_t i = 0; i < reader->newer_count; i++)
        if (is_same(&reader->newer[i], file))
            return true;
    return false;
}

/*
 * Opens the files that are newer than the current one. A rotation moves each file up by one, oldest
 * first, so while one is under way a name may be missing and a file may be met twice.
 */
static bool scan_once(struct reader *reader, struct fault *fault)
{
    size_t missing = 0;

    for (uint32_t age = 0; missing < MISSING_MAX; age++) {
        struct log_file file;
        if (!open_file(reader, age, &file, fault))
            return false;
        missing = file.fd < 0 ? missing + 1 : 0;
        if (file.fd < 0)
            continue;
        /*
         * If the file being read was deleted, modification times tell which of the others are
         * older.
         */
        const bool was_read =
            is_same(&reader->current, &file) || (age > 0 && is_older(&file, &reader->current));
        if (was_read || reader->newer_count == READER_FILES_MAX) {
            reader->left_files_out |= !was_read;
            storage_close(&file.fd);
            break;
        }
        if (is_listed(reader, &file))
            storage_close(&file.fd);
        else
            reader->newer[reader->newer_count++] = file;
    }
    return true;
}

static ino_t inode_at(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_ino : 0;
}

/* Scans again if a whole rotation went by, which could have put the files out of order. */
static bool scan(struct reader *reader, struct fault *fault)
{
    for (size_t scans = 0; reader->path[0] != '\0' && scans < SCANS_MAX; scans++) {
        const ino_t before = inode_at(reader->path);
        close_newer(reader);
        if (!scan_once(reader, fault))
            return false;
        if (inode_at(reader->path) == before)
            break;
    }
    return true;
}

struct reader *reader_adopt(int fd, struct fault *fault)
{
    struct reader *reader = calloc(1, sizeof(*reader));

    if (reader == NULL) {
        storage_close(&fd);
        (void)fault_memory(fault);
        return NULL;
    }
    reader->current.fd = fd;
    return reader;
}

struct reader *reader_open(const char *path, struct fault *fault)
{
    struct reader *reader = reader_adopt(-1, fault);

    if (reader == NULL)
        return NULL;
    if (strcmp(path, "-") == 0)
        fault_format(fault, 0, "the log goes to standard output: name a file with --log FILE");
    else if (!slice_copy(slice_of(path), reader->path, sizeof(reader->path)))
        fault_format(fault, ENAMETOOLONG, "cannot read the log");
    else if (scan(reader, fault))
        return reader;
    reader_free(reader);
    return NULL;
}

/* Returns how many bytes came, or -1. */
static ssize_t fill(struct reader *reader)
{
    ssize_t got;

    if (reader->current.fd < 0)
        return 0;
    memmove(reader->bytes, reader->bytes + reader->start, reader->end - reader->start);
    reader->end -= reader->start;
    reader->start = 0;
    if (reader->end == sizeof(reader->bytes)) {
        reader->overlong = true;
        reader->end = 0;
    }
    do
        got = pread(reader->current.fd, reader->bytes + reader->end,
                    sizeof(reader->bytes) - reader->end, reader->offset);
    while (got < 0 && errno == EINTR);
    if (got > 0) {
        reader->end += (size_t)got;
        reader->offset += got;
    }
    return got;
}

static bool has_fragment(const struct reader *reader)
{
    return reader->overlong || reader->end > reader->start;
}

static void restart(struct reader *reader)
{
    reader->skipped += has_fragment(reader);
    reader->overlong = false;
    reader->start = reader->end = 0;
    reader->offset = 0;
}

void reader_rewind(struct reader *reader)
{
    restart(reader);
    reader->skipped = 0;
}

/* At the end of the current file. READER_RECORD means that there may be more to read. */
static enum reader_step move_on(struct reader *reader, struct fault *fault)
{
    struct stat status;

    if (reader->newer_count > 0) {
        storage_close(&reader->current.fd);
        reader->current = reader->newer[--reader->newer_count];
        restart(reader);
        return READER_RECORD;
    }
    if (reader->current.fd >= 0 && fstat(reader->current.fd, &status) == 0 &&
        status.st_size < reader->offset) {
        restart(reader); /* someone has emptied the file */
        return READER_RECORD;
    }
    /* The current file is read once more before a newer one: it may have grown until now. */
    if (!scan(reader, fault))
        return READER_FAILED;
    return reader->newer_count > 0 ? READER_RECORD : READER_END;
}

static enum reader_step next_record(struct reader *reader, struct record *record,
                                    struct fault *fault)
{
    for (enum reader_step step = READER_RECORD;;) {
        struct slice rest = {reader->bytes + reader->start, reader->end - reader->start};
        struct slice line;

        if (slice_cut(&rest, '\n', &line)) {
            reader->start += line.length + 1;
            if (!reader->overlong && record_parse(record, line))
                return READER_RECORD;
            reader->skipped += reader->overlong || line.length > 0;
            reader->overlong = false;
            continue;
        }
        const ssize_t got = fill(reader);
        if (got < 0) {
            fault_format(fault, -1, "cannot read the log %s", reader->path);
            return READER_FAILED;
        }
        /* A last line that lacks only its newline is a record all the same. */
        if (got == 0 && !reader->overlong &&
            record_parse(record, (struct slice){reader->bytes, reader->end})) {
            reader->start = reader->end;
            return READER_RECORD;
        }
        if (got == 0)
            step = move_on(reader, fault);
        if (step != READER_RECORD)
            return step;
    }
}

static bool passes(const struct filter *filter, const struct record *record)
{
    /* A muted refusal needs no more attention than an allowed request, and is hidden with those. */
    const enum record_event event = record->muted ? EVENT_ALLOWED : record->event;

    return record->time_ms >= filter->since_ms && !(filter->hidden_events & 1U << event) &&
           (filter->run == NULL || slice_starts(slice_of(record->run), filter->run)) &&
           (filter->workspace == NULL || strcmp(filter->workspace, record->workspace) == 0);
}

enum reader_step reader_next(struct reader *reader, const struct filter *filter,
                             struct record *record, struct fault *fault)
{
    enum reader_step step;

    do
        step = next_record(reader, record, fault);
    while (step == READER_RECORD && !passes(filter, record));
    return step;
}

uint64_t reader_skipped(const struct reader *reader)
{
    return reader->skipped + has_fragment(reader);
}

bool reader_left_files_out(const struct reader *reader)
{
    return reader->left_files_out;
}

bool reader_list_runs(struct reader *reader, const struct filter *filter, struct summary *summary,
                      struct run_list *runs, struct fault *fault)
{
    struct filter any_event = *filter;
    struct record record;
    enum reader_step step;

    any_event.hidden_events = 0;
    while ((step = reader_next(reader, &any_event, &record, fault)) == READER_RECORD) {
        run_list_add(runs, &record);
        if (summary != NULL && passes(filter, &record))
            (void)summary_add(summary, &record);
    }
    return step == READER_END &&
           (!(runs->failed || (summary != NULL && summary->failed)) || fault_memory(fault));
}

bool reader_summarize(struct reader *reader, const struct filter *filter, struct summary *summary,
                      struct fault *fault)
{
    struct record record;
    enum reader_step step;

    while ((step = reader_next(reader, filter, &record, fault)) == READER_RECORD)
        (void)summary_add(summary, &record);
    return step == READER_END && (!summary->failed || fault_memory(fault));
}

void reader_free(struct reader *reader)
{
    if (reader == NULL)
        return;
    close_newer(reader);
    storage_close(&reader->current.fd);
    free(reader);
}

void reader_release(struct reader **reader)
{
    reader_free(*reader);
    *reader = NULL;
}
