#include "launcher/linux/process/channel.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "policy/base/clock.h"
#include "policy/base/storage.h"

_Static_assert((int)ROLE_COUNT <= (int)MESSAGE_FDS_MAX, "a handover is one message");

static bool open_pair(int *outer, int *inner)
{
    const int64_t ms = clock_limit("SETUP", CHANNEL_PATIENCE_S * 1000L);
    const struct timeval patience = {(time_t)(ms / 1000), (suseconds_t)(ms % 1000 * 1000)};
    int pair[2];

    if (!message_pair(pair, 0))
        return false;
    *outer = pair[0];
    *inner = pair[1];
    return setsockopt(*outer, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0 &&
           setsockopt(*outer, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) == 0;
}

bool channel_open(struct channel *outer, struct channel *inner, struct fault *fault)
{
    *outer = *inner = (struct channel){-1, -1};
    if (open_pair(&outer->orders, &inner->orders) && open_pair(&outer->reports, &inner->reports))
        return true;
    channel_close(outer);
    channel_close(inner);
    return fault_errno(fault, "cannot make a channel to the sandbox");
}

void channel_close(struct channel *channel)
{
    storage_close(&channel->orders);
    storage_close(&channel->reports);
}

bool channel_send(int socket, const struct note *note, const int *fds, size_t fd_count)
{
    return message_send(socket, (struct slice){(const char *)note, sizeof(*note)}, fds, fd_count);
}

bool channel_receive(int socket, struct note *note, struct message_fds *fds)
{
    const ssize_t length = message_receive(socket, note, sizeof(*note), fds);

    if (length == (ssize_t)sizeof(*note)) {
        if (note->kind == NOTE_FAILED)
            note->failure.why.text[FAULT_MAX - 1] = '\0';
        return true;
    }
    message_fds_close(fds);
    if (length >= 0)
        errno = EPIPE;
    else if (errno == EAGAIN)
        errno = ETIMEDOUT;
    return false;
}

void channel_fail(const struct channel *channel, int status, const struct fault *why)
{
    const struct note note = {.kind = NOTE_FAILED, .failure = {status, *why}};

    /* With the supervisor gone there is no one left to tell. */
    (void)channel_send(channel->reports, &note, NULL, 0);
    _exit(status);
}

void handover_init(struct handover *handover)
{
    for (size_t role = 0; role < ROLE_COUNT; role++)
        handover->fds[role] = -1;
}

void handover_close(struct handover *handover)
{
    for (size_t role = 0; role < ROLE_COUNT; role++)
        storage_close(&handover->fds[role]);
}

unsigned handover_pack(struct handover *handover, struct message_fds *fds)
{
    unsigned roles = 0;

    fds->count = 0;
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        if (handover->fds[role] < 0)
            continue;
        roles |= 1U << role;
        fds->at[fds->count++] = storage_take(&handover->fds[role]);
    }
    return roles;
}

void handover_unpack(struct handover *handover, unsigned roles, struct message_fds *fds)
{
    for (size_t role = ROLE_COUNT; role-- > 0 && fds->count > 0;)
        if (roles & (1U << role))
            handover->fds[role] = fds->at[--fds->count];
    message_fds_close(fds);
}
