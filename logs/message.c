#include "logs/message.h"

#include <poll.h>

#include "policy/base/storage.h"

/* macOS reports POLLHUP only if it is asked for. */
bool message_has_hung_up(int socket)
{
    struct pollfd state = {.fd = socket, .events = POLLHUP};

    return poll(&state, 1, 0) == 1;
}

void message_fds_close(struct message_fds *fds)
{
    while (fds->count > 0)
        storage_close(&fds->at[--fds->count]);
}
