#include "launcher/supervisor/readiness.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "policy/base/clock.h"
#include "policy/base/fd.h"
#include "policy/base/storage.h"

bool readiness_tell(enum readiness state)
{
    static const char *const words[] = {
        [READINESS_READY] = "READY",
        [READINESS_RELOADING] = "RELOADING",
        [READINESS_STOPPING] = "STOPPING",
    };
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_BUFFER struct buffer message = {0};

    if (path == NULL || path[0] == '\0')
        return true;
    if (!slice_copy(slice_of(path), address.sun_path, sizeof(address.sun_path))) {
        errno = ENAMETOOLONG;
        return false;
    }
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    buffer_printf(&message, "%s=1\nMONOTONIC_USEC=%" PRId64 "\n", words[state],
                  (clock_now_ms() + 1) * 1000);

    const socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    AUTO_CLOSE int fd = fd_socket(AF_UNIX, SOCK_DGRAM);
    return fd >= 0 && !message.failed &&
           sendto(fd, message.at, message.length, 0, (const struct sockaddr *)&address, length) >=
               0;
}
