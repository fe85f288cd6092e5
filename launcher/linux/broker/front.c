#include "launcher/linux/broker/front.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/linux/acceptor.h"
#include "launcher/linux/broker/copies.h"

enum {
    EXPECTED_MAX = 256
};

struct expected {
    int socket;
    uint64_t cookie;
    struct inet_end dialled;
};

struct front {
    struct broker *broker;
    struct acceptor *acceptor;
    size_t count;
    struct expected at[EXPECTED_MAX];
};

static bool has_ends(int socket, const struct inet_end *near, const struct inet_end *far)
{
    struct inet_end end;

    return inet_near_end(socket, &end) && inet_same_end(&end, near) && inet_far_end(socket, &end) &&
           inet_same_end(&end, far);
}

static void drop_at(struct front *front, size_t index)
{
    close(front->at[index].socket);
    front->at[index] = front->at[--front->count];
}

/* Two live connections never have the same pair of ends, so a match cannot be a stranger's. */
static void on_connection(void *context, int connection)
{
    struct front *front = context;
    struct inet_end server, client;

    if (inet_near_end(connection, &server) && inet_far_end(connection, &client)) {
        for (size_t i = 0; i < front->count; i++) {
            if (!has_ends(front->at[i].socket, &client, &server))
                continue;
            const struct report report = {.kind = REPORT_CONNECTION,
                                          .dialled = front->at[i].dialled};
            drop_at(front, i);
            (void)broker_report(front->broker, report, "", connection);
            return;
        }
    }
    close(connection);
}

struct front *front_new(struct broker *broker, int listener)
{
    struct front *front = calloc(1, sizeof(*front));

    if (front == NULL) {
        close(listener);
        return NULL;
    }
    front->broker = broker;
    front->acceptor = acceptor_new(broker->base, listener, on_connection, front);
    if (front->acceptor != NULL)
        return front;
    free(front);
    return NULL;
}

/* A connect that began and was given up leaves a socket that reports a hang-up. */
static void drop_abandoned(struct front *front)
{
    for (size_t i = front->count; i-- > 0;) {
        struct pollfd state = {.fd = front->at[i].socket};

        if (poll(&state, 1, 0) > 0)
            drop_at(front, i);
    }
}

bool front_expect(struct front *front, int socket, struct inet_end dialled)
{
    const uint64_t cookie = copies_cookie(socket);

    front_forget(front, cookie);
    if (front->count == EXPECTED_MAX)
        drop_abandoned(front);
    if (front->count == EXPECTED_MAX) {
        errno = EAGAIN;
        return false;
    }
    const int copy = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return false;
    front->at[front->count++] = (struct expected){copy, cookie, dialled};
    return true;
}

void front_forget(struct front *front, uint64_t cookie)
{
    for (size_t i = front->count; i-- > 0;)
        if (front->at[i].cookie == cookie)
            drop_at(front, i);
}
