#include "launcher/supervisor/listener.h"

#include "policy/base/fd.h"
#include "policy/base/storage.h"

int listener_open(const struct target *where, struct fault *fault)
{
    struct sockaddr_storage address;
    const socklen_t length = address_to_socket(&where->address, where->port, &address);
    AUTO_CLOSE int fd = fd_socket(address.ss_family, SOCK_STREAM);
    char text[TARGET_TEXT_SIZE];
    const int on = 1;

    (void)target_format(where, text);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
        bind(fd, (const struct sockaddr *)&address, length) == 0 && listen(fd, SOMAXCONN) == 0)
        return storage_take(&fd);
    (void)fault_errno(fault, "cannot listen on %s", text);
    return -1;
}

bool listener_address(int listener, struct target *where)
{
    struct address address;
    uint16_t port;

    if (!address_of_socket(listener, &address, &port))
        return false;
    target_from_address(where, &address, port);
    return true;
}
