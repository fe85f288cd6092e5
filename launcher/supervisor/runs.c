#include "launcher/supervisor/runs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "logs/message.h"
#include "policy/base/clock.h"
#include "policy/base/status.h"
#include "policy/base/storage.h"

#define SUSPENDED ".suspended"

enum {
    REPLY_MS = 3000,
    FILE_NAME_SIZE = RUN_ID_SIZE + sizeof(SUSPENDED),
};

int runs_open(const char *state_folder, struct fault *fault)
{
    AUTO_BUFFER struct buffer path = {0};

    buffer_printf(&path, "%s/running", state_folder);
    if (path.failed ? !fault_memory(fault) : !storage_make_folder(path.at, fault))
        return -1;

    const int folder = open(path.at, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        (void)fault_errno(fault, "cannot open %s", path.at);
    return folder;
}

static const char *file_name(const char *run, const char *ending, char name[FILE_NAME_SIZE])
{
    (void)snprintf(name, FILE_NAME_SIZE, "%.*s%s", RUN_ID_SIZE - 1, run, ending);
    return name;
}

/* The socket gets its name only once it listens, so one that refuses is always of a dead run. */
int runs_listen(int folder, const char *run, struct fault *fault)
{
    char name[FILE_NAME_SIZE];
    const mode_t mask = umask(S_IRWXG | S_IRWXO);
    AUTO_CLOSE int fd = message_listen(folder, file_name(run, ".new", name));

    (void)umask(mask);
    if (fd >= 0 && renameat(folder, name, folder, run) == 0)
        return storage_take(&fd);
    (void)fault_errno(fault, "cannot make a socket in the state folder");
    (void)unlinkat(folder, name, 0);
    return -1;
}

bool runs_answer(int connection, struct slice body, int fd, const struct fault *fault)
{
    AUTO_BUFFER struct buffer reply = {0};

    buffer_add_byte(&reply, fault != NULL ? STATUS_FAILED : STATUS_OK);
    buffer_add(&reply, fault != NULL ? slice_of(fault->text) : body);
    return !reply.failed && message_send(connection, buffer_slice(&reply), &fd, fd >= 0 ? 1 : 0);
}

int runs_mark_suspended(int folder, const char *run, struct slice description)
{
    char name[FILE_NAME_SIZE];
    AUTO_CLOSE int fd = openat(folder, file_name(run, SUSPENDED, name),
                               O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

    return fd >= 0 && storage_write_fd(fd, description) && flock(fd, LOCK_EX | LOCK_NB) == 0
               ? storage_take(&fd)
               : -1;
}

void runs_remove(int folder, const char *run)
{
    char name[FILE_NAME_SIZE];

    (void)unlinkat(folder, file_name(run, SUSPENDED, name), 0);
    (void)unlinkat(folder, run, 0);
}

bool runs_list(int folder, struct list *runs, struct fault *fault)
{
    AUTO_CLOSE int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = fd >= 0 ? fdopendir(fd) : NULL;

    if (entries == NULL)
        return fault_errno(fault, "cannot list the running sandboxes");
    (void)storage_take(&fd);
    for (const struct dirent *entry; (entry = readdir(entries)) != NULL;)
        if (strlen(entry->d_name) == RUN_ID_SIZE - 1 &&
            strspn(entry->d_name, "0123456789abcdef") == RUN_ID_SIZE - 1)
            list_add(runs, slice_of(entry->d_name));
    (void)closedir(entries);
    return !runs->failed || fault_memory(fault);
}

int runs_send(int folder, const char *run, enum runs_request request, struct slice body,
              struct fault *fault)
{
    AUTO_CLOSE int fd = message_connect(folder, run, clock_limit("APPROVAL", REPLY_MS));
    AUTO_BUFFER struct buffer bytes = {0};

    buffer_add_byte(&bytes, (char)request);
    buffer_add(&bytes, body);
    if (fd >= 0 && !bytes.failed && message_send(fd, buffer_slice(&bytes), NULL, 0))
        return storage_take(&fd);
    (void)fault_errno(fault, "cannot reach run %s", run);
    if (errno == ECONNREFUSED || errno == ENOENT) {
        runs_remove(folder, run);
        errno = ECONNREFUSED;
    }
    return -1;
}

bool runs_receive(int connection, const char *run, struct runs_reply *reply, struct fault *fault)
{
    UNZEROED char bytes[RUNS_REPLY_MAX];
    struct message_fds fds;
    const ssize_t length = message_receive(connection, bytes, sizeof(bytes), &fds);

    *reply = (struct runs_reply){.fd = fds.count > 0 ? fds.at[--fds.count] : -1};
    message_fds_close(&fds);
    if (length < 0 && errno == EAGAIN)
        return fault_set(fault, "run %s does not answer: if it was suspended, continue it", run);
    errno = 0;
    if (length <= 0)
        return fault_set(fault, "run %s has ended", run);

    const struct slice body = {bytes + 1, (size_t)length - 1};
    if (bytes[0] != STATUS_OK)
        return fault_set(fault, "%.*s", SLICE_ARGS(body));
    buffer_add(&reply->body, body);
    return !reply->body.failed || fault_memory(fault);
}

void runs_reply_free(struct runs_reply *reply)
{
    buffer_free(&reply->body);
    storage_close(&reply->fd);
}

static json_t *describe_suspended(int folder, const char *run)
{
    char name[FILE_NAME_SIZE];
    AUTO_CLOSE int fd = openat(folder, file_name(run, SUSPENDED, name), O_RDONLY | O_CLOEXEC);

    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0 ? json_loadfd(fd, 0, NULL) : NULL;
}

/* NULL for a run that has ended, and for a proxy with no sandbox. */
static json_t *describe(int folder, const char *run)
{
    AUTO_RUNS_REPLY struct runs_reply reply = {.fd = -1};
    json_t *suspended = describe_suspended(folder, run);
    struct fault ignored;

    if (suspended != NULL)
        return suspended;

    AUTO_CLOSE int connection = runs_send(folder, run, RUNS_DESCRIBE, slice_of(""), &ignored);
    if (connection >= 0 && runs_receive(connection, run, &reply, &ignored))
        return json_loadb(reply.body.at, reply.body.length, 0, NULL);
    return errno == EAGAIN ? json_pack("{ssss}", "run", run, "state", "no answer") : NULL;
}

/* RFC 3339 times sort as text. */
static const char *start_of(const json_t *run)
{
    const char *started = json_string_value(json_object_get(run, "started"));

    return started != NULL ? started : "";
}

json_t *runs_describe_all(int folder, struct fault *fault)
{
    AUTO_LIST struct list names = {0};
    json_auto_t *all = json_array();

    if (!runs_list(folder, &names, fault))
        return NULL;
    for (size_t i = 0; i < names.count && all != NULL; i++) {
        json_t *run = describe(folder, names.at[i]);
        size_t place = json_array_size(all);

        while (place > 0 && strcmp(start_of(json_array_get(all, place - 1)), start_of(run)) > 0)
            place--;
        if (run != NULL && json_array_insert_new(all, place, run) != 0) {
            (void)fault_memory(fault);
            return NULL;
        }
    }
    if (all == NULL)
        (void)fault_memory(fault);
    return json_incref(all);
}
