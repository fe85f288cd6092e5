#include "logs/inside.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>

#include "logs/message.h"
#include "policy/base/clock.h"
#include "policy/base/storage.h"

enum {
    WAIT_MS = 10000 /* to be let in, and again for the answer */
};

bool inside_sandbox(void)
{
    const char *path = getenv(INSIDE_VARIABLE);

    return path != NULL && path[0] != '\0';
}

static int connect_to_supervisor(struct fault *fault)
{
    const char *path = getenv(INSIDE_VARIABLE);

    if (path == NULL || path[0] == '\0') {
        fault_format(fault, 0, "this is not inside \"postern run\": $%s names no socket",
                     INSIDE_VARIABLE);
        return -1;
    }

    const int fd = message_connect(AT_FDCWD, path, WAIT_MS);
    if (fd < 0)
        fault_format(fault, -1, "cannot reach this sandbox's supervisor at %s ($%s)", path,
                     INSIDE_VARIABLE);
    return fd;
}

int inside_send(enum inside_request request, struct slice body, struct fault *fault)
{
    AUTO_BUFFER struct buffer message = {0};

    if (body.length >= INSIDE_MESSAGE_MAX) {
        fault_format(fault, 0, "the request is too long: %zu bytes, and the most is %d",
                     body.length, INSIDE_MESSAGE_MAX - 1);
        return -1;
    }
    AUTO_CLOSE int fd = connect_to_supervisor(fault);
    if (fd < 0)
        return -1;

    buffer_add_byte(&message, (char)request);
    buffer_add(&message, body);
    /* After EPIPE there may still be a reply, which says why the request was turned away. */
    if (message.failed || (!message_send(fd, buffer_slice(&message), NULL, 0) && errno != EPIPE)) {
        fault_format(fault, -1, "cannot ask this sandbox's supervisor");
        return -1;
    }
    return storage_take(&fd);
}

static bool receive(int connection, struct inside_reply *reply, struct fault *fault)
{
    struct pollfd input = {.fd = connection, .events = POLLIN};
    char bytes[INSIDE_MESSAGE_MAX];
    struct message_fds fds;
    int ready;

    do
        ready = poll(&input, 1, (int)clock_limit("LOG", WAIT_MS));
    while (ready < 0 && errno == EINTR);
    if (ready == 0)
        return fault_set(fault, "this sandbox's supervisor did not answer in time");

    ssize_t length = ready > 0 ? message_receive(connection, bytes, sizeof(bytes), &fds) : -1;
    /* A peer that closes with our request unread causes one error, ahead of its reply. */
    if (length < 0 && errno == ECONNRESET)
        length = message_receive(connection, bytes, sizeof(bytes), &fds);
    if (length < 0)
        return fault_errno(fault, "cannot read the answer of this sandbox's supervisor");
    if (length == 0)
        return fault_set(fault, "this sandbox's supervisor hung up without an answer");

    reply->status = (uint8_t)bytes[0];
    buffer_add(&reply->text, (struct slice){bytes + 1, (size_t)length - 1});
    if (fds.count > 0 && !reply->text.failed)
        reply->fd = storage_take(&fds.at[0]);
    message_fds_close(&fds);
    return !reply->text.failed || fault_memory(fault);
}

bool inside_ask(enum inside_request request, struct slice body, struct inside_reply *reply,
                struct fault *fault)
{
    AUTO_CLOSE int connection = inside_send(request, body, fault);

    *reply = (struct inside_reply){.fd = -1};
    return connection >= 0 && receive(connection, reply, fault);
}

void inside_reply_free(struct inside_reply *reply)
{
    if (reply == NULL)
        return;
    buffer_free(&reply->text);
    storage_close(&reply->fd);
}
