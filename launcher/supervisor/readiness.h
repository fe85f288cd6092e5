/* Tells a service manager, by systemd's notification protocol, what state the service is in. */
#pragma once

#include <stdbool.h>

enum readiness {
    READINESS_READY,
    READINESS_RELOADING,
    READINESS_STOPPING
};

/* Does nothing, and is true, when NOTIFY_SOCKET is not set. False with errno set. */
bool readiness_tell(enum readiness state);
