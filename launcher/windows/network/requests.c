#include "launcher/windows/network/requests.h"

#include <poll.h>

#include "logs/inside.h"
#include "logs/message.h"
#include "policy/base/storage.h"
#include "policy/base/windows/descriptor.h"
#include "policy/base/windows/named_pipe.h"

_Static_assert((size_t)NAMED_PIPE_BYTES_MAX == (size_t)INSIDE_MESSAGE_MAX, "one limit all along");

enum {
    PATIENCE_MS = 2000,
    HANGUP_CHECK_MS = 100,
};

struct request {
    HANDLE pipe, client, slot;
    char socket[PATH_MAX];
    struct named_pipe_message message;
};

static void request_free(struct request *request)
{
    handle_close(&request->pipe);
    handle_close(&request->client);
    handle_return_slot(&request->slot);
    free(request);
}

static bool hand_over(struct request *request, const struct message_fds *fds)
{
    struct named_pipe_message *message = &request->message;

    for (message->handle_count = 0; message->handle_count < fds->count;) {
        HANDLE copy;

        if (message->handle_count == NAMED_PIPE_HANDLES_MAX ||
            !DuplicateHandle(GetCurrentProcess(), descriptor_handle(fds->at[message->handle_count]),
                             request->client, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS))
            return false;
        message->handles[message->handle_count++] = HandleToLong(copy);
    }
    return true;
}

static bool pass_reply(struct request *request, int server)
{
    struct named_pipe_message *message = &request->message;
    struct message_fds fds = {0};
    const ssize_t length = message_receive(server, message->bytes, sizeof(message->bytes), &fds);
    const bool is_ready = length > 0 && hand_over(request, &fds);

    message_fds_close(&fds);
    return is_ready && named_pipe_send(request->pipe, message, (size_t)length, PATIENCE_MS);
}

/* An escalation lasts as long as its command, and ends when either side hangs up. */
static void pass_replies(struct request *request, int server)
{
    struct pollfd reply = {.fd = server, .events = POLLIN};
    int ready;

    do
        ready = poll(&reply, 1, HANGUP_CHECK_MS);
    while (ready == 0 ? PeekNamedPipe(request->pipe, NULL, 0, NULL, NULL, NULL)
                      : ready > 0 && pass_reply(request, server));
}

/* Of what the client sends, only the bytes are used. */
static DWORD WINAPI serve(void *context)
{
    struct request *request = context;
    const ssize_t length = named_pipe_receive(request->pipe, &request->message, PATIENCE_MS);
    AUTO_CLOSE int server =
        length > 0 ? message_connect(AT_FDCWD, request->socket, PATIENCE_MS) : -1;

    if (server >= 0 &&
        message_send(server, (struct slice){request->message.bytes, (size_t)length}, NULL, 0))
        pass_replies(request, server);
    request_free(request);
    return 0;
}

void requests_start(HANDLE pipe, HANDLE client, const char *socket, HANDLE slots)
{
    struct request *request = calloc(1, sizeof(*request));
    AUTO_HANDLE HANDLE thread = NULL;

    if (request == NULL) {
        handle_close(&pipe);
        handle_close(&client);
        return;
    }
    request->pipe = pipe;
    request->client = client;
    request->slot = handle_take_slot(slots);
    if (request->slot != NULL && slice_copy(slice_of(socket), request->socket, PATH_MAX))
        thread = handle_start_thread(serve, request);
    if (thread == NULL)
        request_free(request);
}
