#include "launcher/darwin/channel.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "policy/base/clock.h"

bool channel_send(int socket, const struct note *note, const int *fds, size_t fd_count)
{
    return message_send(socket, (struct slice){(const char *)note, sizeof(*note)}, fds, fd_count);
}

bool channel_receive(int socket, struct note *note, struct message_fds *fds)
{
    const ssize_t length = message_receive(socket, note, sizeof(*note), fds);

    if (length == (ssize_t)sizeof(*note)) {
        if (note->kind == NOTE_FAILED || note->kind == NOTE_ENDED)
            note->end.why.text[FAULT_MAX - 1] = '\0';
        return true;
    }
    if (fds != NULL)
        message_fds_close(fds);
    if (length >= 0)
        errno = EPIPE;
    return false;
}

static bool await_note(int socket)
{
    const int64_t deadline = clock_now_ms() + clock_limit("SETUP", CHANNEL_PATIENCE_S * 1000L);
    struct pollfd watched = {.fd = socket, .events = POLLIN};

    for (int64_t left; (left = deadline - clock_now_ms()) > 0;) {
        const int ready = poll(&watched, 1, (int)left);

        if (ready >= 0 || errno != EINTR)
            return ready > 0;
    }
    return false;
}

bool channel_await_ready(int socket, const char *who, struct probe_results *results,
                         struct fault *fault)
{
    struct note note;

    if (!await_note(socket))
        return fault_set(fault,
                         "the sandbox was not set up within %d s: look for a mounted volume that "
                         "does not answer",
                         CHANNEL_PATIENCE_S);
    if (!channel_receive(socket, &note, NULL))
        return fault_errno(fault, "%s did not finish setting up", who);
    if (note.kind == NOTE_FAILED)
        return fault_set(fault, "%s", note.end.why.text);
    if (note.kind != NOTE_READY)
        return fault_set(fault, "%s spoke out of turn", who);
    *results = note.results;
    return true;
}

void channel_fail(int socket, int status, const struct fault *why)
{
    const struct note note = {.kind = NOTE_FAILED, .end = {.status = status, .why = *why}};

    /* If this fails there is no one left to tell. */
    (void)channel_send(socket, &note, NULL, 0);
    _exit(status);
}
