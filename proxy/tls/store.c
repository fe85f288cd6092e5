#include "proxy/tls/store.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>

#include "policy/base/clock.h"
#include "policy/base/storage.h"

enum {
    LOCK_PAUSE_MS = 10,
    LOCK_WAIT_MS = 5000,
};

void store_path(const struct policy *policy, const char *name, struct buffer *out)
{
    buffer_printf(out, "%s/" STORE_FOLDER "/%s", policy->places.state_folder, name);
}

static bool take_lock(int fd)
{
    const int64_t deadline = clock_now_ms() + clock_limit("STORE", LOCK_WAIT_MS);

    while (flock(fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK || clock_now_ms() > deadline)
            return false;
        (void)poll(NULL, 0, LOCK_PAUSE_MS);
    }
    return true;
}

int store_lock(const struct policy *policy, struct fault *fault)
{
    AUTO_BUFFER struct buffer folder = {0};

    buffer_printf(&folder, "%s/" STORE_FOLDER, policy->places.state_folder);
    if (folder.failed) {
        fault_format(fault, 0, "out of memory");
        return -1;
    }
    if (!storage_make_folder(folder.at, fault))
        return -1;
    int fd = open(folder.at, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && take_lock(fd))
        return fd;
    if (errno == EWOULDBLOCK)
        fault_format(fault, 0, "another postern keeps %s locked: let it go on, or end it",
                     folder.at);
    else
        fault_format(fault, errno, "cannot lock %s", folder.at);
    storage_close(&fd);
    return -1;
}

bool store_read(const struct policy *policy, const char *name, struct buffer *out,
                struct fault *fault)
{
    AUTO_BUFFER struct buffer path = {0};

    store_path(policy, name, &path);
    if (path.failed)
        return fault_memory(fault);
    return storage_read(path.at, STORE_FILE_MAX, out, fault) || errno == ENOENT;
}

static bool has_content(const char *path, struct slice content)
{
    AUTO_WIPE struct buffer old = {0};
    struct fault unused;

    return storage_read(path, content.length, &old, &unused) && old.length == content.length &&
           memcmp(buffer_text(&old), content.at, old.length) == 0;
}

bool store_write(const struct policy *policy, const char *name, struct slice content,
                 struct fault *fault)
{
    AUTO_BUFFER struct buffer path = {0};

    store_path(policy, name, &path);
    if (path.failed)
        return fault_memory(fault);
    return has_content(path.at, content) || storage_replace(path.at, content, 0600, fault);
}
