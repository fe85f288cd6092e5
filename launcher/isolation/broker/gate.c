#include "launcher/isolation/broker/gate.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/isolation/acceptor.h"
#include "launcher/isolation/broker/copies.h"
#include "launcher/isolation/inet.h"

struct expected {
    int socket;
    uint64_t cookie;
    struct target target; /* its port is 0 for the proxy's front */
};

struct gate {
    const struct launch *launch;
    struct acceptor *acceptor;
    size_t count;
    struct expected at[GATE_EXPECTED_MAX];
};

static bool has_ends(int socket, const struct inet_end *near, const struct inet_end *far)
{
    struct inet_end end;

    return inet_near_end(socket, &end) && inet_same_end(&end, near) && inet_far_end(socket, &end) &&
           inet_same_end(&end, far);
}

static void drop_at(struct gate *gate, size_t index)
{
    close(gate->at[index].socket);
    gate->at[index] = gate->at[--gate->count];
}

/* Two live connections never have the same pair of ends, so a match cannot be a stranger's. */
static void on_connection(void *context, int connection)
{
    struct gate *gate = context;
    const struct sandbox_events *events = &gate->launch->request.events;
    struct inet_end server, client;

    if (inet_near_end(connection, &server) && inet_far_end(connection, &client)) {
        for (size_t i = 0; i < gate->count; i++) {
            if (!has_ends(gate->at[i].socket, &client, &server))
                continue;
            const struct target target = gate->at[i].target;
            drop_at(gate, i);
            events->on_connection(events->context, connection, target.port != 0 ? &target : NULL);
            return;
        }
    }
    close(connection);
}

struct gate *gate_new(const struct launch *launch, int listener)
{
    struct gate *gate = calloc(1, sizeof(*gate));

    if (gate == NULL) {
        close(listener);
        return NULL;
    }
    gate->launch = launch;
    gate->acceptor = acceptor_new(launch->base, listener, on_connection, gate);
    if (gate->acceptor != NULL)
        return gate;
    free(gate);
    return NULL;
}

void gate_free(struct gate *gate)
{
    if (gate == NULL)
        return;
    while (gate->count > 0)
        drop_at(gate, 0);
    acceptor_free(gate->acceptor);
    free(gate);
}

/* A connect that began and was given up leaves a socket that reports a hang-up. */
static void drop_abandoned(struct gate *gate)
{
    for (size_t i = gate->count; i-- > 0;) {
        struct pollfd state = {.fd = gate->at[i].socket};

        if (poll(&state, 1, 0) > 0)
            drop_at(gate, i);
    }
}

bool gate_expect(struct gate *gate, int socket, const struct target *target)
{
    const uint64_t cookie = copies_cookie(socket);

    gate_forget(gate, cookie);
    if (gate->count == GATE_EXPECTED_MAX)
        drop_abandoned(gate);
    if (gate->count == GATE_EXPECTED_MAX) {
        errno = EAGAIN;
        return false;
    }
    const int copy = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return false;
    gate->at[gate->count] = (struct expected){.socket = copy, .cookie = cookie};
    if (target != NULL)
        gate->at[gate->count].target = *target;
    gate->count++;
    return true;
}

void gate_forget(struct gate *gate, uint64_t cookie)
{
    for (size_t i = gate->count; i-- > 0;)
        if (gate->at[i].cookie == cookie)
            drop_at(gate, i);
}
