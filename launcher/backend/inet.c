#include "launcher/backend/inet.h"

#include <string.h>

enum {
    BACKLOG = 4096
};

const struct address inet_loopback4 = {{[10] = 0xff, 0xff, 127, 0, 0, 1}};
const struct address inet_loopback6 = {{[15] = 1}};
const struct address inet_any4 = {{[10] = 0xff, 0xff}};
const struct address inet_any6 = {{0}};

bool inet_same_address(const struct address *one, const struct address *other)
{
    return memcmp(one->bytes, other->bytes, sizeof(one->bytes)) == 0;
}

bool inet_same_end(const struct inet_end *one, const struct inet_end *other)
{
    return one->port == other->port && inet_same_address(&one->address, &other->address);
}

static bool read_end(int socket, bool far, struct inet_end *end)
{
    struct sockaddr_storage name;
    socklen_t length = sizeof(name);
    const int result = far ? getpeername(socket, (struct sockaddr *)&name, &length)
                           : getsockname(socket, (struct sockaddr *)&name, &length);

    return result == 0 && address_from_socket((struct sockaddr *)&name, &end->address, &end->port);
}

bool inet_near_end(int socket, struct inet_end *end)
{
    return read_end(socket, false, end);
}

bool inet_far_end(int socket, struct inet_end *end)
{
    return read_end(socket, true, end);
}

uint16_t inet_listen(int socket, const struct address *address, uint16_t port)
{
    const int on = 1;
    struct sockaddr_storage local;
    const socklen_t length = address_to_socket(address, port, &local);
    struct inet_end bound = {.port = port};

    if (socket < 0 ||
        (port != 0 && setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0) ||
        bind(socket, (struct sockaddr *)&local, length) < 0 || listen(socket, BACKLOG) < 0 ||
        (port == 0 && !inet_near_end(socket, &bound)))
        return 0;
    return bound.port;
}
