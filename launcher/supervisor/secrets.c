#include "launcher/supervisor/secrets.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/supervisor/child.h"
#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/loop.h"
#include "policy/base/self.h"
#include "policy/base/storage.h"
#include "policy/files/outside.h"

enum {
    /* Long enough to unlock a password manager. */
    COMMAND_SECONDS = 120,
    /*
     * The most that is read from a secret's file or command. The proxy has its own limit on the
     * value.
     */
    SOURCE_MAX = 16384,
    /* Reserved in advance, since a realloc would leave a copy of the secret in freed memory. */
    VALUE_ROOM = 2 * SOURCE_MAX,
};

struct command_wait {
    bool is_over;
    int status; /* -1 if it ran out of time */
};

static void on_exit_status(void *context, int status)
{
    *(struct command_wait *)context = (struct command_wait){true, status};
}

static void on_timeout(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    on_exit_status(context, -1);
}

/* A pipe holds more than a value may be, so the output is read after the command has ended. */
static bool run_to_end(struct event_base *base, struct child_request request, struct fault *fault)
{
    struct command_wait wait = {.status = -1};
    struct event *timeout = evtimer_new(base, on_timeout, &wait);

    request.on_exit = on_exit_status;
    request.context = &wait;
    if (!loop_timer(timeout, clock_limit("SECRET", COMMAND_SECONDS * INT64_C(1000)))) {
        loop_drop(&timeout);
        return fault_memory(fault);
    }

    struct child *child = child_start(base, &request, fault);
    const bool has_started = child != NULL;
    while (has_started && !wait.is_over && event_base_loop(base, EVLOOP_ONCE) == 0)
        continue;
    child_free(child);
    loop_drop(&timeout);
    if (!has_started)
        return false;
    if (wait.status < 0)
        return fault_set(fault, "%s did not end within %d seconds", request.program,
                         COMMAND_SECONDS);
    return wait.status == 0 ||
           fault_set(fault, "%s ended with status %d", request.program, wait.status);
}

static bool from_command(struct event_base *base, const struct policy *policy,
                         const struct secret *secret, struct buffer *value, struct fault *fault)
{
    AUTO_BUFFER struct buffer program = {0};
    int ends[2];

    if (!outside_find(policy, secret->words.at[0], &program, fault))
        return false;
    if (!fd_pipe(ends, O_NONBLOCK))
        return fault_errno(fault, "cannot make a pipe");

    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];
    const struct child_request request = {
        .policy = policy,
        .program = buffer_text(&program),
        .words = secret->words.at,
        .folder = "/",
        .streams = {-1, writer, STDERR_FILENO},
        .keeps_terminal = true,
    };
    const bool has_succeeded = run_to_end(base, request, fault);

    /* A command that fills the pipe fails for that reason, so the size is looked at first. */
    if (storage_read_fd(reader, SOURCE_MAX, value) || errno == EAGAIN)
        return has_succeeded;
    if (errno == EFBIG)
        return fault_set(fault, "%s printed more than %d KiB: have it print the secret alone",
                         request.program, SOURCE_MAX / 1024);
    return fault_errno(fault, "cannot read the output of %s", request.program);
}

static bool from_environment(const struct secret *secret, struct buffer *value, struct fault *fault)
{
    const char *text = getenv(secret->name);

    if (text == NULL)
        return fault_set(fault, "the variable is not set; export it, or name another source with "
                                "\"from\" in its section");
    buffer_add_text(value, text);
    return true;
}

static bool fetch(struct event_base *base, const struct policy *policy, const struct secret *secret,
                  struct buffer *value, struct fault *fault)
{
    bool is_read = false;

    if (!buffer_reserve(value, VALUE_ROOM))
        return fault_memory(fault);
    switch (secret->source) {
    case SECRET_FROM_ENV:
        is_read = from_environment(secret, value, fault);
        break;
    case SECRET_FROM_FILE:
        is_read = storage_read(secret->words.at[0], SOURCE_MAX, value, fault);
        break;
    case SECRET_FROM_COMMAND:
        is_read = from_command(base, policy, secret, value, fault);
        break;
    }
    while (slice_ends(buffer_slice(value), "\n") || slice_ends(buffer_slice(value), "\r"))
        buffer_truncate(value, value->length - 1);
    return is_read && (value->length > 0 || fault_set(fault, "it is empty"));
}

static char *value_of(char *variable)
{
    char *equals = strchr(variable, '=');

    return equals != NULL ? equals + 1 : NULL;
}

/* unsetenv alone would leave the bytes where /proc and a core dump find them. */
static void erase_variable(const struct secret *secret)
{
    char *real = getenv(secret->name);
    char **kept = environ;

    if (real == NULL)
        return;

    /* One token is often exported under two names, or inside a header or a URL. */
    const bool may_be_copied = secret->source == SECRET_FROM_ENV && real[0] != '\0';
    for (char **each = environ; *each != NULL; each++) {
        char *value = value_of(*each);
        if (may_be_copied && value != NULL && value != real && strstr(value, real) != NULL)
            explicit_bzero(value, strlen(value));
        else
            *kept++ = *each;
    }
    *kept = NULL;
    explicit_bzero(real, strlen(real));
    (void)unsetenv(secret->name);
}

void secrets_erase_variables(const struct policy *policy)
{
    for (size_t i = 0; i < policy->secret_count + policy->withheld_secret_count; i++)
        erase_variable(&policy->secrets[i]);
}

bool secrets_fetch(struct event_base *base, const struct policy *policy, struct secrets *secrets,
                   struct fault *fault)
{
    *secrets = (struct secrets){0};
    if (policy->secret_count == 0)
        return true;
    if (!self_hide_memory(true))
        return fault_errno(fault, "cannot turn core dumps off");
    secrets->values = calloc(policy->secret_count, sizeof(struct buffer));
    if (secrets->values == NULL)
        return fault_memory(fault);
    secrets->count = policy->secret_count;

    for (size_t i = 0; i < secrets->count; i++) {
        const struct secret *secret = &policy->secrets[i];
        if (!fetch(base, policy, secret, &secrets->values[i], fault))
            return fault_set(fault, "cannot get the secret %s: %s", secret->name, fault->text);
    }
    secrets_erase_variables(policy);
    return true;
}

void secrets_wipe(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++)
        buffer_wipe(&secrets->values[i]);
    /* A process that is not dumpable cannot write the ID maps of a child's user namespace. */
    if (secrets->count > 0)
        (void)self_hide_memory(false);
    free(secrets->values);
    *secrets = (struct secrets){0};
}
