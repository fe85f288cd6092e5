#include "launcher/approval/counter.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "logs/message.h"
#include "logs/record.h"
#include "policy/config/storage.h"
#include "policy/time/clock.h"

enum {
    BACKLOG = 16,
    REPLY_MS = 3000,
    STALE_SECONDS = 2
};

int counter_open(const char *state_folder, struct fault *fault)
{
    AUTO_BUFFER struct buffer path = {0};

    buffer_printf(&path, "%s/waiting", state_folder);
    if (path.failed ? !fault_memory(fault) : !storage_make_folder(path.at, fault))
        return -1;

    const int folder = open(path.at, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        (void)fault_errno(fault, "cannot open %s", path.at);
    return folder;
}

/* By way of the descriptor, since the folder's own path may be too long for a socket address. */
static struct sockaddr_un address_of(int folder, const char *run)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    (void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%.*s", folder,
                   RUN_ID_SIZE, run);
    return address;
}

int counter_listen(int folder, const char *run, struct fault *fault)
{
    const struct sockaddr_un address = address_of(folder, run);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    const mode_t mask = umask(S_IRWXG | S_IRWXO);
    const bool is_bound =
        fd >= 0 && bind(fd, (const struct sockaddr *)&address, sizeof(address)) == 0;

    (void)umask(mask);
    if (is_bound && listen(fd, BACKLOG) == 0)
        return storage_take(&fd);
    (void)fault_errno(fault, "cannot make the socket for postern review");
    return -1;
}

void counter_remove(int folder, const char *run)
{
    (void)unlinkat(folder, run, 0);
}

bool counter_runs(int folder, struct list *runs, struct fault *fault)
{
    AUTO_CLOSE int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = fd >= 0 ? fdopendir(fd) : NULL;

    if (entries == NULL)
        return fault_errno(fault, "cannot list the waiting runs");
    (void)storage_take(&fd);
    for (const struct dirent *entry; (entry = readdir(entries)) != NULL;)
        if (strlen(entry->d_name) == RUN_ID_SIZE - 1)
            list_add(runs, slice_of(entry->d_name));
    (void)closedir(entries);
    return !runs->failed || fault_memory(fault);
}

/* A new socket refuses too, between its bind and its listen. */
static void remove_if_stale(int folder, const char *run)
{
    struct stat status;

    if (fstatat(folder, run, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISSOCK(status.st_mode) &&
        time(NULL) - status.st_mtime > STALE_SECONDS)
        counter_remove(folder, run);
}

static bool exchange(int folder, const char *run, const struct counter_request *request,
                     void *reply, size_t size)
{
    const struct sockaddr_un address = address_of(folder, run);
    const int64_t ms = clock_limit("APPROVAL", REPLY_MS);
    const struct timeval patience = {(time_t)(ms / 1000), (suseconds_t)(ms % 1000 * 1000)};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) != 0)
        return false;
    if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) != 0) {
        if (errno == ECONNREFUSED)
            remove_if_stale(folder, run);
        return false;
    }
    return message_send(fd, (struct slice){(const char *)request, sizeof(*request)}, NULL, 0) &&
           message_receive(fd, reply, size, NULL) == (ssize_t)size;
}

bool counter_next(int folder, const char *run, uint32_t after, struct question *question)
{
    const struct counter_request request = {.id = after};

    if (!exchange(folder, run, &request, question, sizeof(*question)))
        return false;
    question->subject[sizeof(question->subject) - 1] = '\0';
    question->text[sizeof(question->text) - 1] = '\0';
    return question->id > after;
}

bool counter_answer(int folder, const char *run, uint32_t id, enum choice choice)
{
    const struct counter_request request = {.id = id, .is_answer = 1, .choice = (uint8_t)choice};
    uint8_t was_waiting = 0;

    return exchange(folder, run, &request, &was_waiting, sizeof(was_waiting)) && was_waiting;
}
