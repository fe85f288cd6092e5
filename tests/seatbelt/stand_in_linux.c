/*
 * Takes the place of launcher/darwin/kernel_darwin.c, so that the rest of that back end runs on
 * Linux as the program postern-stand-in. IT CONFINES NO COMMAND, and is never installed.
 *
 * It records each profile in /tmp. With no words in POSTERN_TEST_SEATBELT that is all, and the
 * probe must refuse. The words:
 *
 *     obey       postern's own calls, which the linker sends here, are judged by the profile
 *     fold       the volume ignores letter case; with "exact", the profile does not
 *     closed     with "obey": the profile allows nothing
 *     reject     the profile is not taken
 *     hang       taking the profile takes a minute
 *     unmarked   no process can be told from another
 *     OPERATION  that operation is allowed, whatever the profile says
 *
 * A confined process is marked by a value of RLIMIT_RTTIME, which its descendants inherit.
 */
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "launcher/backend/inet.h"
#include "launcher/darwin/kernel.h"
#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "tests/seatbelt/evaluator.h"

#define RECORD_NAME "/tmp/seatbelt-%lu"

enum {
    MARK_BASE = 1 << 30,
    RECORD_MAX = 16 << 20,
    STAT_MAX = 4096,
    HANG_S = 60,
};

/* Fields of /proc/PID/stat, counted as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_FIRST_TIME = 14,
    STAT_LAST_TIME = 17,
    STAT_THREADS = 20,
    STAT_RESIDENT = 24,
};

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the linker's names. */
int __real_open(const char *path, int flags, ...), __wrap_open(const char *path, int flags, ...);
int __real_rename(const char *from, const char *to),
    __wrap_rename(const char *from, const char *to);
int __real_link(const char *from, const char *to), __wrap_link(const char *from, const char *to);
int __real_kill(pid_t process, int number), __wrap_kill(pid_t process, int number);
int __real_connect(int fd, const struct sockaddr *address, socklen_t length);
int __wrap_connect(int fd, const struct sockaddr *address, socklen_t length);
int __real_bind(int fd, const struct sockaddr *address, socklen_t length);
int __wrap_bind(int fd, const struct sockaddr *address, socklen_t length);

/* A record is the words, the profile and each parameter, with a NUL after each. */
struct record_read {
    unsigned long mark;
    struct list fields;
    struct evaluator *evaluator;
};

/* NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): it stands in for a kernel. */
static unsigned long own_mark;
static struct record_read last_read;
/* NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables) */

static unsigned long mark_of(pid_t process)
{
    struct rlimit limit;

    return prlimit(process, RLIMIT_RTTIME, NULL, &limit) == 0 && limit.rlim_max != RLIM_INFINITY &&
                   limit.rlim_max > MARK_BASE
               ? limit.rlim_max
               : 0;
}

/* Once, at the start: the proxy may not make this call after it has confined itself. */
__attribute__((constructor)) static void find_own_mark(void)
{
    own_mark = mark_of(0);
}

static bool read_file(const char *path, size_t most, struct buffer *content)
{
    AUTO_CLOSE int fd = __real_open(path, O_RDONLY | O_CLOEXEC);

    return fd >= 0 && storage_read_fd(fd, most, content);
}

static const struct record_read *record_for(unsigned long mark)
{
    AUTO_BUFFER struct buffer content = {0};
    struct fault path, fault = {"it is missing"};
    struct slice field;

    if (last_read.mark == mark)
        return &last_read;
    list_free(&last_read.fields);
    evaluator_free(last_read.evaluator);
    last_read = (struct record_read){.mark = mark};
    fault_format(&path, 0, RECORD_NAME, mark);
    /* It may be another test's, whose /tmp is not this one. */
    if (!read_file(path.text, RECORD_MAX, &content))
        return &last_read;
    for (struct slice rest = buffer_slice(&content); slice_cut(&rest, '\0', &field);)
        list_add(&last_read.fields, field);
    if (last_read.fields.count > 2)
        last_read.evaluator =
            evaluator_new(last_read.fields.at[1], last_read.fields.at + 2, &fault);
    if (last_read.evaluator == NULL) {
        fault_say("the stand-in cannot read the profile: %s", fault.text);
        abort();
    }
    return &last_read;
}

static bool has_word(const char *words, const char *word)
{
    for (struct slice rest = slice_of(words), each; rest.length > 0;) {
        (void)slice_cut(&rest, ' ', &each);
        if (slice_is(each, word))
            return true;
    }
    return false;
}

static bool is_told(const char *word)
{
    const struct record_read *record = own_mark != 0 ? record_for(own_mark) : NULL;

    return record != NULL && record->evaluator != NULL && has_word(record->fields.at[0], word);
}

/* Sets errno as Seatbelt does. */
static bool may(struct question question)
{
    if (!is_told("obey") || is_told(question.operation))
        return true;
    question.ignores_case = is_told("fold") && !is_told("exact");
    if (!is_told("closed") &&
        evaluator_ask(record_for(own_mark)->evaluator, question) == ANSWER_ALLOW)
        return true;
    errno = EPERM;
    return false;
}

static bool may_use(const char *operation, const char *path)
{
    AUTO_ROUTE struct route route = {0};
    char here[PATH_MAX];

    if (own_mark == 0)
        return true;
    if (slice_starts(slice_of(path), "/dev/pts/"))
        return may((struct question){operation, "/dev/ttys001", .is_own_terminal = true});
    return getcwd(here, sizeof(here)) != NULL && path_resolve(here, path, &route) &&
           may((struct question){.operation = operation, .path = route.real});
}

bool kernel_confine(const char *profile, char *const *parameters, struct fault *fault)
{
    const char *given = getenv("POSTERN_TEST_SEATBELT"), *words = given != NULL ? given : "";
    const unsigned long mark = MARK_BASE + (unsigned long)getpid();
    AUTO_BUFFER struct buffer record = {0};
    struct fault path;

    buffer_printf(&record, "%s%c%s%c", words, '\0', profile, '\0');
    for (; *parameters != NULL; parameters++)
        buffer_printf(&record, "%s%c", *parameters, '\0');
    fault_format(&path, 0, RECORD_NAME, mark);
    if (!storage_replace(path.text, buffer_slice(&record), 0600, fault))
        return false;
    if (has_word(words, "hang"))
        (void)sleep(HANG_S);
    if (own_mark != 0 || has_word(words, "reject"))
        return fault_set(fault, "Operation not permitted");
    own_mark = mark;
    return has_word(words, "unmarked") ||
           setrlimit(RLIMIT_RTTIME, &(struct rlimit){mark, mark}) == 0 ||
           fault_errno(fault, "setrlimit");
}

int __wrap_open(const char *path, int flags, ...)
{
    char folded[PATH_MAX];
    va_list more;

    va_start(more, flags);
    const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(more, mode_t) : 0;
    va_end(more);
    if (own_mark == 0 || (flags & O_PATH) != 0)
        return __real_open(path, flags, mode);
    if (((flags & O_ACCMODE) != O_WRONLY && !may_use("file-read-data", path)) ||
        ((flags & O_CREAT) != 0 && !may_use("file-write-create", path)) ||
        ((flags & O_CREAT) == 0 && (flags & O_ACCMODE) != O_RDONLY &&
         !may_use("file-write-data", path)))
        return -1;
    /* Only the probe's decoys, whose names on disk are in small letters. */
    (void)slice_copy(slice_of(path), folded, sizeof(folded));
    for (char *each = is_told("fold") ? strstr(folded, "/probe/") : NULL; each != NULL && *each;
         each++)
        *each = (char)tolower(*each);
    return __real_open(folded, flags, mode);
}

int __wrap_rename(const char *from, const char *to)
{
    return may_use("file-write-unlink", from) && may_use("file-write-create", to)
               ? __real_rename(from, to)
               : -1;
}

int __wrap_link(const char *from, const char *to)
{
    return may_use("file-link", from) && may_use("file-write-create", to) ? __real_link(from, to)
                                                                          : -1;
}

int __wrap_kill(pid_t process, int number)
{
    return own_mark == 0 ||
                   may((struct question){.operation = "signal",
                                         .is_same_sandbox = mark_of(abs(process)) == own_mark})
               ? __real_kill(process, number)
               : -1;
}

static bool may_address(const char *operation, int fd, const struct sockaddr *name)
{
    struct question question = {.operation = operation};
    struct address address;
    socklen_t size = sizeof(int);
    int type = 0;

    if (own_mark == 0)
        return true;
    if (name->sa_family == AF_UNIX) {
        const char *path = ((const struct sockaddr_un *)name)->sun_path;

        /* macOS has no abstract names. */
        errno = ENOENT;
        return path[0] != '\0' && may_use(operation, path);
    }
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) != 0 ||
        !address_from_socket(name, &address, &question.port))
        return false;
    question.protocol = type == SOCK_STREAM ? "tcp" : "udp";
    question.is_elsewhere = !address_is_loopback(&address);
    return may(question);
}

int __wrap_connect(int fd, const struct sockaddr *address, socklen_t length)
{
    return may_address("network-outbound", fd, address) ? __real_connect(fd, address, length) : -1;
}

int __wrap_bind(int fd, const struct sockaddr *address, socklen_t length)
{
    return may_address("network-bind", fd, address) ? __real_bind(fd, address, length) : -1;
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

bool kernel_may_create_jobs(void)
{
    return may((struct question){.operation = "job-creation"});
}

bool kernel_look_up(const char *name)
{
    return may((struct question){.operation = "mach-lookup", .name = name});
}

bool kernel_clone_file(const char *from, const char *to)
{
    return may_use("file-clone", from) && may_use("file-write-create", to);
}

/* macOS is reported to answer if either of these is allowed. */
bool kernel_read_environment(pid_t process)
{
    return may((struct question){.operation = "sysctl-read", .name = "kern.procargs2"}) ||
           may((struct question){.operation = "process-info-pidinfo",
                                 .is_same_sandbox = mark_of(process) == own_mark});
}

/* Adds the fields from the state on, after two that stand for the id and the name. */
static bool read_stat(pid_t process, struct list *fields)
{
    AUTO_BUFFER struct buffer content = {0};
    struct fault path;
    struct slice field;

    fault_format(&path, 0, "/proc/%d/stat", process);
    if (!read_file(path.text, STAT_MAX, &content) || strrchr(buffer_text(&content), ')') == NULL)
        return false;
    list_add(fields, slice_of(""));
    list_add(fields, slice_of(""));
    for (struct slice rest = slice_of(strrchr(content.at, ')')); slice_cut(&rest, ' ', &field);)
        list_add(fields, field);
    return fields->count > STAT_RESIDENT;
}

static uint64_t number_at(const struct list *fields, size_t index)
{
    return strtoull(fields->at[index], NULL, 10);
}

/* As on macOS, a zombie is listed but gives no answer. */
bool kernel_may_look_up(pid_t process, const char *name)
{
    AUTO_LIST struct list fields = {0};
    const unsigned long mark = mark_of(process);

    if (!read_stat(process, &fields) || fields.at[STAT_STATE][0] == 'Z')
        return false;
    if (mark == 0)
        return true;

    const struct evaluator *evaluator = record_for(mark)->evaluator;
    return evaluator != NULL &&
           evaluator_ask(evaluator, (struct question){.operation = "mach-lookup", .name = name}) ==
               ANSWER_ALLOW;
}

bool kernel_list_processes(struct kernel_processes *processes)
{
    AUTO_LIST struct list paths = {0};
    uint64_t id;

    processes->count = 0;
    path_list_children("/proc", &paths);
    for (size_t i = 0; i < paths.count; i++) {
        if (!slice_number(slice_of(path_name(paths.at[i])), INT_MAX, &id))
            continue;
        pid_t *at = list_grow(processes->at, processes->count, &processes->capacity, sizeof(*at));
        if (at == NULL)
            return false;
        processes->at = at;
        at[processes->count++] = (pid_t)id;
    }
    return processes->count > 0;
}

/* Linux counts threads. */
uint64_t kernel_count_processes(void)
{
    struct kernel_processes all = {0};
    uint64_t count = 0;

    (void)kernel_list_processes(&all);
    for (size_t i = 0; i < all.count; i++) {
        AUTO_LIST struct list fields = {0};

        if (read_stat(all.at[i], &fields))
            count += number_at(&fields, STAT_THREADS);
    }
    free(all.at);
    return count;
}

bool kernel_read_usage(pid_t process, struct kernel_usage *usage)
{
    AUTO_LIST struct list fields = {0};
    uint64_t ticks = 0;

    if (!read_stat(process, &fields))
        return false;
    for (size_t i = STAT_FIRST_TIME; i <= STAT_LAST_TIME; i++)
        ticks += number_at(&fields, i);
    usage->cpu_ms = ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    usage->memory_bytes = number_at(&fields, STAT_RESIDENT) * (uint64_t)sysconf(_SC_PAGESIZE);
    return true;
}

void kernel_process_name(pid_t process, char name[RECORD_NAME_SIZE])
{
    AUTO_BUFFER struct buffer content = {0};
    struct fault path;

    fault_format(&path, 0, "/proc/%d/comm", process);
    if (read_file(path.text, STAT_MAX, &content))
        buffer_truncate(&content, content.length - 1);
    (void)slice_copy(buffer_slice(&content), name, RECORD_NAME_SIZE);
}

void kernel_each_socket(pid_t process, kernel_socket_visitor *visit, void *context)
{
    AUTO_CLOSE int handle = (int)syscall(SYS_pidfd_open, process, 0);
    AUTO_LIST struct list paths = {0};
    struct fault folder;

    fault_format(&folder, 0, "/proc/%d/fd", process);
    path_list_children(folder.text, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        AUTO_CLOSE int fd =
            (int)syscall(SYS_pidfd_getfd, handle, strtol(path_name(paths.at[i]), NULL, 10), 0);
        struct inet_end near, far = {0};
        socklen_t size = sizeof(int);
        int listens = 0;

        if (fd < 0 || !inet_near_end(fd, &near) ||
            getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) != 0)
            continue;
        (void)inet_far_end(fd, &far);
        visit(context,
              &(struct socket_ends){near.address, far.address, near.port, far.port, IPPROTO_TCP},
              listens != 0);
    }
}

/* These two keep policy/base/naming_linux.c out, so that the survey judges names as on macOS. */
const bool naming_may_ignore_case = true;

/* NOLINTNEXTLINE(readability-non-const-parameter): on macOS it writes. */
bool naming_match_disk(char real[PATH_MAX])
{
    (void)real;
    return true;
}

void kernel_user_folders(struct list *folders)
{
    list_add(folders, slice_of("/var/tmp"));
}

void kernel_describe(struct fault *text)
{
    fault_format(text, 0, "a stand-in for macOS, which confines no command");
}
