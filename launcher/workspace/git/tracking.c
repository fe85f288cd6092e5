#include "launcher/workspace/git/tracking.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "policy/base/path.h"
#include "policy/base/storage.h"
#include "policy/base/tree.h"

enum {
    WAIT_MS = 10000,
    /* Leaves the host's file far below the size at which the survey would stop reading it. */
    GROWN_MAX = GIT_SETTINGS_FILE_MAX / 2,
};

static struct slice key_of(const char *setting)
{
    return (struct slice){setting, strcspn(setting, "\n")};
}

/* Appends each setting of a key, with a NUL after it. Returns the last one, or NULL. */
static const char *list_values(const struct list *settings, struct slice key, struct buffer *values)
{
    const char *last = NULL;

    for (size_t i = 0; i < settings->count; i++) {
        const char *setting = settings->at[i];
        if (strncmp(setting, key.at, key.length) == 0 &&
            strchr("\n", setting[key.length]) != NULL) {
            buffer_add(values, (struct slice){setting, strlen(setting) + 1});
            last = setting;
        }
    }
    return last;
}

/* A remote can also be given as a URL, which could be anyone's, or one that runs a command. */
static bool is_known_remote(const char *name, const struct list *host)
{
    AUTO_BUFFER struct buffer start = {0};

    buffer_printf(&start, "remote.%s.url\n", name);
    for (size_t i = 0; !start.failed && i < host->count; i++) {
        if (slice_starts(slice_of(host->at[i]), start.at))
            return true;
    }
    return strcmp(name, ".") == 0;
}

static bool is_ref(const char *name)
{
    for (const char *at = name; *at != '\0'; at++) {
        if ((unsigned char)*at <= ' ' || strchr("~^:?*[\\\x7f", *at) != NULL)
            return false;
    }
    return slice_starts(slice_of(name), "refs/");
}

/* `setting` is the key's one setting now, or with `removed` one that it had. */
static bool is_harmless(const char *setting, bool removed, const struct list *host)
{
    const char *remote = git_settings_value(setting, "branch.?*.remote");
    const char *push = git_settings_value(setting, "branch.?*.pushremote");
    const char *merge = git_settings_value(setting, "branch.?*.merge");
    const char *rebase = git_settings_value(setting, "branch.?*.rebase");

    if (strlen(setting) >= PATH_MAX)
        return false;
    if (remote != NULL || push != NULL)
        return removed || is_known_remote(remote != NULL ? remote : push, host);
    if (merge != NULL)
        return removed || is_ref(merge);
    return rebase != NULL && (removed || strcmp(rebase, "true") == 0 ||
                              strcmp(rebase, "false") == 0 || strcmp(rebase, "merges") == 0);
}

struct carrying {
    struct git_settings *reader;
    const char *scratch;
    struct list before, after, host;
    struct list changed; /* keys */
    struct list *dropped;
};

static bool carry_key(struct carrying *carrying, const char *setting, struct fault *fault)
{
    const struct slice key = key_of(setting);
    AUTO_BUFFER struct buffer before = {0}, after = {0}, name = {0};
    const char *now = list_values(&carrying->after, key, &after);

    (void)list_values(&carrying->before, key, &before);
    buffer_add(&name, key);
    if (before.failed || after.failed || name.failed)
        return fault_memory(fault);
    if ((before.length == after.length &&
         memcmp(buffer_text(&before), buffer_text(&after), after.length) == 0) ||
        list_has(&carrying->changed, name.at))
        return true;
    list_add(&carrying->changed, key);
    if (carrying->changed.count > TRACKING_CHANGES_MAX ||
        (now != NULL && after.length > strlen(now) + 1) ||
        !is_harmless(now != NULL ? now : setting, now == NULL, &carrying->host)) {
        list_add(carrying->dropped, key);
        return true;
    }

    const struct git_command command = {
        .words = GIT_WORDS("config", "--file", carrying->scratch,
                           now != NULL ? "--replace-all" : "--unset-all", name.at,
                           now != NULL ? git_settings_value(now, "*") : NULL),
        .wait_ms = WAIT_MS};
    const int status = git_run(&carrying->reader->git, &command, fault);
    return status == 0 || (status > 0 && now == NULL); /* the host may have removed it too */
}

/*
 * A new file in its place would take the guard off it in every running sandbox, at a moment that
 * the command has chosen. So it is written in place, with blank lines over what is to be cut off.
 */
static bool overwrite(int fd, struct slice old, struct buffer *text)
{
    const size_t length = text->length;

    while (text->length < old.length && !text->failed)
        buffer_add_byte(text, '\n');
    if (!text->failed && pwrite(fd, text->at, text->length, 0) == (ssize_t)text->length &&
        ftruncate(fd, (off_t)length) == 0)
        return true;

    const int error = errno;
    if (pwrite(fd, old.at, old.length, 0) == (ssize_t)old.length &&
        ftruncate(fd, (off_t)old.length) == 0)
        errno = error != 0 ? error : ENOSPC;
    return false;
}

static bool carry_all(struct carrying *carrying, int fd, struct fault *fault)
{
    const struct list *const sides[] = {&carrying->before, &carrying->after};
    AUTO_BUFFER struct buffer old = {0}, text = {0};

    if (!storage_read_fd(fd, GIT_SETTINGS_FILE_MAX, &old))
        return fault_errno(fault, "it cannot be read");
    if (!git_settings_ask(carrying->reader, buffer_slice(&old), &carrying->host, fault) ||
        !storage_replace(carrying->scratch, buffer_slice(&old), 0600, fault))
        return false;
    for (size_t side = 0; side < COUNT_OF(sides); side++) {
        for (size_t i = 0; i < sides[side]->count; i++) {
            if (!carry_key(carrying, sides[side]->at[i], fault))
                return false;
        }
    }
    if (!storage_read(carrying->scratch, GIT_SETTINGS_FILE_MAX, &text, fault))
        return false;
    if (text.length > GROWN_MAX && text.length > old.length)
        return fault_set(fault, "it would grow past %d KiB", GROWN_MAX >> 10);
    return strcmp(buffer_text(&text), buffer_text(&old)) == 0 ||
           overwrite(fd, buffer_slice(&old), &text) || fault_errno(fault, "it cannot be written");
}

/* git's own way to keep two writers apart is a file beside the config. */
static bool carry_locked(struct carrying *carrying, const char *file, struct fault *fault)
{
    char path[PATH_MAX];

    (void)slice_copy(slice_of(file), path, sizeof(path));

    AUTO_CLOSE int folder = path_up(path) ? tree_open_host(path) : -1;
    AUTO_CLOSE int lock =
        openat(folder, "config.lock", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (lock < 0)
        return fault_errno(fault, "cannot make config.lock");

    AUTO_CLOSE int fd = openat(folder, "config", O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    const bool carried =
        fd >= 0 ? carry_all(carrying, fd, fault) : fault_errno(fault, "it cannot be opened");
    (void)unlinkat(folder, "config.lock", 0);
    (void)unlink(carrying->scratch);
    return carried;
}

bool tracking_carry(struct git_settings *reader, struct slice before, struct slice after,
                    const char *file, const char *scratch, struct list *dropped,
                    struct fault *fault)
{
    struct carrying carrying = {.reader = reader, .scratch = scratch, .dropped = dropped};
    const bool carried =
        git_settings_ask(reader, before, &carrying.before, fault) &&
        git_settings_ask(reader, after, &carrying.after, fault) &&
        ((carrying.before.count <= TRACKING_SETTINGS_MAX &&
          carrying.after.count <= TRACKING_SETTINGS_MAX) ||
         fault_set(fault, "it has more than %d settings", TRACKING_SETTINGS_MAX)) &&
        carry_locked(&carrying, file, fault);

    list_free(&carrying.before);
    list_free(&carrying.after);
    list_free(&carrying.host);
    list_free(&carrying.changed);
    return carried;
}
